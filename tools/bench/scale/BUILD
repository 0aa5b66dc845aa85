cc_binary(
    name = "scale",
    srcs = [
        "cost.cc",
        "crowd.cc",
        "crowd.h",
        "idle.cc",
        "main.cc",
        "measures.h",
        "memory.cc",
        "resend.cc",
    ],
    deps = [
        "//frontends",
        "//tools/bench:footprint",
        "//tools/bench:require",
    ],
)
