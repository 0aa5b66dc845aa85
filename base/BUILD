load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:unity.bzl", "unity_test")

package(default_visibility = ["//:base_and_above"])

# Values only: safe for code that does no I/O.
cc_library(
    name = "base",
    srcs = [
        "error.cc",
        "pages.cc",
        "remote_slice.cc",
    ],
    hdrs = [
        "bytes.h",
        "out_of_memory.h",
        "pages.h",
        "range_index.h",
        "ring.h",
        "time.h",
    ],
    deps = [
        "//include",
        "//third_party:boost",
    ],
)

cc_library(
    name = "units",
    srcs = [
        "text.cc",
        "units.cc",
    ],
    hdrs = [
        "text.h",
        "units.h",
    ],
    deps = [":base"],
)

cc_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    visibility = ["//:io_users"],
    deps = [
        ":base",
        "//third_party:fmt",
        "//third_party:spdlog",
    ],
)

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["mapped_address.h"],
    visibility = ["//:io_users"],
    deps = [
        ":base",
        "//third_party:fmt",
    ],
)

cc_library(
    name = "io",
    srcs = [
        "fork.cc",
        "interfaces.cc",
        "mappings.cc",
        "numa.cc",
        "reactor.cc",
        "socket.cc",
        "thread.cc",
    ],
    hdrs = [
        "fd.h",
        "fork.h",
        "interfaces.h",
        "mappings.h",
        "numa.h",
        "reactor.h",
        "socket.h",
        "thread.h",
        "unproven.h",
    ],
    visibility = ["//:io_users"],
    deps = [
        ":address",
        ":base",
    ],
)

cc_library(
    name = "descriptor_passing",
    srcs = ["descriptor_passing.cc"],
    hdrs = ["descriptor_passing.h"],
    visibility = ["//:io_users"],
    deps = [":io"],
)

cc_library(
    name = "topology",
    srcs = ["topology.cc"],
    hdrs = ["topology.h"],
    copts = ["-isystem/usr/include/libnl3"],
    visibility = ["//:io_users"],
    deps = [
        ":io",
        "//third_party:nl_route",
    ],
)

unity_test(
    name = "base_test",
    size = "small",
    srcs = [
        "address_test.cc",
        "reactor_test.cc",
        "socket_test.cc",
        "thread_test.cc",
        "values_test.cc",
    ],
    deps = [
        ":address",
        ":base",
        ":descriptor_passing",
        ":io",
        "//third_party:gtest_main",
    ],
)
