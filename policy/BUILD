cc_library(
    name = "policy",
    srcs = ["health.cc"],
    hdrs = [
        "cause.h",
        "health.h",
        "recent.h",
    ],
    visibility = [
        "//dts:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//base"],
)
