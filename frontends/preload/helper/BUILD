cc_library(
    name = "main",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = ["-isystem/usr/include/libnl3"],
    visibility = ["//frontends/preload:__pkg__"],
    deps = [
        "//base:io",
        "//base:log",
        "//base:units",
        "//dts/admin/stats:directory",
        "//dts/admin/stats:socket_list",
        "//dts/config",
        "//dts/worker",
        "//frontends/preload:control",
        "//frontends/preload/stream",
        "//third_party:nl_route",
        "//third_party:spdlog",
    ],
    alwayslink = True,
)
