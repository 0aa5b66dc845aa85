load(":flags.bzl", "SHIM_COPTS")

cc_library(
    name = "shim",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = SHIM_COPTS,
    linkstatic = True,
    visibility = ["//frontends/preload/wrappers:__pkg__"],
    deps = [
        "//frontends/preload:engine_api",
        "//frontends/preload/stream",
    ],
)
