"""Compiles several files as one, since most of a short file's time goes on its headers."""

def unity(files, name = "unity"):
    """Returns the `srcs` for these files, which the target must list as `textual_hdrs`."""
    lines = ['#include "%s/%s"' % (native.package_name(), file) for file in files]
    native.genrule(
        name = name,
        outs = [name + ".cc"],
        cmd = "printf '%%s\\n' '%s' >$@" % "' '".join(lines),
    )
    return [name + ".cc"]
