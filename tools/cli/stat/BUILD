load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools/bazel:unity.bzl", "unity_library")

unity_library(
    name = "view",
    srcs = [
        "json.cc",
        "metrics.cc",
        "table.cc",
        "view.cc",
    ],
    hdrs = [
        "metrics.h",
        "view.h",
    ],
    visibility = ["//tools/cli/exporter:__pkg__"],
    deps = [
        "//dts/admin/stats:reader",
        "//dts/admin/stats:writer",
        "//frontends",
        "//third_party:boost_json",
        "//third_party:fmt",
        "//tools/cli/text",
        "//tools/cli/text:json",
    ],
)

cc_library(
    name = "stat",
    srcs = [
        "drain.cc",
        "stat.cc",
        "switch.cc",
        "target.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":view",
        "//base:topology",
        "//base:units",
        "//dts/admin/control:client",
        "//dts/admin/stats:reader",
        "//third_party:fmt",
        "//tools/cli:command",
        "//tools/cli/text",
    ],
)

cc_test(
    name = "view_test",
    size = "small",
    srcs = ["view_test.cc"],
    deps = [
        ":view",
        "//third_party:gtest_main",
    ],
)

sh_test(
    name = "stat_test",
    srcs = ["stat_test.sh"],
    data = [
        "//configs/prometheus",
        "//tools/cli:dts",
    ],
    deps = ["//tests/shell:cases"],
)

sh_test(
    name = "run_directory_test",
    srcs = ["run_directory_test.sh"],
    data = ["//tools/cli:dts"],
    # For allow_another_user. Each case mounts a /dev/shm of its own.
    tags = ["no-sandbox"],
    deps = ["//tools/cli/drill/command:harness"],
)

sh_test(
    name = "drain_test",
    srcs = ["drain_test.sh"],
    data = ["//tools/cli:dts"],
    tags = ["no-sandbox"],  # For allow_another_user.
    deps = ["//tools/cli/drill/command:harness"],
)
