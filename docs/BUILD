exports_files([
    "config.md",
    "deployment.md",
])

filegroup(
    name = "performance",
    srcs = ["performance.md"] + glob(["results/*.json"]),
    visibility = ["//tools/bench/suite:__pkg__"],
)
