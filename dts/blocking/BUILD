cc_library(
    name = "blocking",
    srcs = [
        "backlog.h",
        "blocking.cc",
        "callbacks.cc",
        "calls.h",
        "channel.cc",
        "channel.h",
        "driver.cc",
        "driver.h",
        "mailbox.cc",
        "mailbox.h",
        "request.cc",
        "request.h",
        "resolver.h",
    ],
    linkopts = ["-pthread"],
    visibility = [
        "//dts:__pkg__",
        "//dts/c:__pkg__",
    ],
    deps = [
        "//base",
        "//base:io",
        "//dts:callbacks_header",
        "//dts:headers",
        "//dts/core",
        "//dts/runtime",
    ],
)

cc_test(
    name = "blocking_test",
    size = "small",
    srcs = ["blocking_test.cc"],
    deps = [
        "//dts",
        "//third_party:gtest_main",
    ],
)

cc_test(
    name = "memory_test",
    size = "small",
    srcs = ["memory_test.cc"],
    deps = [
        "//dts",
        "//tests/host:famine",
        "//third_party:gtest_main",
    ],
)
