# libdts: every interface that a program links.
cc_library(
    name = "frontends",
    visibility = ["//visibility:public"],
    deps = [
        "//dts/worker",
        "//frontends/asio",
        "//frontends/blocking",
        "//frontends/c",
        "//include",
    ],
)
