cc_library(
    name = "core",
    srcs = [
        "exchange.cc",
        "inbox.cc",
        "issuer.cc",
        "link.cc",
        "log.cc",
        "responder.cc",
        "session.cc",
        "steer.cc",
        "supervise.cc",
        "switch.cc",
    ],
    hdrs = glob(["*.h"]),
    visibility = [
        "//dts/runtime:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base",
        "//dts:values",
        "//policy",
        "//transports:path",
    ],
)
