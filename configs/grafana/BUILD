filegroup(
    name = "grafana",
    srcs = ["dts.json"],
    visibility = ["//:__subpackages__"],
)
