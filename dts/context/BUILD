load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:unity.bzl", "unity_library")

package(default_visibility = ["//:context_and_above"])

cc_library(
    name = "secrets",
    srcs = ["secrets.cc"],
    hdrs = ["secrets.h"],
    deps = [
        "//base:io",
        "//base:log",
        "//base:units",
        "//third_party:sodium",
    ],
)

unity_library(
    name = "context",
    srcs = glob(
        ["*.cc"],
        exclude = ["secrets.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["secrets.h"],
    ),
    deps = [
        ":secrets",
        "//dts/config",
        "//dts/core",
        "//dts/device",
        "//transports:cipher",
        "//transports/datagram",
        "//transports/tcp",
        "//transports/verbs",
        "//transports/verbs/ud",
    ],
)
