package(default_visibility = [":__subpackages__"])

# The shim finds the engine beside itself.
filegroup(
    name = "preload",
    srcs = [
        ":libdts_preload.so",
        ":libdts_preload_engine.so",
    ],
    visibility = ["//visibility:public"],
)

cc_library(
    name = "engine_api",
    hdrs = ["engine_api.h"],
    deps = ["//frontends/preload/stream:message"],
)

SEALED = [
    "-static-libgcc",
    "-Wl,-z,defs",
    "-Wl,--as-needed",
    "-Wl,--exclude-libs,ALL",
    "-l:libstdc++.a",
]

cc_binary(
    name = "libdts_preload.so",
    linkopts = [
        "-Wl,--version-script,$(location shim.lds)",
        "-Wl,-Bsymbolic-functions",
        "-flto",
        "-flto-partition=one",
    ] + SEALED,
    linkshared = True,
    tags = ["no-sanitizer"],
    deps = [
        "shim.lds",
        "//frontends/preload/wrappers",
    ],
)

# It has its own copy of every C++ library, so none can clash with a program's.
cc_binary(
    name = "libdts_preload_engine.so",
    linkopts = [
        "-Wl,--version-script,$(location engine.lds)",
        "-Wl,--wrap=__cxa_atexit,--wrap=pthread_create,--wrap=getenv,--wrap=secure_getenv",
        "-l:libboost_json.a",
        "-l:libyaml-cpp.a",
    ] + SEALED,
    linkshared = True,
    tags = ["no-sanitizer"],
    deps = [
        "engine.lds",
        "//frontends/preload/engine",
    ],
)
