filegroup(
    name = "prometheus",
    srcs = glob(["*.yaml"]),
    visibility = ["//:__subpackages__"],
)
