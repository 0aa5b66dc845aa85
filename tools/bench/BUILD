cc_binary(
    name = "two_flows",
    srcs = ["two_flows.cc"],
    deps = ["//dts"],
)

cc_binary(
    name = "mptcp_echo",
    srcs = ["mptcp_echo.cc"],
)

cc_binary(
    name = "simulated_load",
    testonly = True,
    srcs = [
        "simulated_load.cc",
        "simulated_transport.h",
    ],
    deps = [
        "//dts/control:client",
        "//dts/runtime",
        "//tests/sim:network",
    ],
)

cc_binary(
    name = "in_order_load",
    srcs = ["in_order_load.cc"],
    deps = ["//transports/datagram/engine"],
)

cc_binary(
    name = "idle_peers",
    srcs = [
        "footprint.h",
        "idle_peers.cc",
    ],
    deps = [
        "//transports/datagram",
        "//transports/tcp",
        "//transports/verbs",
    ],
)
