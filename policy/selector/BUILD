cc_library(
    name = "selector",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//:policy_and_above"],
    deps = ["//policy"],
)

cc_test(
    name = "many_connections_test",
    size = "medium",
    srcs = ["many_connections_test.cc"],
    # It is long, and the simulator's stories take the same code through the sanitizers.
    tags = ["no-sanitizer"],
    deps = [
        ":selector",
        "//third_party:gtest_main",
    ],
)
