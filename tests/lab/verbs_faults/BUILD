load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:unity.bzl", "unity_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

unity_library(
    name = "verbs_faults",
    srcs = [
        "cm_calls.cc",
        "control_verbs.cc",
        "data_verbs.cc",
        "faults.cc",
        "profiles.h",
        "state.h",
        "wrapping.h",
    ],
    hdrs = ["faults.h"],
    linkopts = [
        "-ldl",
        "-pthread",
    ],
    alwayslink = True,
)

# For LD_PRELOAD.
cc_binary(
    name = "libverbs_faults_preload.so",
    linkshared = True,
    deps = [":verbs_faults"],
)

# Runs in a lab guest.
cc_binary(
    name = "roce_faults_test",
    srcs = ["roce_faults_test.cc"],
    deps = [
        ":verbs_faults",
        "//tests/conformance:harness",
        "//third_party:gtest_main",
        "//transports/verbs",
    ],
)

# Runs in a lab guest.
cc_binary(
    name = "drivers_test",
    srcs = ["drivers_test.cc"],
    deps = [
        ":verbs_faults",
        "//tests/conformance:harness",
        "//third_party:gtest_main",
        "//transports/datagram",
        "//transports/verbs",
        "//transports/verbs/ud",
    ],
)

# These run in a lab guest.
[cc_binary(
    name = name,
    srcs = [name + ".cc"],
    deps = [
        ":verbs_faults",
        "//tests/conformance:harness",
        "//third_party:gtest_main",
        "//transports/verbs",
    ],
) for name in [
    "iwarp_faults_test",
    "roce_buffers_test",
]]

# Runs in both lab guests at once.
cc_binary(
    name = "roce_link_test",
    srcs = ["roce_link_test.cc"],
    deps = [
        "//tests/conformance:harness",
        "//third_party:gtest_main",
        "//transports/verbs",
    ],
)
