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
        "//dts/cm:wire",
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
    visibility = ["//frontends/preload:__pkg__"],
    deps = [
        ":offer",
        "//dts/admin/stats:socket_list",
        "//dts/config",
        "//dts/worker",
        "//frontends/preload:carrier",
        "//frontends/preload/loan",
        "//third_party:spdlog",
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
        "//frontends/preload:carrier",
        "//third_party:gtest_main",
    ],
)
