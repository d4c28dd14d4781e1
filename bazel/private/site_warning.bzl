"""Warns of the one supported setup in which Python does not run //bazel/site at its start."""

load("@rules_python//python:py_info.bzl", "PyInfo")

visibility("//...")

_WARNING = (
    "WARNING: on Bazel 7, rules_python 1.7 and later connect a program to its runtime only with " +
    "--@rules_python//python/config_settings:bootstrap_impl=script. Without that flag, make " +
    "`import rules_accel_site` the program's first import, or it may load the host's libraries."
)

def _site_warning_impl(ctx):
    # Bazel 8 added the first field. rules_python 1.5 added the second, and no provider shows a later version.
    if not hasattr(ctx.file.source, "is_symlink") and hasattr(ctx.attr.site[PyInfo], "venv_symlinks"):
        print(_WARNING)  # buildifier: disable=print
    return []

site_warning = rule(
    implementation = _site_warning_impl,
    attrs = {"site": attr.label(providers = [PyInfo]), "source": attr.label(doc = "Any file.", allow_single_file = True)},
)
