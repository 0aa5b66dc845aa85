load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tools/bazel:copts.bzl", "HOT_COPTS")
load("//tools/bazel:unity.bzl", "unity_library")

cc_library(
    name = "verbs",
    srcs = ["rc_transport.cc"],
    hdrs = [
        "iwarp.h",
        "roce.h",
    ],
    copts = HOT_COPTS,
    visibility = ["//:io_users"],
    deps = [
        ":devices",
        ":links",
        "//base:log",
        "//transports:transport",
    ],
)

cc_library(
    name = "inventory",
    srcs = ["inventory.cc"],
    hdrs = ["inventory.h"],
    visibility = [
        "//frontends/libfabric/channels:__pkg__",
        "//tools/cli:__subpackages__",
    ],
    deps = [
        ":devices",
        ":links",
        ":wire",
        "//base:io",
    ],
)

# What all workers share.
unity_library(
    name = "devices",
    srcs = [
        "device.cc",
        "devices.cc",
        "handles.cc",
        "locate.cc",
        "monitor.cc",
        "port.cc",
        "registrations.cc",
    ],
    hdrs = [
        "device.h",
        "devices.h",
        "handles.h",
        "locate.h",
        "monitor.h",
        "port.h",
        "rdma_protocol.h",
        "registrations.h",
    ],
    visibility = ["//transports/verbs/ud:__pkg__"],
    deps = [
        ":control",
        ":counters",
        "//base:io",
        "//base:log",
        "//third_party:fmt",
        "//third_party:rdmacm",
        "//transports:transport",
    ],
)

cc_library(
    name = "control",
    srcs = [
        "control_calls.cc",
        "control_pool.cc",
    ],
    hdrs = [
        "control_calls.h",
        "control_pool.h",
    ],
    linkopts = ["-pthread"],
    deps = ["//base:io"],
)

unity_library(
    name = "counters",
    srcs = [
        "counter_sampler.cc",
        "counters.cc",
        "ethtool_statistics.cc",
    ],
    hdrs = [
        "counter_sampler.h",
        "counters.h",
        "ethtool_statistics.h",
    ],
    deps = [
        ":control",
        "//base:io",
        "//transports:transport",
    ],
)

# What belongs to one worker.
cc_library(
    name = "links",
    srcs = [
        "block_source.cc",
        "completion_queue.cc",
        "connect_thread.cc",
        "connect_thread.h",
        "dial.cc",
        "iwarp_link.cc",
        "iwarp_link.h",
        "link_builder.cc",
        "link_builder.h",
        "link_group.cc",
        "link_groups.cc",
        "listener.cc",
        "queue_pair.cc",
        "rc_link.cc",
        "rc_link.h",
        "rc_queues.cc",
        "receive_pool.cc",
        "receive_queue.cc",
        "roce_link.cc",
        "roce_link.h",
        "send_buffers.cc",
        "send_pool.cc",
        "send_queue.cc",
        "shared_receive_queue.cc",
        "verbs_worker.cc",
    ],
    hdrs = [
        "block_source.h",
        "completion_queue.h",
        "connect.h",
        "link_group.h",
        "link_groups.h",
        "queue_pair.h",
        "rc_queues.h",
        "receive_pool.h",
        "receive_queue.h",
        "send_buffers.h",
        "send_chain.h",
        "send_pool.h",
        "send_queue.h",
        "shared_receive_queue.h",
        "verbs_worker.h",
    ],
    copts = HOT_COPTS,
    visibility = ["//transports/verbs/ud:__pkg__"],
    deps = [
        ":devices",
        ":qp_teardown",
        ":wire",
        "//base:log",
        "//third_party:fmt",
    ],
)

cc_library(
    name = "qp_teardown",
    srcs = ["qp_teardown.cc"],
    hdrs = ["qp_teardown.h"],
    deps = [
        "//base",
        "//transports:link",
    ],
)

cc_library(
    name = "wire",
    hdrs = [
        "credits.h",
        "window_policy.h",
        "wire.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base",
        "//transports:frame_stream",
        "//transports:transport",
    ],
)

cc_test(
    name = "control_pool_test",
    size = "small",
    srcs = ["control_pool_test.cc"],
    deps = [
        ":control",
        "//third_party:gtest_main",
    ],
)

cc_test(
    name = "counters_test",
    size = "small",
    srcs = ["counters_test.cc"],
    deps = [
        ":counters",
        "//third_party:gtest_main",
    ],
)

cc_test(
    name = "qp_teardown_test",
    size = "small",
    srcs = ["qp_teardown_test.cc"],
    deps = [
        ":qp_teardown",
        "//third_party:gtest_main",
    ],
)

cc_test(
    name = "roce_test",
    size = "small",
    srcs = ["roce_test.cc"],
    deps = [
        ":verbs",
        ":wire",
        "//third_party:gtest_main",
    ],
)
