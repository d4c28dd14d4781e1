"""The `runtime_tar` rule."""

load(":runtime_info.bzl", "RuntimeInfo")
load(":tar_contents.bzl", "binary_contents", "bundle_contents", "find_bundles")
load(":toolchain.bzl", "TOOLCHAIN_TYPE", "request_action")

visibility("//...")

# Docker refuses an image of more than about 125 layers, and the base image needs some.
_MAX_LAYERS = 100
_EXTENSIONS = {"": ".tar", "gzip": ".tar.gz", "zstd": ".tar.zst"}

def _names(name, count, compression):
    # The numbers have one width, so that the names sort as the layers do.
    width = len(str(count - 1))
    suffixes = ["." + ("0" * width + str(index))[-width:] for index in range(count)] if count > 1 else [""]
    return [name + suffix + _EXTENSIONS[compression] for suffix in suffixes]

def _prefix(ctx):
    parts = [part for part in ctx.attr.prefix.split("/") if part not in ["", "."]]
    if ".." in parts:
        fail('prefix {} holds "..". Give the folder\'s whole path, such as "/opt/app".'.format(repr(ctx.attr.prefix)))
    return "/".join(parts)

def _groups(contents, count):
    """The most groups of files that can have a layer each, lowest first."""
    runtime, rest = contents.shared | contents.for_gpu, contents.dependencies | contents.own
    for groups in [
        [contents.shared, contents.for_gpu, contents.dependencies, contents.own],
        [runtime, contents.dependencies, contents.own],
        [runtime, rest],
    ]:
        groups = [group for group in groups if group]
        if groups and len(groups) <= count:
            return groups
    return [runtime | rest]

def _write(ctx, files, tars):
    request = {"compression": ctx.attr.compression or None, "files": files, "layers": tars, "prefix": _prefix(ctx)}
    if ctx.attr.binary:
        request["program"] = ctx.executable.binary.basename
    if hasattr(tars[0], "is_symlink"):
        request["links"] = [path for path, file in files.items() if file.is_symlink]
    elif ctx.attr.binary:
        request["possible_links"] = [path for path, file in files.items() if not file.is_source]
    request_action(ctx, "tar", request, inputs = files.values(), outputs = tars, progress_message = "Writing %{output}")

def _runtime_tar_impl(ctx):
    count = ctx.attr.layers
    if count < 1 or count > _MAX_LAYERS:
        fail("layers is {}. Give a number from 1 to {}.".format(count, _MAX_LAYERS))
    if bool(ctx.attr.bundle) == bool(ctx.attr.binary):
        fail("Give either `bundle` or `binary`. To ship both, put the bundle in the binary's `data`.")
    tars = ctx.outputs.outs or [ctx.actions.declare_file(name) for name in _names(ctx.label.name, count, ctx.attr.compression)]

    # Each group has an action of its own, so that an edit reruns no other. The lowest gets the spare layers.
    groups = _groups(bundle_contents(ctx.attr.bundle) if ctx.attr.bundle else binary_contents(ctx, ctx.attr.binary), count)
    lowest = count - len(groups) + 1
    _write(ctx, groups[0], tars[:lowest])
    for group, tar in zip(groups[1:], tars[lowest:]):
        _write(ctx, group, [tar])
    return [DefaultInfo(files = depset(tars))]

_runtime_tar = rule(
    implementation = _runtime_tar_impl,
    attrs = {
        "binary": attr.label(aspects = [find_bundles], cfg = "target", executable = True),
        "bundle": attr.label(providers = [RuntimeInfo]),
        "compression": attr.string(values = _EXTENSIONS.keys()),
        "layers": attr.int(),
        "outs": attr.output_list(),
        "prefix": attr.string(mandatory = True),
    },
    toolchains = [TOOLCHAIN_TYPE],
)

def runtime_tar(name, prefix, bundle = None, binary = None, layers = 1, compression = "", **kwargs):
    """Writes a runtime, or a program with its runfiles, as reproducible tars, lowest layer first.

    They are `<name>.tar`, or `<name>.0.tar` and on. Each name is a label too, unless `layers` or `compression` is a `select`.

    Args:
        name: The target's name.
        prefix: The folder that holds the files, such as `/opt/app`.
        bundle: A hub's `:runtime`, or a `runtime_bundle`.
        binary: Any executable target, in place of `bundle`. It goes in `prefix` under its file's name, beside its runfiles.
        layers: How many tars to write, from 1 to 100.
        compression: `"gzip"` or `"zstd"`, which add `.gz` or `.zst` to the names.
        **kwargs: Attributes that all rules have.
    """
    layers, compression = 1 if layers == None else layers, compression or ""
    is_known = type(layers) == "int" and layers <= _MAX_LAYERS and compression in _EXTENSIONS.keys()
    _runtime_tar(
        name = name,
        prefix = prefix,
        bundle = bundle,
        binary = binary,
        layers = layers,
        compression = compression,
        outs = _names(name, layers, compression) if is_known else [],
        **kwargs
    )
