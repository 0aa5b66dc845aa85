cc_library(
    name = "doctor",
    srcs = ["doctor.cc"],
    visibility = ["//tools/cli:__pkg__"],
    deps = ["//tools/cli:command"],
)
