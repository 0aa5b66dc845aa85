load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

cc_library(
    name = "tcp",
    srcs = ["tcp.cc"],
    hdrs = ["tcp.h"],
    visibility = ["//:io_users"],
    deps = [
        ":parts",
        "//base:io",
        "//base:log",
        "//transports:transport",
        "//transports/ip",
    ],
)

cc_library(
    name = "parts",
    srcs = [
        "buffers.cc",
        "encrypted_link.cc",
        "listener.cc",
        "preamble.cc",
        "socket.cc",
        "tcp_link.cc",
    ],
    hdrs = [
        "buffers.h",
        "busy_poll.h",
        "encrypted_link.h",
        "listener.h",
        "preamble.h",
        "reset_queue.h",
        "socket.h",
        "tcp_link.h",
    ],
    deps = [
        "//base:io",
        "//base:log",
        "//third_party:fmt",
        "//transports:cipher",
        "//transports:frame_stream",
        "//transports:transport",
        "//transports/ip",
    ],
)

cc_test(
    name = "tcp_test",
    size = "small",
    srcs = ["tcp_test.cc"],
    linkopts = ["-Wl,--wrap=accept4"],
    deps = [
        ":parts",
        ":tcp",
        "//tests/conformance:harness",
        "//third_party:gtest_main",
    ],
)
