"""A hub's runtime, a bundle that extends it, and their check."""

load(":check_action.bzl", "check_action")
load(":launchers.bzl", "script", "shell_quote")
load(":optional_files.bzl", "OptionalFilesInfo", "with_optional")
load(":patchelf.bzl", "origin_entry", "patch")
load(":runtime_info.bzl", "RuntimeInfo", "join", "runtime_dir", "runtime_info", "runtime_variables")
load(":runtime_parts.bzl", "HUB_FOLDER", "PartsInfo", "gather_parts")
load(":toolchain.bzl", "TOOLCHAIN_TYPE", "request_action")

visibility("public")

_NESTED = "extra"

def _runtime_providers(ctx, runtime, parts, check, is_part = False):
    files = parts.files.values()
    reports = [check_action(ctx, runtime, is_part)] if check else []
    return [
        DefaultInfo(files = depset(files), runfiles = ctx.runfiles(files)),
        OutputGroupInfo(_validation = depset(reports)),
        runtime_variables(runtime),
        runtime,
        parts,
    ]

def _only_optional_files(target):
    """What a runtime gives under `with_optional`, where nothing of it is built."""
    return [target[OptionalFilesInfo], RuntimeInfo()]

def _hub_runtime_impl(ctx):
    if ctx.attr.optional and OptionalFilesInfo in ctx.attr.optional:
        return _only_optional_files(ctx.attr.optional)
    edits, files, keys = {}, {}, []
    for part in gather_parts(ctx.attr.deps).to_list():
        edits.update(part.edits)
        keys.extend(part.keys)
        for path, file in part.files.items():
            if files.setdefault(path, file) != file:
                fail("Two packages disagree on {} in the runtime: {} and {}. ".format(path, files[path].owner, file.owner) +
                     "Put one of them in the manifest's `exclude`.")
    parts = PartsInfo(edits = edits, files = files, keys = keys)
    runtime = runtime_info(ctx, HUB_FOLDER, arch = ctx.attr.arch, files = files, hub = ctx.attr.hub, lock = ctx.file.lock, user_paths = [])
    return _runtime_providers(ctx, runtime, parts, files and not ctx.attr.skip_check, ctx.attr.is_partial)

hub_runtime = rule(
    implementation = _hub_runtime_impl,
    attrs = {
        "also_fetch": attr.label_list(doc = "Targets of packages to fetch first, even if they add no file."),
        "arch": attr.string(mandatory = True),
        "deps": attr.label_list(),
        "hub": attr.string(doc = "The name that users know the hub by.", mandatory = True),
        "is_partial": attr.bool(doc = "Whether it holds only one library's or program's share of the runtime."),
        "lock": attr.label(allow_single_file = True, mandatory = True),
        "optional": attr.label(doc = "The hub's `optional_files`."),
        "skip_check": attr.bool(),
    },
    toolchains = [TOOLCHAIN_TYPE],
)

def _users_files(ctx):
    placed = [("lib", ctx.files.srcs), ("bin", ctx.files.binaries)]
    placed += [(folder.strip("/"), target.files.to_list()) for target, folder in ctx.attr.data.items()]
    files = {}
    for folder, group in placed:
        for file in group:
            path = join(folder, file.basename)
            if files.setdefault(path, file) != file:
                fail("{} and {} would both be {}. Rename one.".format(files[path].short_path, file.short_path, path))
    return files

def _nested_bundle(ctx, base, present, optional):
    out = ctx.actions.declare_directory(join(ctx.label.name, _NESTED))
    srcs = ctx.files.srcs + ctx.files.binaries
    request_action(
        ctx,
        "extend",
        {"arch": base.arch, "lock": base.lock, "optional": optional, "out": out, "present": present, "srcs": srcs},
        inputs = srcs + [base.lock] + [file for files in optional.values() for file in files.values()],
        outputs = [out],
        progress_message = "Completing %{label} from the lock",
    )
    return out

def _runtime_bundle_impl(ctx):
    if OptionalFilesInfo in ctx.attr.runtime:
        return _only_optional_files(ctx.attr.runtime)
    base, base_parts = ctx.attr.runtime[RuntimeInfo], ctx.attr.runtime[PartsInfo]
    users = _users_files(ctx)
    keys = base_parts.keys + users.keys()
    files = {}
    folders = []
    optional = ctx.attr.optional[0][OptionalFilesInfo].packages if ctx.attr.optional else {}
    if optional and (ctx.files.srcs or ctx.files.binaries):
        files[_NESTED] = _nested_bundle(ctx, base, keys, optional)
        folders.append(_NESTED + "/lib")

    edited = {file: None for file in ctx.files.srcs + ctx.files.binaries}
    for path, file in (base_parts.files | users).items():
        out = (ctx.actions.declare_directory if file.is_directory else ctx.actions.declare_file)(join(ctx.label.name, path))
        if file in edited:
            # A file that replaces one of the hub's needs that one's edits. It may have had some of them already.
            edits = base_parts.edits.get(path, {"set_rpath": origin_entry(path, "lib")})
            further = [origin_entry(path, folder) for folder in folders]
            patch(ctx, file, out, if_present = True, **(edits | {"set_rpath": ":".join([edits["set_rpath"]] + further)}))
        else:
            ctx.actions.symlink(output = out, target_file = file)
        files[path] = out
    parts = PartsInfo(edits = base_parts.edits, files = files, keys = keys)
    user_paths = base.user_paths + users.keys()
    bundle = runtime_info(ctx, ctx.label.name, arch = base.arch, files = files, hub = base.hub, lock = base.lock, user_paths = user_paths)
    return _runtime_providers(ctx, bundle, parts, ctx.attr.check)

_runtime_bundle = rule(
    implementation = _runtime_bundle_impl,
    attrs = {
        "binaries": attr.label_list(allow_files = True),
        "check": attr.bool(),
        "data": attr.label_keyed_string_dict(allow_files = True),
        "runtime": attr.label(providers = [RuntimeInfo], mandatory = True),
        "optional": attr.label(doc = "The runtime again.", cfg = with_optional),
        "srcs": attr.label_list(allow_files = True),
    },
    toolchains = [TOOLCHAIN_TYPE],
)

def runtime_bundle(name, runtime, srcs = [], binaries = [], data = {}, complete = True, check = True, **kwargs):
    """A hub's runtime with your own files in it, in the folder `<name>`.

    Args:
        name: The target's name, and the folder's.
        runtime: A hub's `:runtime`.
        srcs: Libraries for `lib/`. Each gets the bundle's search path. One that replaces a library of the
            runtime also gets that library's edits.
        binaries: Programs for `bin/`. Each gets the bundle's search path.
        data: Other files, each with the folder that it goes in: `{":ids": "share/libdrm"}`.
        complete: Whether to add from the lock, under `extra/`, what your files need and the runtime lacks.
        check: Whether a finding fails every build that uses the bundle.
        **kwargs: Attributes that all rules have.
    """
    _runtime_bundle(
        name = name,
        runtime = runtime,
        srcs = srcs,
        binaries = binaries,
        data = data,
        optional = runtime if complete else None,
        check = check,
        **kwargs
    )
    runtime_dir(name = name + ".dir", runtime = ":" + name, **kwargs)

def _runtime_bundle_test_impl(ctx):
    bundle, tool = ctx.attr.bundle[RuntimeInfo], ctx.toolchains[TOOLCHAIN_TYPE].tool

    # In runfiles a nested bundle may be a link, and the loader then finds the rest beside its target.
    folder = join(bundle.short_path, _NESTED + "/.." if _NESTED in ctx.attr.bundle[PartsInfo].files else "")

    # Under `bazel run` the tool moves to the caller's folder, so these paths are absolute.
    folder, lock = ['"$PWD"/' + shell_quote(path) for path in [folder, bundle.lock.short_path]]
    words = [folder, "--lock", lock, "--cpu", bundle.arch, "--hub", bundle.hub]
    runfiles = ctx.runfiles([tool, bundle.lock] + ctx.files.bundle)
    return [DefaultInfo(executable = script(ctx, tool, ["check"] + words), runfiles = runfiles)]

runtime_bundle_test = rule(
    doc = "Runs `accel-repo check` on a bundle. Further flags go in `args`, or after `--` under `bazel run`.",
    implementation = _runtime_bundle_test_impl,
    attrs = {"bundle": attr.label(doc = "A hub's `:runtime`, or a `runtime_bundle`.", providers = [RuntimeInfo], mandatory = True)},
    test = True,
    toolchains = [TOOLCHAIN_TYPE],
)
