"""Compiles a target's files as one, since most of a short file's time goes on its headers.

No two files of such a target may define the same name, even in an unnamed namespace. The worker, the
core and the links are not built this way, because g++ inlines less in a large unit.
"""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

def unity_library(name, srcs, **attributes):
    """A `cc_library` whose .cc files are compiled as one."""
    parts = [file for file in srcs if file.endswith(".cc")]
    lines = ['#include "%s/%s"' % (native.package_name(), file) for file in parts]
    unit = name + "_unity.cc"
    native.genrule(
        name = name + "_unity",
        outs = [unit],
        cmd = "printf '%%s\\n' '%s' >$@" % "' '".join(lines),
    )
    cc_library(
        name = name,
        srcs = [unit] + [file for file in srcs if file not in parts],
        textual_hdrs = parts,
        **attributes
    )

def unity_cases(name, **attributes):
    """A library of test cases. They take long to optimise, and spend little time themselves."""
    unity_library(
        name = name,
        testonly = True,
        alwayslink = True,
        copts = ["-O0", "-U_FORTIFY_SOURCE"],
        **attributes
    )

def unity_test(name, srcs, deps, **attributes):
    """A `cc_test` whose .cc files are compiled as one."""
    unity_cases(name + "_cases", srcs = srcs, deps = deps)
    cc_test(name = name, deps = [name + "_cases"], **attributes)
