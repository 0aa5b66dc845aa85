cc_binary(
    name = "hello",
    srcs = ["hello.cc"],
    deps = ["//dts"],
)

sh_test(
    name = "hello_test",
    size = "small",
    srcs = ["hello_test.sh"],
    data = [
        "hello.cc",
        ":hello",
        "//:README.md",
    ],
)
