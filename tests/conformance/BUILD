load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load("//tools/bazel:unity.bzl", "unity_cases")

# Also serves a transport's own tests.
cc_library(
    name = "harness",
    testonly = True,
    srcs = [
        "harness.cc",
        "recorder.cc",
        "rig.cc",
    ],
    hdrs = [
        "harness.h",
        "recorder.h",
        "rig.h",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//transports:__subpackages__",
    ],
    deps = [
        "//transports:cipher",
        "//third_party:gtest",
        "//transports:transport",
    ],
)

unity_cases(
    name = "suite",
    srcs = [
        "direct_suite.cc",
        "transport_suite.cc",
        "link_suite.cc",
    ],
    hdrs = ["suite.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":harness",
        "//third_party:gtest",
        "//transports:frame_stream",
    ],
)

cc_test(
    name = "tcp_test",
    size = "small",
    srcs = ["tcp_test.cc"],
    deps = [
        ":suite",
        "//third_party:gtest_main",
        "//transports/tcp",
    ],
)

cc_test(
    name = "udp_test",
    size = "small",
    srcs = ["udp_test.cc"],
    deps = [
        ":suite",
        "//third_party:gtest_main",
        "//transports/datagram",
    ],
)

cc_test(
    name = "sim_test",
    size = "small",
    srcs = ["sim_test.cc"],
    deps = [
        ":suite",
        "//tests/sim:network",
        "//third_party:gtest_main",
        "//transports/fault:faulty_link",
    ],
)

# Needs an iWARP device and a RoCE one, so it runs in the lab.
cc_binary(
    name = "iwarp_test",
    testonly = True,
    srcs = ["iwarp_test.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":suite",
        "//base:io",
        "//third_party:gtest_main",
        "//transports/verbs",
    ],
)

# Needs a RoCE device, so it runs in the lab, and is installed for dts-qualify.
cc_binary(
    name = "roce_test",
    testonly = True,
    srcs = ["roce_test.cc"],
    visibility = [
        "//packaging:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":suite",
        "//third_party:gtest_main",
        "//transports/verbs",
    ],
)

# As roce_test.
cc_binary(
    name = "ud_test",
    testonly = True,
    srcs = ["ud_test.cc"],
    deps = [
        ":suite",
        "//third_party:gtest_main",
        "//transports/datagram",
        "//transports/verbs/ud",
    ],
)
