package(default_visibility = [
    "//frontends/preload:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/sim/preload:__pkg__",
])

cc_library(
    name = "message",
    hdrs = ["message.h"],
    deps = ["//base"],
)

cc_library(
    name = "stream",
    srcs = [
        "borrowed_stream.cc",
        "hand_back.cc",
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
