cc_library(
    name = "wire",
    srcs = ["wire.cc"],
    hdrs = [
        "messages.h",
        "wire.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//third_party:boost_json",
        "//transports/fault",
    ],
)

cc_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    visibility = ["//dts/runtime:__subpackages__"],
    deps = [
        ":wire",
        "//base:io",
        "//dts/board:directory",
        "//dts/board:writer",
    ],
)

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":wire",
        "//base:io",
        "//dts/board:directory",
        "//dts/config:units",
        "//third_party:fmt",
    ],
)
