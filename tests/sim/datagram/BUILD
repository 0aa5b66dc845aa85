package(default_testonly = True)

cc_library(
    name = "duet",
    hdrs = ["duet.h"],
    deps = ["//tests/sim:network"],
)

cc_test(
    name = "stories_test",
    size = "small",
    srcs = ["stories_test.cc"],
    deps = [
        ":duet",
        "//tests/conformance:harness",
        "//third_party:gtest_main",
    ],
)

cc_test(
    name = "rates_test",
    size = "small",
    srcs = [
        "loads.h",
        "rates_test.cc",
        "rival.h",
    ],
    deps = [
        ":duet",
        "//third_party:gtest_main",
    ],
)
