"""A `py_binary` that starts through a shell script, whatever the rest of the build does."""

load("@rules_python//python:py_binary.bzl", "py_binary")
load("@rules_python//python:py_info.bzl", "PyInfo")
load("@rules_python//python:py_runtime_info.bzl", "PyRuntimeInfo")

visibility("//...")

_BOOTSTRAP = str(Label("@rules_python//python/config_settings:bootstrap_impl"))
_VERSION = str(Label("@rules_python//python/config_settings:python_version"))

# Attributes that both the binary and its wrapper take.
_SHARED = ["compatible_with", "data", "restricted_to", "target_compatible_with", "testonly", "toolchains"]

def _with_script_impl(settings, attr):
    return {_BOOTSTRAP: "script", _VERSION: attr.python_version or settings[_VERSION]}

_with_script = transition(implementation = _with_script_impl, inputs = [_VERSION], outputs = [_BOOTSTRAP, _VERSION])

def _wrapper_impl(ctx):
    binary = ctx.attr.binary
    executable = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = executable, target_file = ctx.executable.binary, is_executable = True)
    runfiles = ctx.runfiles([executable]).merge(binary[DefaultInfo].default_runfiles)
    return [
        DefaultInfo(executable = executable, runfiles = runfiles),
        coverage_common.instrumented_files_info(ctx, dependency_attributes = ["binary"]),
    ] + [binary[provider] for provider in [PyInfo, PyRuntimeInfo, OutputGroupInfo, RunEnvironmentInfo] if provider in binary]

_py_binary_with_script = rule(
    implementation = _wrapper_impl,
    attrs = {
        "binary": attr.label(cfg = "target", executable = True, mandatory = True),
        "data": attr.label_list(doc = "Only for `$(location)` in `args`.", allow_files = True),
        "python_version": attr.string(),
    },
    cfg = _with_script,
    executable = True,
    provides = [PyInfo],
)

def _default_main(name, srcs):
    """The source that `py_binary` would take, had it this name."""
    file = name + ".py"
    listed = [str(src) for src in srcs] if type(srcs) == "list" else []
    matches = [src for src in listed if src.endswith(("/" + file, ":" + file))]
    return matches[0] if len(matches) == 1 and file not in listed else file

def py_binary_with_script(name, python_version = "", args = [], tags = [], visibility = None, **kwargs):
    """A `py_binary` built with `@rules_python//python/config_settings:bootstrap_impl` set to `script`.

    Its dependencies are too, whatever the rest of the build uses, and it provides `PyInfo`. It starts without a Python on the host's `PATH`, as Neuron's compiler launchers need.

    Args:
        name: The program's name.
        python_version: The Python for it and its dependencies, such as `3.11`. By default, the build's.
        args: Arguments for `bazel run`.
        tags: The target's tags.
        visibility: The target's visibility.
        **kwargs: The other attributes of `py_binary`.
    """
    if not kwargs.get("main") and not kwargs.get("main_module"):
        kwargs["main"] = _default_main(name, kwargs.get("srcs"))
    binary = name + "_py_binary"
    py_binary(name = binary, tags = depset(tags + ["manual"]).to_list(), visibility = ["//visibility:private"], **kwargs)
    _py_binary_with_script(
        name = name,
        binary = ":" + binary,
        python_version = python_version,
        args = args,
        tags = tags,
        visibility = visibility,
        **{key: kwargs[key] for key in _SHARED if key in kwargs}
    )
