package(default_visibility = ["//:__subpackages__"])

# Values only: safe for code that does no I/O.
cc_library(
    name = "base",
    srcs = [
        "error.cc",
        "pages.cc",
    ],
    hdrs = [
        "bytes.h",
        "out_of_memory.h",
        "pages.h",
        "ring.h",
        "time.h",
    ],
    deps = [
        "//dts:vocabulary",
        "//third_party:boost",
    ],
)

# The core and the policy may not see these.
IO_USERS = [
    "//dts:__pkg__",
    "//dts/blocking:__pkg__",
    "//dts/board:__pkg__",
    "//dts/control:__pkg__",
    "//dts/runtime:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
    "//transports:__subpackages__",
]

cc_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    visibility = IO_USERS,
    deps = [
        ":base",
        "//third_party:fmt",
        "//third_party:spdlog",
    ],
)

cc_library(
    name = "address",
    srcs = ["address.cc"],
    visibility = IO_USERS,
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
        "reactor.cc",
        "thread.cc",
    ],
    hdrs = [
        "fd.h",
        "fork.h",
        "interfaces.h",
        "mappings.h",
        "reactor.h",
        "thread.h",
        "unproven.h",
    ],
    visibility = IO_USERS,
    deps = [
        ":address",
        ":base",
    ],
)

cc_library(
    name = "topology",
    srcs = ["topology.cc"],
    hdrs = ["topology.h"],
    copts = ["-isystem/usr/include/libnl3"],
    visibility = IO_USERS,
    deps = [
        ":io",
        "//third_party:nl_route",
    ],
)

cc_test(
    name = "base_test",
    size = "small",
    srcs = [
        "address_test.cc",
        "reactor_test.cc",
        "values_test.cc",
    ],
    deps = [
        ":address",
        ":base",
        ":io",
        "//third_party:gtest_main",
    ],
)
