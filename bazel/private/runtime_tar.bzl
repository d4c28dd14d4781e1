"""The `runtime_tar` rule."""

load(":runtime_info.bzl", "RuntimeInfo")
load(":toolchain.bzl", "TOOLCHAIN_TYPE", "request_action")

visibility("//...")

# Docker refuses an image of more than about 125 layers, and the base image needs some.
_MAX_LAYERS = 100

def _prefix(ctx):
    parts = [part for part in ctx.attr.prefix.split("/") if part not in ["", "."]]
    if ".." in parts:
        fail('prefix {} holds "..". Give the folder\'s whole path, such as "/opt/app".'.format(repr(ctx.attr.prefix)))
    return "/".join(parts)

def _write(ctx, files, tars):
    request = {"files": files, "layers": tars, "prefix": _prefix(ctx)}
    request_action(ctx, "tar", request, inputs = files.values(), outputs = tars, progress_message = "Writing %{output}")

def _runtime_tar_impl(ctx):
    runtime, count = ctx.attr.bundle[RuntimeInfo], ctx.attr.layers
    if count < 1 or count > _MAX_LAYERS:
        fail("layers is {}. Give a number from 1 to {}.".format(count, _MAX_LAYERS))

    # The numbers have one width, so that the names sort as the layers do.
    width = len(str(count - 1))
    suffixes = ["." + ("0" * width + str(index))[-width:] for index in range(count)] if count > 1 else [""]
    tars = [ctx.actions.declare_file(ctx.label.name + suffix + ".tar") for suffix in suffixes]

    if count > 1 and runtime.user_paths:
        # The user's files have an action of their own, so that an edit reruns no other.
        users = {path: runtime.files[path] for path in runtime.user_paths}
        _write(ctx, {path: file for path, file in runtime.files.items() if path not in users}, tars[:-1])
        _write(ctx, users, tars[-1:])
    else:
        _write(ctx, runtime.files, tars)
    return [DefaultInfo(files = depset(tars))]

runtime_tar = rule(
    doc = "Writes a runtime as plain, reproducible tars, lowest layer first: `<name>.tar`, or `<name>.0.tar` and on.",
    implementation = _runtime_tar_impl,
    attrs = {
        "bundle": attr.label(doc = "A hub's `:runtime`, or a `runtime_bundle`.", providers = [RuntimeInfo], mandatory = True),
        "layers": attr.int(doc = "How many tars to write, from 1 to 100.", default = 1),
        "prefix": attr.string(doc = "The folder that holds the files, such as `/opt/app`.", mandatory = True),
    },
    toolchains = [TOOLCHAIN_TYPE],
)
