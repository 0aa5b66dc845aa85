load("//tools/bazel:copts.bzl", "HOT_COPTS")

cc_library(
    name = "path",
    hdrs = [
        "memory.h",
        "path.h",
    ],
    visibility = ["//:transports_and_above"],
    deps = ["//base"],
)

cc_library(
    name = "transport",
    hdrs = [
        "ticket.h",
        "transport.h",
    ],
    visibility = ["//:io_users"],
    deps = [
        ":path",
        "//base:io",
    ],
)

cc_library(
    name = "frame_stream",
    srcs = ["frame_stream.cc"],
    hdrs = ["frame_stream.h"],
    copts = HOT_COPTS,
    visibility = ["//:transports_and_above"],
    deps = [":path"],
)

cc_test(
    name = "frame_stream_test",
    size = "small",
    srcs = ["frame_stream_test.cc"],
    deps = [
        ":frame_stream",
        "//tests/conformance:harness",
        "//third_party:gtest_main",
    ],
)
