package(default_visibility = [
    "//tests/fuzz:__pkg__",
    "//tests/sim/preload:__pkg__",
    "//frontends/preload:__subpackages__",
])

cc_library(
    name = "message",
    hdrs = ["message.h"],
    deps = ["//base"],
)

cc_library(
    name = "loan",
    srcs = [
        "hand_back.cc",
        "borrowed_stream.cc",
        "stream.cc",
    ],
    hdrs = [
        "borrowed_stream.h",
        "stream.h",
        "window.h",
    ],
    copts = ["-fno-exceptions"],
    deps = [":message"],
)
