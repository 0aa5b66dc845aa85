load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools/bazel:unity.bzl", "unity_cases")

cc_library(
    name = "rig",
    testonly = True,
    srcs = [
        "relay.cc",
        "rig.cc",
    ],
    hdrs = [
        "child.h",
        "relay.h",
        "relayed.h",
        "rig.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//frontends/worker",
        "//third_party:gtest_main",
    ],
)

[cc_test(
    name = name,
    size = "medium",
    srcs = [name + ".cc"],
    deps = [":rig"],
) for name in [
    "failover_test",
    "fairness_test",
    "handshake_test",
    "iwarp_test",
    "stripe_test",
]]

[cc_test(
    name = name,
    size = "medium",
    srcs = [
        name + ".cc",
        "warnings.h",
    ],
    deps = [
        ":rig",
        "//third_party:spdlog",
    ],
) for name in [
    "encryption_test",
    "lifetime_test",
]]

sh_test(
    name = "fleet_test",
    srcs = ["fleet_test.sh"],
    data = [
        "wiretap.py",
        "//docs:deployment.md",
        "//tools/cli:dts",
    ],
    deps = ["//tools/cli/drill/command:harness"],
)

cc_test(
    name = "process_test",
    size = "medium",
    srcs = ["process_test.cc"],
    deps = [
        ":rig",
        "//frontends",
        "//third_party:boost",
        "//third_party:spdlog",
    ],
)

sh_test(
    name = "network_test",
    srcs = ["network_test.sh"],
    data = ["//tools/cli:dts"],
    tags = ["full"],
    deps = ["//tests/shell:two_hosts"],
)

cc_library(
    name = "operations",
    testonly = True,
    srcs = ["operations_test.cc"],
    deps = [":rig"],
    alwayslink = True,
)

cc_test(
    name = "operations_test",
    size = "medium",
    deps = [":operations"],
)

cc_test(
    name = "operations_over_udp_test",
    size = "medium",
    env = {"DTS_TEST_PATH": "transport: datagram"},
    deps = [":operations"],
)

[cc_test(
    name = "%s_encrypted_over_%s_test" % (cases, transport),
    size = "medium",
    data = ["test.key"],
    env = {
        "DTS_TEST_KEY_FILE": "tests/host/test.key",
        "DTS_TEST_PATH": "transport: " + transport,
    },
    tags = tags,
    deps = [":" + cases],
) for cases, transport, tags in [
    ("operations", "tcp", []),
    ("operations", "datagram", []),
    ("engine", "tcp", ["full"]),
    ("allocation", "tcp", ["full"]),
]]

unity_cases(
    name = "engine",
    srcs = [
        "engine_batch_test.cc",
        "engine_listener_test.cc",
        "engine_rig.h",
        "engine_threads_test.cc",
        "engine_timeout_test.cc",
    ],
    deps = [
        ":rig",
        "//frontends",
        "//third_party:boost",
    ],
)

cc_test(
    name = "engine_test",
    size = "medium",
    deps = [":engine"],
)

cc_test(
    name = "engine_over_udp_test",
    size = "medium",
    args = ["--gtest_filter=-*ThroughCuts"],
    env = {"DTS_TEST_PATH": "transport: datagram"},
    deps = [":engine"],
)

cc_test(
    name = "control_test",
    size = "medium",
    srcs = ["control_test.cc"],
    deps = [
        ":allocation_failure",
        ":rig",
        "//dts/admin/control:client",
        "//dts/admin/control:wire",
        "//dts/admin/stats:directory",
        "//third_party:spdlog",
    ],
)

cc_library(
    name = "allocation_failure",
    testonly = True,
    srcs = ["allocation_failure.cc"],
    hdrs = ["allocation_failure.h"],
    visibility = [
        "//frontends/blocking:__pkg__",
        "//tests:__subpackages__",
    ],
    alwayslink = True,
)

cc_library(
    name = "allocation",
    testonly = True,
    srcs = ["allocation_test.cc"],
    deps = [
        ":allocation_failure",
        ":rig",
        "//third_party:spdlog",
    ],
    alwayslink = True,
)

cc_test(
    name = "allocation_test",
    size = "medium",
    deps = [":allocation"],
)

cc_test(
    name = "shared_port_test",
    size = "medium",
    srcs = ["shared_port_test.cc"],
    deps = [
        ":allocation_failure",
        ":rig",
        "//dts/cm:wire",
    ],
)

cc_test(
    name = "rlimit_test",
    size = "medium",
    srcs = ["rlimit_test.cc"],
    # The sanitizers need descriptors and address space of their own.
    tags = ["no-sanitizer"],
    deps = [
        ":rig",
        "//dts/admin/control:wire",
        "//dts/admin/stats:directory",
        "//dts/cm:wire",
        "//frontends",
    ],
)
