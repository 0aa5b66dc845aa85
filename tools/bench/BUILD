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
