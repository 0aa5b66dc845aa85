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
        "bundled.cc",
        "eligibility.cc",
        "eligibility.h",
        "exception_barrier.h",
        "isolation.cc",
        "isolation.h",
        "peer_discovery.cc",
        "peer_discovery.h",
        "shim_engine.cc",
        "stream_connection.cc",
        "stream_connection.h",
    ],
    linkstatic = True,
    visibility = ["//frontends/preload:__pkg__"],
    deps = [
        ":offer",
        "//dts/admin/stats:socket_list",
        "//dts/config",
        "//dts/worker",
        "//frontends/preload:engine_api",
        "//frontends/preload/stream",
        "//third_party:spdlog",
    ],
    alwayslink = True,
)

cc_test(
    name = "engine_test",
    size = "small",
    srcs = [
        "exception_barrier.h",
        "exception_barrier_test.cc",
        "offer_test.cc",
    ],
    deps = [
        ":offer",
        "//frontends/preload:engine_api",
        "//third_party:gtest_main",
    ],
)
