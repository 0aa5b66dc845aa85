cc_library(
    name = "carrier",
    hdrs = ["carrier.h"],
    visibility = ["//transports:__subpackages__"],
    deps = [
        "//transports:transport",
        "//transports/datagram/engine:packet",
    ],
)
