"""The folders by which a Python program finds its wheels and its runtime. //bazel/site reads them when it starts."""

load(":runtime_info.bzl", "join")
load(":toolchain.bzl", "request_action")

visibility("private")

# These three mirror bazel/site/rules_accel_site.
WHEEL_SUFFIX = "_unpacked_wheel"
POINTER_SUFFIX = "_accel_runtime"
_BY_NAME_SUFFIX = ".by_name"

def by_name_folder(ctx, runtime, nested = None):
    """Registers the action that writes a folder for `LD_LIBRARY_PATH`. src/bazel/by_name.rs says what it holds.

    Args:
        ctx: The context of the runtime's own rule, beside whose folder this one goes.
        runtime: Its `RuntimeInfo`.
        nested: The path in the runtime of a further runtime, which a bundle has added from the lock.

    Returns:
        The folder.
    """
    out = ctx.actions.declare_directory(ctx.label.name + _BY_NAME_SUFFIX)
    further = runtime.files.get(nested)
    request = {
        "arch": runtime.arch,
        "libraries": libraries_of(runtime),
        "lock": runtime.lock,
        "nested": further and [join(nested, "lib"), join(further.path, "lib")],
        "out": out,
        "runtime": runtime.path.rpartition("/")[2],
        "users": runtime.user_paths,
    }
    inputs = [runtime.lock] + ([further] if further else [])
    request_action(ctx, "by_name", request, inputs = inputs, outputs = [out], progress_message = "Writing %{output}")
    return out

def libraries_of(runtime):
    """The paths of the files that are directly in the `lib` folder of a `RuntimeInfo`."""
    return [path for path in runtime.files if path.rpartition("/")[0] == "lib"]
