cc_library(
    name = "detector",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//:policy_and_above"],
    deps = ["//policy"],
)

cc_test(
    name = "failure_detector_test",
    size = "small",
    srcs = ["failure_detector_test.cc"],
    deps = [
        ":detector",
        "//third_party:gtest_main",
    ],
)
