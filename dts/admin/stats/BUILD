load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:admin_and_above"])

cc_library(
    name = "directory",
    srcs = [
        "directory.cc",
        "drains.cc",
        "visible_directories.cc",
    ],
    hdrs = [
        "directory.h",
        "drains.h",
        "visible_directories.h",
    ],
    deps = ["//base:io"],
)

# What the writer and the reader agree on.
cc_library(
    name = "format",
    srcs = [
        "files.cc",
        "record.cc",
        "user_totals.cc",
    ],
    hdrs = [
        "files.h",
        "layout.h",
        "reader.h",
        "record.h",
        "socket.h",
        "totals.h",
        "user_totals.h",
        "writer.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        "//base:address",
        "//base:io",
    ],
)

cc_library(
    name = "writer",
    srcs = [
        "stats_file.cc",
        "writer.cc",
    ],
    hdrs = [
        "stats_file.h",
        "writer.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":directory",
        ":format",
        "//base:address",
    ],
)

cc_library(
    name = "socket_list",
    srcs = ["socket_list.cc"],
    hdrs = ["socket_list.h"],
    deps = [
        ":format",
        ":writer",
    ],
)

cc_library(
    name = "reader",
    srcs = ["reader.cc"],
    hdrs = [
        "reader.h",
        "totals.h",
        "user_totals.h",
    ],
    deps = [
        ":directory",
        ":format",
        "//base:address",
    ],
)

cc_test(
    name = "stats_file_test",
    size = "small",
    srcs = ["stats_file_test.cc"],
    deps = [
        ":directory",
        ":format",
        ":reader",
        ":writer",
        "//third_party:gtest_main",
    ],
)
