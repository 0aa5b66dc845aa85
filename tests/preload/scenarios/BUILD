cc_test(
    name = "scenarios_test",
    size = "medium",
    srcs = [
        "bystanders_test.cc",
        "calls_test.cc",
        "leaving_test.cc",
        "peers_test.cc",
        "role.cc",
        "role.h",
        "scenario.cc",
        "scenario.h",
        "tools_test.cc",
    ],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    data = [
        "//frontends/preload",
        "//tools/cli:dts",
    ],
    tags = ["no-sanitizer"],
    deps = ["//third_party:gtest"],
)

cc_test(
    name = "fork_test",
    size = "small",
    srcs = ["fork_test.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = ["//tests/host:rig"],
)
