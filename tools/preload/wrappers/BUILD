load("//tools/preload/shim:flags.bzl", "SHIM_COPTS")

cc_library(
    name = "wrappers",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = SHIM_COPTS,
    visibility = ["//tools/preload:__pkg__"],
    deps = ["//tools/preload/shim"],
    alwayslink = True,
)
