cc_library(
    name = "client",
    hdrs = [
        "client.h",
        "messages.h",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = ["//transports/fault"],
)
