load("//tools/bazel:copts.bzl", "HOT_COPTS")

# The handshake's bytes and proofs, with no I/O.
cc_library(
    name = "handshake",
    srcs = [
        "secrets.cc",
        "terms.cc",
        "tickets.cc",
    ],
    hdrs = [
        "secrets.h",
        "terms.h",
        "tickets.h",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//tools/preload/engine:__pkg__",
    ],
    deps = [
        "//base:io",
        "//base:log",
        "//dts:headers",
        "//dts/core",
        "//third_party:sodium",
        "//transports:transport",
    ],
)

HANDSHAKE = [
    "secrets.*",
    "terms.*",
    "tickets.*",
]

cc_library(
    name = "runtime",
    srcs = glob(
        [
            "**/*.cc",
            "**/*.h",
        ],
        exclude = HANDSHAKE + ["*_test.cc"],
    ),
    copts = HOT_COPTS,
    visibility = [
        "//dts:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__pkg__",
        "//tools/cli/doctor:__pkg__",
        "//tools/preload/engine:__pkg__",
    ],
    deps = [
        ":handshake",
        "//base:topology",
        "//dts/board:writer",
        "//dts/config",
        "//dts/control:server",
        "//transports/datagram",
        "//transports/fault:faulty_path",
        "//transports/tcp",
        "//transports/verbs",
        "//transports/verbs/ud",
    ],
)
