"""The rules that put one library, or one set of files, in a hub's `runtime/` folder."""

load(":patchelf.bzl", "EDIT_ATTRS", "edits_of", "origin_entry", "patch")
load(":toolchain.bzl", "TOOLCHAIN_TYPE", "request_action")

visibility("public")

HUB_FOLDER = "runtime"

PartsInfo = provider(
    doc = "Entries of a runtime.",
    fields = {
        "edits": "The edits of each library, as `patch` takes them, by its path in the runtime.",
        "files": "Each file by its path in the runtime.",
        "keys": "The entries' keys in the tool's plan.",
        "only_for": "The GPUs of each file whose name says that it is not for all, by its path in the runtime.",
    },
)

WholeRuntimeInfo = provider(
    doc = "What only the rules of this module need of a hub's `:runtime` or of a bundle.",
    fields = {
        "by_name": "The folder that `by_name_folder` gave.",
        "gfx": "The GPUs that it is for; empty for all.",
        "is_narrowed": "Whether those are only some of the manifest's.",
        "narrowed": "The paths of the files that depend on a bundle's `gfx`.",
        "prunes": "Whether the manifest allows removing the code that a file embeds for other GPUs.",
    },
)

_GroupInfo = provider(
    doc = "Parts with all that they need.",
    fields = {"parts": "A depset of `PartsInfo`."},
)

def gather_parts(deps):
    """The parts of groups, single parts and whole runtimes, as the depset that `_GroupInfo` holds."""
    return depset(
        [dep[PartsInfo] for dep in deps if _GroupInfo not in dep],
        transitive = [dep[_GroupInfo].parts for dep in deps if _GroupInfo in dep],
    )

def _runtime_group_impl(ctx):
    return [_GroupInfo(parts = gather_parts(ctx.attr.deps))]

runtime_group = rule(implementation = _runtime_group_impl, attrs = {"deps": attr.label_list()})

def path_in_repository(file):
    """A file's path below the root of its repository."""
    return file.short_path.split("/", 2)[2] if file.short_path.startswith("../") else file.short_path

def is_hubs_part(file):
    """Whether a file is one that these rules put in a hub's runtime."""
    return file.owner.name.startswith(("_runtime_files/", "_runtime_library/"))

def _one_copy(ctx, path, files):
    if len(files) == 1:
        return files[0]
    out = ctx.actions.declare_file("_identical/" + path)
    request = {"files": files, "out": out, "path": path}
    request_action(ctx, "copy_identical", request, inputs = files, outputs = [out], progress_message = "Comparing the packages' copies of " + path)
    return out

def _providers(ctx, files, edits = {}, only_for = {}):
    only_for = only_for | ({ctx.attr.key: ctx.attr.only_for} if ctx.attr.only_for else {})
    return [DefaultInfo(files = depset(files.values())), PartsInfo(edits = edits, files = files, keys = [ctx.attr.key], only_for = only_for)]

def _runtime_library_impl(ctx):
    path = ctx.attr.key
    out = ctx.actions.declare_file("{}/{}".format(HUB_FOLDER, path))
    edits = edits_of(ctx)
    patch(ctx, _one_copy(ctx, path, ctx.files.srcs), out, **edits)
    return _providers(ctx, {path: out}, {path: edits})

_SHARED_ATTRS = {
    "key": attr.string(mandatory = True),
    "only_for": attr.string_list(doc = "The GPUs that use the file at `key`, unless it is shared."),
    "srcs": attr.label_list(allow_files = True),
}

runtime_library = rule(
    implementation = _runtime_library_impl,
    attrs = _SHARED_ATTRS | EDIT_ATTRS,
    toolchains = [TOOLCHAIN_TYPE],
)

def _runtime_files_impl(ctx):
    claims = {}
    for file in ctx.files.srcs:
        source = path_in_repository(file)
        for root in ctx.attr.roots:
            if source == root or source.startswith(root + "/"):
                # A label cannot hold the colon that a pack's name may have, but an output can.
                name = source[len(root):].replace("%3A", ":") if source.endswith(".kpack") else source[len(root):]
                claims.setdefault(ctx.attr.path + name, []).append(file)
    gpus_of, files, only_for = {}, {}, {}
    for target, gpu in ctx.attr.gpu_files.items():
        for file in target.files.to_list():
            gpus_of.setdefault(file, []).append(gpu)
    for path, claimants in claims.items():
        if path not in ctx.attr.exclude:
            if claimants[0] in gpus_of:
                only_for[path] = gpus_of[claimants[0]]
            files[path] = ctx.actions.declare_file("{}/{}".format(HUB_FOLDER, path))
            if claimants[0] in ctx.files.programs:
                folders = [origin_entry(path, folder) for folder in [path.rpartition("/")[0], "lib"]]
                patch(ctx, _one_copy(ctx, path, claimants), files[path], set_rpath = ":".join(folders))
            else:
                ctx.actions.symlink(output = files[path], target_file = _one_copy(ctx, path, claimants))
    return _providers(ctx, files, only_for = only_for)

runtime_files = rule(
    implementation = _runtime_files_impl,
    attrs = _SHARED_ATTRS | {
        "exclude": attr.string_list(doc = "Paths in the runtime that another target writes."),
        "gpu_files": attr.label_keyed_string_dict(doc = "The files that are not for every GPU, each with one that they are for."),
        "path": attr.string(doc = "Where each root goes in the runtime."),
        "programs": attr.label_list(doc = "Those of `srcs` that need a search path.", allow_files = True),
        "roots": attr.string_list(doc = "The folders or files, in their repositories, that `srcs` are at or under."),
    },
    toolchains = [TOOLCHAIN_TYPE],
)
