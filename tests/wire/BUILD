load("//tools/bazel:unity.bzl", "unity_test")

unity_test(
    name = "wire_test",
    size = "medium",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    data = glob(["v*/*.hex"]),
    deps = [
        "//dts/cm",
        "//dts/cm:wire",
        "//frontends/libfabric/protocol",
        "//frontends/preload/stream",
        "//tests/fuzz:ends",
        "//tests/host:rig",
        "//transports/datagram",
        "//transports/verbs:wire",
    ],
)
