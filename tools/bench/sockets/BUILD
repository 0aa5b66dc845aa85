load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_library(
    name = "common",
    hdrs = [
        "echo.h",
        "tcp.h",
    ],
    deps = ["//tools/bench:require"],
)

cc_binary(
    name = "socket_echo",
    srcs = ["socket_echo.cc"],
    deps = [":common"],
)

cc_binary(
    name = "blocking_echo",
    srcs = ["blocking_echo.cc"],
    deps = [
        ":common",
        "//frontends",
    ],
)

cc_binary(
    name = "batch_load",
    srcs = ["batch_load.cc"],
    deps = [
        "//frontends",
        "//tools/bench:require",
    ],
)

cc_binary(
    name = "idle_sockets",
    srcs = ["idle_sockets.cc"],
    deps = [":common"],
)

cc_binary(
    name = "unprotected",
    srcs = ["unprotected.cc"],
    deps = [":common"],
)

cc_binary(
    name = "tls_stream",
    srcs = ["tls_stream.cc"],
    deps = [
        ":common",
        "//third_party:ssl",
    ],
)
