filegroup(
    name = "drills",
    srcs = glob(["*.yaml"]),
    visibility = ["//:__subpackages__"],
)
