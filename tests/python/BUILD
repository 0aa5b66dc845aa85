sh_test(
    name = "python_test",
    size = "medium",
    srcs = ["python_test.sh"],
    data = [
        "module_test.py",
        "//examples/python:kv_handoff.py",
        "//frontends/python",
        "//tools/cli:dts",
    ],
    tags = ["no-sanitizer"],
    deps = ["//tools/cli/drill/command:harness"],
)
