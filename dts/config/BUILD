# What any reader of files or flags needs.
READERS = ["//tools:__subpackages__"]

cc_library(
    name = "units",
    srcs = [
        "text.cc",
        "units.cc",
    ],
    hdrs = [
        "text.h",
        "units.h",
    ],
    visibility = READERS + [
        "//dts/control:__pkg__",
        "//dts/runtime:__subpackages__",
    ],
    deps = ["//base"],
)

cc_library(
    name = "yaml",
    srcs = ["yaml.cc"],
    hdrs = ["yaml.h"],
    visibility = READERS,
    deps = [
        ":units",
        "//base",
        "//third_party:yaml_cpp",
    ],
)

cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "paths.cc",
        "preload.cc",
        "settings.cc",
    ],
    hdrs = [
        "paths.h",
        "preload.h",
        "settings.h",
    ],
    visibility = [
        "//dts:__pkg__",
        "//dts/blocking:__pkg__",
        "//dts/runtime:__subpackages__",
        "//tests:__subpackages__",
    ] + READERS,
    deps = [
        ":units",
        ":yaml",
        "//dts:headers",
    ],
)

cc_test(
    name = "config_test",
    size = "small",
    srcs = ["config_test.cc"],
    data = [
        "//configs",
        "//docs:config.md",
    ],
    deps = [
        ":config",
        ":units",
        "//third_party:gtest_main",
    ],
)
