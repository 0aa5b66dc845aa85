load(":flags.bzl", "SHIM_COPTS")

cc_library(
    name = "shim",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = SHIM_COPTS,
    linkstatic = True,
    visibility = ["//tools/preload/wrappers:__pkg__"],
    deps = [
        "//tools/preload:carrier",
        "//tools/preload/loan",
    ],
)
