cc_library(
    name = "command",
    srcs = ["drill.cc"],
    visibility = ["//tools/cli:__pkg__"],
    deps = ["//tools/cli:command"],
)
