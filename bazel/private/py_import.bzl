"""Installs wheels in build actions."""

load("@rules_python//python:py_library.bzl", "py_library")
load(":check_action.bzl", "check_action")
load(":py_runtime_library.bzl", "SITE", "py_runtime_library")
load(":python_folders.bzl", "WHEEL_SUFFIX", "libraries_of")
load(":runtime_info.bzl", "RuntimeInfo", "join")
load(":runtime_parts.bzl", "WholeRuntimeInfo")
load(":toolchain.bzl", "TOOLCHAIN_TYPE", "request_action")

visibility("public")

def _install(ctx, kind, fields, inputs, out):
    request = {kind: fields | {"out": out}}
    request_action(ctx, "install_wheel", request, inputs = inputs, outputs = [out], progress_message = "Installing %{label}")

def _installed_path(file):
    """Where a file from rules_python's `pip` or a `py_import`'s folder belongs; None for any other."""
    _, marker, rest = ("/" + file.short_path).rpartition("/site-packages/")
    if marker:
        return rest
    return "" if file.is_directory else None

def _routes(ctx, out, runtime, folder):
    """The wheel's folder and a library folder of the runtime, in runfiles and in the output tree."""
    in_runfiles = join(ctx.label.workspace_name or ctx.workspace_name, ctx.label.package, ctx.label.name)
    return [[own, join(theirs, folder)] for own, theirs in [(in_runfiles, runtime.rlocation_path), (out, runtime.path)]]

def _unpacked_wheel_impl(ctx):
    runtime = ctx.attr.runtime[RuntimeInfo] if ctx.attr.runtime else None
    of_runtime = {file: None for file in ctx.files.runtime}
    if runtime and WholeRuntimeInfo in ctx.attr.runtime:
        of_runtime[ctx.attr.runtime[WholeRuntimeInfo].by_name] = None
    wheels = {ctx.file.wheel: None}
    copies = {}
    for dep in ctx.attr.wheel_deps:
        files = depset(transitive = [dep[DefaultInfo].files, dep[DefaultInfo].default_runfiles.files]).to_list()
        installed = {file: _installed_path(file) for file in files if _installed_path(file) != None and file not in of_runtime}
        packed = {file: None for file in files if file.extension == "whl" and file not in installed}
        if files and not installed and not packed:
            fail("{} in wheel_deps holds no wheel and nothing under site-packages/. ".format(dep.label) +
                 "Put a zip in zip_deps, and a library in deps.")
        wheels |= packed
        copies |= installed

    out = ctx.actions.declare_directory(ctx.label.name)
    fields = {"copies": copies.items(), "wheels": wheels.keys(), "zips": ctx.files.zip_deps}
    inputs = wheels.keys() + ctx.files.zip_deps + copies.keys()
    reports = []
    if runtime:
        fields["runtime"] = {"libraries": libraries_of(runtime), "lock": runtime.lock, "routes": _routes(ctx, out, runtime, "lib")}
        inputs.append(runtime.lock)
        if "extra" in runtime.files:
            fields["runtime"]["nested"] = [join(runtime.files["extra"].path, "lib"), _routes(ctx, out, runtime, "extra/lib")]
            inputs.append(runtime.files["extra"])
        reports.append(check_action(ctx, runtime, wheels = out))
    _install(ctx, "together", fields, inputs, out)
    runfiles = ctx.runfiles([out] + ctx.files.runtime).merge_all([dep[DefaultInfo].data_runfiles for dep in ctx.attr.wheel_deps])
    return [DefaultInfo(files = depset([out]), runfiles = runfiles), OutputGroupInfo(_validation = depset(reports))]

_unpacked_wheel = rule(
    implementation = _unpacked_wheel_impl,
    attrs = {
        "runtime": attr.label(providers = [RuntimeInfo]),
        "wheel": attr.label(allow_single_file = True, mandatory = True),
        "wheel_deps": attr.label_list(allow_files = True),
        "zip_deps": attr.label_list(allow_files = True),
    },
    toolchains = [TOOLCHAIN_TYPE],
)

def _wheel_file_impl(ctx):
    out = ctx.actions.declare_file("{}/{}".format(ctx.label.name, ctx.attr.path.rpartition("/")[2]))
    _install(ctx, "file", {"wheel": ctx.file.wheel, "path": ctx.attr.path}, [ctx.file.wheel], out)
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out]))]

wheel_file = rule(
    doc = "One file of a wheel, checked against the wheel's RECORD. For hubs.",
    implementation = _wheel_file_impl,
    attrs = {
        "path": attr.string(doc = "Where the file is once the wheel is installed.", mandatory = True),
        "wheel": attr.label(allow_single_file = True, mandatory = True),
    },
    toolchains = [TOOLCHAIN_TYPE],
)

def py_import(name, wheel, deps = [], wheel_deps = [], zip_deps = [], testonly = False, visibility = ["//visibility:public"], runtime = None, **kwargs):
    """Installs a wheel into the folder `<name>_unpacked_wheel`, and offers that as a `py_library`.

    The attributes mean what they do in XLA's macro of this name. Where files with one path differ, the first is kept, with a warning.

    Args:
        name: The library's name.
        wheel: The wheel. Its file may have any name.
        deps: Python libraries that it needs. The wheel's metadata is not read for them.
        wheel_deps: More to install into the same folder, so that a search path such as `$ORIGIN/../other/lib` finds it:
            wheels, other `py_import` targets, or packages from rules_python's `pip`.
        zip_deps: Zip files to unpack into the same folder.
        testonly: Whether only tests may depend on it.
        visibility: The library's visibility.
        runtime: A hub's `:runtime`, or a `runtime_bundle`, for the wheel's native files to load from.
            The program then uses it as with a hub's `:python`.
            A `py_import` that has one can be in `wheel_deps` only of another with the same.
        **kwargs: Attributes that every rule has, such as `tags`.
    """
    folder, site = name + WHEEL_SUFFIX, SITE
    if runtime:
        site = folder + ".runtime"
        py_runtime_library(name = site, runtime = runtime, testonly = testonly, **kwargs)
    _unpacked_wheel(name = folder, wheel = wheel, wheel_deps = wheel_deps, zip_deps = zip_deps, runtime = runtime, testonly = testonly, **kwargs)
    py_library(
        name = name,
        data = [":" + folder],
        imports = [folder],
        deps = [site] + (list(deps) if type(deps) == "tuple" else deps or []),
        testonly = testonly,
        visibility = visibility,
        **kwargs
    )
