cc_library(
    name = "engine",
    hdrs = [
        "run.h",
        "scenario.h",
    ],
    visibility = ["//tools/cli/drill:__subpackages__"],
    deps = [
        "//dts",
        "//tools/cli/drill:outcome",
        "//tools/cli/drill/outside",
        "//tools/cli/load",
        "//transports/fault",
    ],
)
