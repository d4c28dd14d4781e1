"""Warns where a HIP library and its dependencies are for different GPUs or hubs. src/hip/mixture.rs decides."""

load(":hip_toolchain_info.bzl", "HIP_TOOLCHAIN_TYPE")
load(":runtime_parts.bzl", "HUB_FOLDER")
load(":toolchain.bzl", "request_action")

visibility("//...")

KernelsInfo = provider(
    doc = "The HIP libraries that a target links.",
    fields = {"libraries": "A depset of text: each library's GPU targets with commas between them, a space, and its label."},
)

def _linked_kernels(attrs):
    lists = [getattr(attrs, name, None) for name in ["deps", "implementation_deps"]]
    return [dep[KernelsInfo].libraries for deps in lists if type(deps) == "list" for dep in deps if KernelsInfo in dep]

def _kernels_aspect_impl(target, ctx):
    return [] if KernelsInfo in target else [KernelsInfo(libraries = depset(transitive = _linked_kernels(ctx.rule.attr)))]

kernels_aspect = aspect(implementation = _kernels_aspect_impl, attr_aspects = ["deps", "implementation_deps"])

def kernels_info(ctx, gfx):
    """The `KernelsInfo` of a library that is compiled for `gfx`, which is empty if it compiles nothing."""
    own = ["{} {}".format(",".join(gfx), ctx.label)] if gfx else []
    return KernelsInfo(libraries = depset(own, transitive = _linked_kernels(ctx.attr)))

def _repository(file):
    return "@" + file.owner.workspace_name.replace("~", "+").rpartition("+")[2]

def _hub_of_runtime(file):
    is_runtime = file.basename.startswith("libamdhip64.so") and file.dirname.endswith(HUB_FOLDER + "/lib")
    return "runtime " + _repository(file) if is_runtime else None

def _package_of_headers(file):
    return "headers " + _repository(file) if file.path.endswith("/hip/hip_version.h") else None

def check_mixture(ctx, gfx, headers, runfiles):
    """Registers the check.

    Args:
        ctx: The context of a `hip_library`.
        gfx: Its GPU targets.
        headers: A depset of all the headers that it may include.
        runfiles: A depset of the runfiles of what it links.

    Returns:
        The report, for the output group `_validation`.
    """
    found = ctx.actions.declare_file("_hip/{}/linked.txt".format(ctx.label.name))
    lines = ctx.actions.args().set_param_file_format("multiline")
    lines.add_all(depset(transitive = _linked_kernels(ctx.attr)), format_each = "kernels %s")
    lines.add_all(runfiles, map_each = _hub_of_runtime, expand_directories = False, uniquify = True)
    lines.add_all(headers, map_each = _package_of_headers, expand_directories = False, uniquify = True)
    ctx.actions.write(found, lines)
    out = ctx.actions.declare_file("_hip/{}/mixture.txt".format(ctx.label.name))
    pruned = getattr(ctx.toolchains[HIP_TOOLCHAIN_TYPE], "pruned", None)
    request = {"gfx": gfx, "label": ctx.label, "linked": found, "out": out, "pruned": pruned}
    request_action(ctx, "hip_mixture", request, inputs = [found], outputs = [out], progress_message = "Comparing %{label} with its dependencies")
    return out
