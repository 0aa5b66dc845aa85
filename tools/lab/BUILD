filegroup(
    name = "scripts",
    srcs = [
        "image.sh",
        "packages.txt",
        "run",
        "selfcheck",
    ] + glob(["guest/*"]),
)
