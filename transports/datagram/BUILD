load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

cc_library(
    name = "carrier",
    hdrs = ["carrier.h"],
    visibility = ["//transports/verbs/ud:__pkg__"],
    deps = [
        "//transports:transport",
        "//transports/datagram/engine:packet",
    ],
)

cc_library(
    name = "datagram",
    srcs = [
        "datagram.cc",
        "dial.cc",
        "dial.h",
        "endpoint.cc",
        "endpoint.h",
        "endpoint_link.cc",
        "endpoint_link.h",
        "packet_cipher.cc",
        "udp.cc",
        "udp.h",
    ],
    hdrs = [
        "datagram.h",
        "handshake_packet.h",
        "packet_cipher.h",
    ],
    visibility = ["//:io_users"],
    deps = [
        ":carrier",
        "//third_party:fmt",
        "//third_party:sodium",
        "//transports:cipher",
        "//transports/datagram/engine",
        "//transports/ip",
    ],
)

cc_test(
    name = "datagram_test",
    size = "small",
    srcs = [
        "datagram_test.cc",
        "packet_cipher_test.cc",
    ],
    deps = [
        ":datagram",
        "//tests/conformance:harness",
        "//third_party:gtest_main",
    ],
)
