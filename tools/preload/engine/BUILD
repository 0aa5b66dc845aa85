cc_library(
    name = "offer",
    srcs = ["offer.cc"],
    hdrs = ["offer.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//tests/wire:__pkg__",
    ],
    deps = [
        "//base:address",
        "//dts/runtime:handshake",
    ],
)

cc_library(
    name = "engine",
    srcs = [
        "bulkhead.h",
        "bundled.cc",
        "carrier.cc",
        "isolation.cc",
        "isolation.h",
        "link.cc",
        "link.h",
        "rendezvous.cc",
        "rendezvous.h",
        "terms.cc",
        "terms.h",
    ],
    linkstatic = True,
    visibility = ["//tools/preload:__pkg__"],
    deps = [
        ":offer",
        "//dts/board:socket_list",
        "//dts/config",
        "//dts/runtime",
        "//third_party:spdlog",
        "//tools/preload:carrier",
        "//tools/preload/loan",
    ],
    alwayslink = True,
)

cc_test(
    name = "engine_test",
    size = "small",
    srcs = [
        "bulkhead.h",
        "bulkhead_test.cc",
        "offer_test.cc",
    ],
    deps = [
        ":offer",
        "//tools/preload:carrier",
        "//third_party:gtest_main",
    ],
)
