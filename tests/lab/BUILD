# Runs in a lab guest.
cc_binary(
    name = "set_up_faults_test",
    testonly = True,
    srcs = ["set_up_faults_test.cc"],
    deps = [
        "//tests/host:rig",
        "//tests/lab/verbs_faults",
    ],
)

# Runs in a lab guest.
cc_binary(
    name = "allocation_test",
    testonly = True,
    srcs = ["allocation_test.cc"],
    deps = [
        "//tests/host:famine",
        "//tests/host:rig",
        "//tests/lab/verbs_faults",
        "//third_party:spdlog",
    ],
)
