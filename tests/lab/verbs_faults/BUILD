package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

cc_library(
    name = "verbs_faults",
    srcs = [
        "faults.cc",
        "state.h",
        "wrappers.cc",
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
    name = "roce_buffers_test",
    srcs = ["roce_buffers_test.cc"],
    deps = [
        ":verbs_faults",
        "//tests/conformance:harness",
        "//third_party:gtest_main",
        "//transports/verbs",
    ],
)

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
