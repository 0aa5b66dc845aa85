load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

# What every subcommand is made of.
cc_library(
    name = "command",
    srcs = [
        "command.cc",
        "process.cc",
    ],
    hdrs = [
        "command.h",
        "process.h",
    ],
    visibility = [":__subpackages__"],
    deps = [
        "//base:io",
        "//base:units",
        "//dts/config",
        "//frontends",
        "//third_party:fmt",
    ],
)

cc_binary(
    name = "dts",
    srcs = [
        "bench.cc",
        "bench_report.cc",
        "bench_report.h",
        "flags.cc",
        "flags.h",
        "init.cc",
        "keygen.cc",
        "main.cc",
        "mpi_environment.cc",
        "mpi_environment.h",
        "pipe.cc",
        "program_file.cc",
        "program_file.h",
        "run.cc",
        "serve.cc",
        "stream_thread.cc",
        "stream_thread.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":command",
        "//base",
        "//base:io",
        "//base:units",
        "//frontends",
        "//frontends/preload:control",
        "//third_party:boost_json",
        "//third_party:boost_program_options",
        "//third_party:fmt",
        "//tools/cli/doctor",
        "//tools/cli/drill/command",
        "//tools/cli/exporter",
        "//tools/cli/installation",
        "//tools/cli/load",
        "//tools/cli/stat",
        "//tools/cli/text",
        "//transports/verbs:inventory",
    ],
)

sh_test(
    name = "cli_test",
    srcs = ["cli_test.sh"],
    data = [":dts"],
    deps = ["//tests/shell:cases"],
)
