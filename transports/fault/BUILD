cc_library(
    name = "fault",
    srcs = ["fault.cc"],
    hdrs = ["fault.h"],
    visibility = [
        "//dts/control:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = ["//base"],
)
