cc_library(
    name = "fault",
    srcs = ["fault.cc"],
    hdrs = ["fault.h"],
    visibility = [
        "//dts/admin/control:__pkg__",
        "//tools/cli:__subpackages__",
    ],
    deps = ["//base"],
)

cc_library(
    name = "faulty_path",
    srcs = ["faulty_path.cc"],
    hdrs = ["faulty_path.h"],
    visibility = ["//:io_users"],
    deps = [
        ":fault",
        "//base:io",
        "//transports:path",
    ],
)
