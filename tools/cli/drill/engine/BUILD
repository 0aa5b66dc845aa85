cc_library(
    name = "scenario",
    srcs = [
        "fields.cc",
        "fields.h",
        "scenario.cc",
        "steps.cc",
        "steps.h",
    ],
    hdrs = ["scenario.h"],
    deps = [
        "//base",
        "//base:address",
        "//base:units",
        "//dts/config:yaml",
        "//third_party:fmt",
        "//tools/cli/drill/outside",
        "//tools/cli/load",
        "//transports/fault",
    ],
)

# The decisions, with no I/O and no clock.
cc_library(
    name = "judge",
    srcs = [
        "judge.cc",
        "plan.cc",
        "rails.cc",
        "roster.cc",
        "step_judge.cc",
        "timeline.cc",
    ],
    hdrs = [
        "judge.h",
        "plan.h",
        "rails.h",
        "roster.h",
        "step_judge.h",
        "timeline.h",
    ],
    deps = [
        ":scenario",
        "//base:units",
        "//dts/admin/control:client",
        "//third_party:fmt",
        "//tools/cli/drill:outcome",
        "//tools/cli/load",
        "//tools/cli/text",
    ],
)

cc_library(
    name = "engine",
    srcs = [
        "crew.cc",
        "crew.h",
        "own_load.cc",
        "own_load.h",
        "run.cc",
        "saboteur.cc",
        "saboteur.h",
        "stage.cc",
        "stage.h",
    ],
    hdrs = ["run.h"],
    visibility = ["//tools/cli/drill/command:__pkg__"],
    deps = [
        ":judge",
        ":scenario",
        "//base:units",
        "//dts/admin/control:client",
        "//dts/admin/stats:reader",
        "//frontends",
        "//third_party:fmt",
        "//tools/cli/drill:outcome",
        "//tools/cli/drill/outside",
        "//tools/cli/load",
    ],
)

cc_test(
    name = "engine_test",
    size = "small",
    srcs = [
        "judge_test.cc",
        "scenario_test.cc",
    ],
    data = ["//configs/drills"],
    deps = [
        ":judge",
        ":scenario",
        "//third_party:gtest_main",
    ],
)

cc_binary(
    name = "flip_relay",
    testonly = True,
    srcs = ["flip_relay.cc"],
    deps = [
        "//base:address",
        "//base:io",
    ],
)

sh_test(
    name = "verdicts_test",
    srcs = ["verdicts_test.sh"],
    data = [
        ":flip_relay",
        "//configs/drills",
        "//tools/cli:dts",
    ],
    deps = ["//tests/shell:cases"],
)
