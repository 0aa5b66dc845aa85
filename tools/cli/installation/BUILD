cc_library(
    name = "installation",
    srcs = ["installation.cc"],
    hdrs = ["installation.h"],
    visibility = ["//tools/cli:__subpackages__"],
)
