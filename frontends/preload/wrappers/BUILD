load("//frontends/preload/shim:flags.bzl", "SHIM_COPTS")

# These refer to wrappers by assembler name, which link-time optimisation cannot follow.
UNTYPED = [
    "syscall.cc",
    "vfork.cc",
]

cc_library(
    name = "untyped",
    srcs = UNTYPED,
    hdrs = ["wrap.h"],
    copts = SHIM_COPTS + ["-fno-lto"],
    linkstatic = True,
    deps = ["//frontends/preload/shim"],
    alwayslink = True,
)

cc_library(
    name = "wrappers",
    srcs = glob(
        ["*.cc"],
        exclude = UNTYPED,
    ),
    copts = SHIM_COPTS,
    linkstatic = True,
    visibility = ["//frontends/preload:__pkg__"],
    deps = [
        ":untyped",
        "//frontends/preload/shim",
    ],
    alwayslink = True,
)
