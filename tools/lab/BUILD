filegroup(
    name = "scripts",
    srcs = [
        "image.sh",
        "modules.sh",
        "packages.txt",
        "run",
        "selfcheck",
    ] + glob(["guest/*"]),
)
