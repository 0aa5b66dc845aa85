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
    size = "medium",
    srcs = [
        "loads.h",
        "rates_test.cc",
        "rival.h",
    ],
    # It is long, and the stories take the same code through the sanitizers.
    tags = ["no-sanitizer"],
    deps = [
        ":duet",
        "//third_party:gtest_main",
    ],
)
