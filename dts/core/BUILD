load("//tools/bazel:copts.bzl", "HOT_COPTS")

cc_library(
    name = "core",
    srcs = [
        "data_plane.cc",
        "express.cc",
        "receive_matcher.cc",
        "requester.cc",
        "session_link.cc",
        "replay_queue.cc",
        "responder.cc",
        "session.cc",
        "steer.cc",
        "supervise.cc",
        "switch.cc",
    ],
    hdrs = glob(["*.h"]),
    copts = HOT_COPTS,
    visibility = ["//:core_and_above"],
    deps = [
        "//base",
        "//policy/detector",
        "//policy/selector",
        "//transports:frame_stream",
        "//transports:link",
    ],
)

cc_test(
    name = "parts_test",
    size = "small",
    srcs = ["parts_test.cc"],
    deps = [
        ":core",
        "//third_party:gtest_main",
    ],
)
