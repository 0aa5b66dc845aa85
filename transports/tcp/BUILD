cc_library(
    name = "tcp",
    hdrs = ["tcp.h"],
    visibility = [
        "//dts/runtime:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:io",
        "//transports:transport",
    ],
)
