load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

cc_library(
    name = "host_metrics",
    srcs = ["host_metrics.cc"],
    hdrs = ["host_metrics.h"],
    deps = ["//tools/cli/stat:view"],
)

cc_library(
    name = "exporter",
    srcs = [
        "exporter.cc",
        "http_server.cc",
        "http_server.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":host_metrics",
        "//third_party:boost",
        "//tools/cli:command",
    ],
)

cc_test(
    name = "host_metrics_test",
    size = "small",
    srcs = ["host_metrics_test.cc"],
    deps = [
        ":host_metrics",
        "//third_party:gtest_main",
    ],
)

sh_test(
    name = "exporter_test",
    srcs = ["exporter_test.sh"],
    data = [
        "http_client.py",
        "//configs/grafana",
        "//configs/prometheus",
        "//tools/cli:dts",
    ],
    deps = ["//tools/cli/drill/command:harness"],
)
