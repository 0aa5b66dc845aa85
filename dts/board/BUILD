package(default_visibility = [
    "//dts/control:__pkg__",
    "//dts/runtime:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "directory",
    srcs = ["directory.cc"],
    hdrs = ["directory.h"],
    deps = ["//base"],
)

cc_library(
    name = "writer",
    hdrs = ["writer.h"],
    deps = [
        ":directory",
        "//dts:headers",
    ],
)

cc_library(
    name = "reader",
    hdrs = ["reader.h"],
    deps = [":directory"],
)
