cc_library(
    name = "stat",
    srcs = ["stat.cc", "switch.cc"],
    visibility = ["//tools/cli:__pkg__"],
    deps = ["//tools/cli:command"],
)
