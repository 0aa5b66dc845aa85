cc_library(
    name = "outcome",
    hdrs = ["outcome.h"],
    visibility = [":__subpackages__"],
    deps = ["//base"],
)
