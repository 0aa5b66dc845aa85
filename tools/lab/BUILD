filegroup(
    name = "scripts",
    srcs = [
        "image.sh",
        "packages.txt",
        "run",
        "selfcheck",
        "siw.sh",
    ] + glob(["guest/*"]),
)
