workspace(name = "dts")

# Bazel would download these three although dts uses only native rules. Local stand-ins keep the
# build off the network.
[
    local_repository(
        name = name,
        path = "tools/bazel/stub_rules",
    )
    for name in [
        "remote_coverage_tools",
        "rules_cc",
        "rules_java",
    ]
]

load("//tools/bazel:python_headers.bzl", "python_headers")

python_headers(name = "python_headers")
