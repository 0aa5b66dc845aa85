# Wording and escaping that several subcommands share.
cc_library(
    name = "text",
    srcs = [
        "escape.cc",
        "figures.cc",
    ],
    hdrs = [
        "escape.h",
        "figures.h",
    ],
    visibility = ["//tools/cli:__subpackages__"],
    deps = [
        "//base",
        "//third_party:fmt",
    ],
)
