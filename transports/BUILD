load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tools/bazel:copts.bzl", "HOT_COPTS")

cc_library(
    name = "link",
    hdrs = [
        "link.h",
        "memory.h",
        "memory_domain.h",
    ],
    visibility = ["//:transports_and_above"],
    deps = ["//base"],
)

cc_library(
    name = "transport",
    hdrs = [
        "connect_request.h",
        "transport.h",
    ],
    visibility = ["//:io_users"],
    deps = [
        ":link",
        "//base:io",
    ],
)

cc_library(
    name = "cipher",
    srcs = ["cipher.cc"],
    hdrs = ["cipher.h"],
    visibility = ["//:io_users"],
    deps = [
        "//base",
        "//third_party:crypto",
        "//third_party:sodium",
    ],
)

cc_test(
    name = "cipher_test",
    size = "small",
    srcs = ["cipher_test.cc"],
    deps = [
        ":cipher",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "frame_stream",
    srcs = ["frame_stream.cc"],
    hdrs = ["frame_stream.h"],
    copts = HOT_COPTS,
    visibility = ["//:transports_and_above"],
    deps = [":link"],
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
