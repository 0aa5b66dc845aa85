filegroup(
    name = "configs",
    srcs = glob(["*.yaml"]),
    visibility = ["//:__subpackages__"],
)
