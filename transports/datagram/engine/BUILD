USERS = [
    "//tests:__subpackages__",
    "//tools/bench:__subpackages__",
    "//transports:__subpackages__",
]

cc_library(
    name = "packet",
    hdrs = ["packet.h"],
    visibility = USERS,
    deps = ["//base"],
)

# Reliability, order and congestion control. It cannot see I/O.
cc_library(
    name = "engine",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["packet.h"],
    ),
    visibility = USERS,
    deps = [
        ":packet",
        "//transports:frame_stream",
        "//transports:path",
    ],
)
