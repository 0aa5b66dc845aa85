cc_binary(
    name = "dts",
    srcs = [
        "bench.cc",
        "bench_report.cc",
        "bench_report.h",
        "command.cc",
        "command.h",
        "flags.cc",
        "flags.h",
        "keygen.cc",
        "main.cc",
        "pipe.cc",
        "process.cc",
        "process.h",
        "serve.cc",
        "stream_thread.cc",
        "stream_thread.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "//base:io",
        "//dts",
        "//dts/config:units",
        "//third_party:boost_json",
        "//third_party:boost_program_options",
        "//third_party:fmt",
        "//tools/cli/load",
    ],
)

sh_test(
    name = "cli_test",
    srcs = ["cli_test.sh"],
    data = [":dts"],
)
