"""The `py_library` that connects a program to a runtime: a hub's `:python`, and a part of `py_import`."""

load("@rules_python//python:py_library.bzl", "py_library")
load(":launchers.bzl", "rlocation_path")
load(":python_folders.bzl", "POINTER_SUFFIX")
load(":runtime_info.bzl", "RuntimeInfo")
load(":runtime_parts.bzl", "WholeRuntimeInfo")

visibility("public")

SITE = Label("//bazel/site")

def _pointer_impl(ctx):
    # A `select` may give no runtime, and a rule of the user's own has no folder to be found by name in.
    if not ctx.attr.runtime or WholeRuntimeInfo not in ctx.attr.runtime:
        return []
    out = ctx.actions.declare_file(ctx.label.name + "/runtime")
    ctx.actions.write(out, "../" * rlocation_path(ctx, out).count("/") + ctx.attr.runtime[RuntimeInfo].rlocation_path)
    files = [out, ctx.attr.runtime[WholeRuntimeInfo].by_name] + ctx.files.runtime
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles(files))]

_pointer = rule(
    doc = "A folder for `sys.path`, whose one file has the way from there to the runtime.",
    implementation = _pointer_impl,
    attrs = {"runtime": attr.label(providers = [RuntimeInfo])},
)

def py_runtime_library(name, runtime, **kwargs):
    """A library with no modules, which makes a program that depends on it use a runtime.

    Args:
        name: The library's name.
        runtime: A hub's `:runtime`, or a `runtime_bundle`.
        **kwargs: Attributes that all rules have.
    """
    folder = name + POINTER_SUFFIX
    _pointer(name = folder, runtime = runtime, **kwargs)
    py_library(name = name, data = [":" + folder, Label("//bazel/site:warning")], imports = [folder], deps = [SITE], **kwargs)
