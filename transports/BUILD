cc_library(
    name = "path",
    hdrs = [
        "memory.h",
        "path.h",
    ],
    visibility = [
        "//dts:__subpackages__",
        "//tests:__subpackages__",
        "//transports:__subpackages__",
    ],
    deps = ["//base"],
)

cc_library(
    name = "transport",
    hdrs = ["transport.h"],
    visibility = [
        "//dts/runtime:__subpackages__",
        "//tests:__subpackages__",
        "//transports:__subpackages__",
    ],
    deps = [
        ":path",
        "//base:io",
    ],
)

cc_library(
    name = "frame_stream",
    srcs = ["frame_stream.cc"],
    hdrs = ["frame_stream.h"],
    visibility = [
        "//tests:__subpackages__",
        "//transports:__subpackages__",
    ],
    deps = [":path"],
)
