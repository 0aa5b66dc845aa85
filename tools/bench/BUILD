cc_binary(
    name = "two_flows",
    srcs = ["two_flows.cc"],
    deps = ["//dts"],
)

cc_binary(
    name = "mptcp_echo",
    srcs = ["mptcp_echo.cc"],
)
