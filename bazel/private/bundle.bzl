"""A hub's runtime, a bundle that extends it, and their check."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load(":bundle_gfx.bzl", "check_gfx", "data_for_gfx", "for_gfx", "narrow_lock")
load(":check_action.bzl", "check_action")
load(":launchers.bzl", "script", "shell_quote")
load(":optional_files.bzl", "OptionalFilesInfo", "with_optional")
load(":patchelf.bzl", "origin_entry", "patch")
load(":python_folders.bzl", "by_name_folder")
load(":runtime_info.bzl", "RuntimeInfo", "join", "runtime_dir", "runtime_info", "runtime_variables")
load(":runtime_parts.bzl", "HUB_FOLDER", "PartsInfo", "WholeRuntimeInfo", "gather_parts")
load(":toolchain.bzl", "TOOLCHAIN_TYPE", "request_action")

visibility("public")

# bazel/site/rules_accel_site/runtime.py mirrors this.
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
    edits, files, keys, only_for = {}, {}, [], {}
    for part in gather_parts(ctx.attr.deps).to_list():
        edits.update(part.edits)
        keys.extend(part.keys)
        only_for.update(part.only_for)
        for path, file in part.files.items():
            if files.setdefault(path, file) != file:
                fail("Two packages disagree on {} in the runtime: {} and {}. ".format(path, files[path].owner, file.owner) +
                     "Put one of them in the manifest's `exclude`.")
    parts = PartsInfo(edits = edits, files = files, keys = keys, only_for = only_for)
    runtime = runtime_info(ctx, HUB_FOLDER, arch = ctx.attr.arch, files = files, hub = ctx.attr.hub, lock = ctx.file.lock, user_paths = [])
    check = files and not ctx.attr.skip_check and not ctx.attr._for_bundle[BuildSettingInfo].value
    providers = _runtime_providers(ctx, runtime, parts, check, ctx.attr.is_partial)
    if ctx.label.name == HUB_FOLDER:
        providers.append(WholeRuntimeInfo(
            by_name = by_name_folder(ctx, runtime),
            gfx = ctx.attr.gfx,
            is_narrowed = False,
            narrowed = [],
            prunes = not ctx.attr.skip_pruning,
        ))
    return providers

hub_runtime = rule(
    implementation = _hub_runtime_impl,
    attrs = {
        "also_fetch": attr.label_list(doc = "Targets of packages to fetch first, even if they add no file."),
        "arch": attr.string(mandatory = True),
        "deps": attr.label_list(),
        "gfx": attr.string_list(doc = "The manifest's GPUs."),
        "hub": attr.string(doc = "The name that users know the hub by.", mandatory = True),
        "is_partial": attr.bool(doc = "Whether it holds only one library's or program's share of the runtime."),
        "lock": attr.label(allow_single_file = True, mandatory = True),
        "optional": attr.label(doc = "The hub's `optional_files`."),
        "skip_check": attr.bool(),
        "skip_pruning": attr.bool(),
        "_for_bundle": attr.label(default = ":for_bundle"),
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

def _nested_bundle(ctx, base, lock, present, optional):
    out = ctx.actions.declare_directory(join(ctx.label.name, _NESTED))
    srcs = ctx.files.srcs + ctx.files.binaries
    request_action(
        ctx,
        "extend",
        {"arch": base.arch, "lock": lock, "optional": optional, "out": out, "present": present, "srcs": srcs},
        inputs = srcs + [lock] + [file for files in optional.values() for file in files.values()],
        outputs = [out],
        progress_message = "Completing %{label} from the lock",
    )
    return out

def _may_be_native(file):
    """Whether to have the tool look into a data file. Any other is only linked, however large it is."""
    return file.is_directory or not file.extension or ".so." in file.basename + "."

def _place_users_file(ctx, path, file, out, hubs_edits, folders, gfx):
    """Writes one of `srcs`, `binaries` or `data`, with a search path to the bundle's library `folders`."""
    if file in ctx.files.srcs or file in ctx.files.binaries:
        # A file that replaces one of the hub's needs that one's edits. It may have had some of them already.
        edits = hubs_edits.get(path, {"set_rpath": origin_entry(path, folders[0])})
        edits = edits | {"set_rpath": ":".join([edits["set_rpath"]] + [origin_entry(path, folder) for folder in folders[1:]])}
        patch(ctx, file, out, if_present = True, if_linked = file in ctx.files.binaries, **(edits | ({"gfx": gfx} if gfx else {})))
    elif _may_be_native(file):
        request = {"file": file, "folders": folders, "gfx": gfx, "out": out, "path": path}
        request_action(ctx, "place_data", request, inputs = [file], outputs = [out], progress_message = "Writing %{output}")
    else:
        ctx.actions.symlink(output = out, target_file = file)

def _runtime_bundle_impl(ctx):
    if OptionalFilesInfo in ctx.attr.runtime:
        return _only_optional_files(ctx.attr.runtime)
    base, base_parts, whole = [ctx.attr.runtime[provider] for provider in [RuntimeInfo, PartsInfo, WholeRuntimeInfo]]
    check_gfx(ctx, base, whole.gfx)
    narrows = ctx.attr.gfx and any([gpu not in ctx.attr.gfx for gpu in whole.gfx])
    lock = narrow_lock(ctx, base.lock) if narrows else base.lock
    users = _users_files(ctx)
    keys = base_parts.keys + users.keys()
    sources, files = base_parts.files | users, {}
    library_folders = ["lib"]
    optional = ctx.attr.optional[0][OptionalFilesInfo].packages if ctx.attr.optional else {}
    if optional and (ctx.files.srcs or ctx.files.binaries):
        files[_NESTED] = _nested_bundle(ctx, base, lock, keys, optional)
        library_folders.append(_NESTED + "/lib")

    narrowed = list(whole.narrowed)
    if narrows:
        narrowed += files.keys() + base_parts.only_for.keys()
        for path, gpus in base_parts.only_for.items():
            if path not in users and not any([gpu in gpus for gpu in ctx.attr.gfx]):
                sources.pop(path, None)

    prune_to = ctx.attr.gfx if whole.prunes else []
    for path, file in sources.items():
        files[path] = (ctx.actions.declare_directory if file.is_directory else ctx.actions.declare_file)(join(ctx.label.name, path))
        if path in users:
            _place_users_file(ctx, path, file, files[path], base_parts.edits, library_folders, prune_to)
        elif narrows and base_parts.edits.get(path, {}).get("gfx"):
            patch(ctx, file, files[path], gfx = prune_to, if_present = True)
            narrowed.append(path)
        else:
            ctx.actions.symlink(output = files[path], target_file = file)
    parts = PartsInfo(edits = base_parts.edits, files = files, keys = keys, only_for = base_parts.only_for)
    user_paths = [path for path in base.user_paths + users.keys() if path in files]
    bundle = runtime_info(ctx, ctx.label.name, arch = base.arch, files = files, hub = base.hub, lock = lock, user_paths = user_paths)
    return _runtime_providers(ctx, bundle, parts, ctx.attr.check) + [WholeRuntimeInfo(
        by_name = by_name_folder(ctx, bundle, _NESTED),
        gfx = ctx.attr.gfx or whole.gfx,
        is_narrowed = bool(narrows) or whole.is_narrowed,
        narrowed = [path for path in narrowed if path in files],
        prunes = whole.prunes,
    )]

_runtime_bundle = rule(
    implementation = _runtime_bundle_impl,
    attrs = {
        "binaries": attr.label_list(allow_files = True, cfg = for_gfx),
        "check": attr.bool(),
        "data": attr.label_keyed_string_dict(allow_files = True),
        "gfx": attr.string_list(),
        "runtime": attr.label(providers = [RuntimeInfo], mandatory = True),
        "optional": attr.label(doc = "The runtime again.", cfg = with_optional),
        "srcs": attr.label_list(allow_files = True, cfg = for_gfx),
    },
    toolchains = [TOOLCHAIN_TYPE],
)

def runtime_bundle(name, runtime, srcs = [], binaries = [], data = {}, complete = True, check = True, gfx = [], **kwargs):
    """A hub's runtime with your own files in it, in the folder `<name>`.

    Args:
        name: The target's name, and the folder's.
        runtime: A hub's `:runtime`.
        srcs: Libraries for `lib/`. Each gets the bundle's search path. One that replaces a library of the
            runtime also gets that library's edits.
        binaries: Programs for `bin/`. Each gets the bundle's search path, unless it is static or a script.
        data: Other files, each with the folder that it goes in: `{":ids": "share/libdrm"}`. A library or
            program among them that needs more than the host's libraries gets a search path.
        complete: Whether to add from the lock, under `extra/`, what your files need and the runtime lacks.
        check: Whether a finding fails every build that uses the bundle.
        gfx: Some of the manifest's GPUs. Your kernels are compiled, and the runtime is pruned, for those alone.
        **kwargs: Attributes that all rules have.
    """
    _runtime_bundle(
        name = name,
        runtime = runtime,
        srcs = srcs,
        binaries = binaries,
        data = data_for_gfx(name, data, gfx, **kwargs) if gfx and data else data,
        optional = runtime if complete else None,
        check = check,
        gfx = gfx,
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
