load("@rules_shell//shell:sh_library.bzl", "sh_library")
load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools/bazel:unity.bzl", "unity_library")

unity_library(
    name = "command",
    srcs = [
        "agent_mode.cc",
        "agent_mode.h",
        "drill.cc",
        "exit_code.h",
        "files.cc",
        "files.h",
        "options.cc",
        "options.h",
        "report_file.cc",
        "report_file.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//base:io",
        "//base:units",
        "//tools/cli:command",
        "//tools/cli/drill/engine",
        "//tools/cli/drill/fleet",
        "//tools/cli/drill/report",
        "//tools/cli/text",
    ],
)

sh_library(
    name = "harness",
    testonly = True,
    srcs = ["harness.sh"],
    visibility = [
        "//tests/host:__pkg__",
        "//tests/libfabric:__pkg__",
        "//tests/python:__pkg__",
        "//tests/preload/hosts:__pkg__",
        "//tools/bench/suite:__pkg__",
        "//tools/cli/exporter:__pkg__",
        "//tools/cli/stat:__pkg__",
    ],
    deps = ["//tests/shell:cases"],
)

[
    sh_test(
        name = name,
        srcs = [name + ".sh"],
        data = ["//tools/cli:dts"],
        tags = tags,
        deps = [":harness"],
    )
    for name, tags in [
        ("command_test", []),
        ("hosts_test", ["full"]),
        ("kill_test", ["full"]),
    ]
]

sh_test(
    name = "report_file_test",
    srcs = ["report_file_test.sh"],
    data = ["//tools/cli:dts"],
    tags = ["no-sandbox"],  # For allow_another_user.
    deps = [":harness"],
)
