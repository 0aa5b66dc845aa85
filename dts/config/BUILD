load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:config_and_above"])

cc_library(
    name = "yaml",
    srcs = ["yaml.cc"],
    hdrs = ["yaml.h"],
    deps = [
        "//base",
        "//base:units",
        "//third_party:yaml_cpp",
    ],
)

cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "encrypt.cc",
        "paths.cc",
        "preload.cc",
        "settings.cc",
        "stripe.cc",
    ],
    hdrs = [
        "default_file.h",
        "encrypt.h",
        "paths.h",
        "preload.h",
        "settings.h",
        "stripe.h",
    ],
    deps = [
        ":yaml",
        "//base:address",
        "//base:units",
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
        "//base:units",
        "//third_party:gtest_main",
    ],
)
