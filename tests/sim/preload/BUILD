cc_test(
    name = "stream_test",
    size = "small",
    srcs = [
        "end.cc",
        "end.h",
        "seeds_test.cc",
        "stories_test.cc",
        "tcp.h",
    ],
    deps = [
        "//frontends/preload/stream",
        "//tests/sim:network",
        "//third_party:gtest_main",
    ],
)
