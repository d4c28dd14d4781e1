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

def _one_copy(ctx, path, files):
    if len(files) == 1:
        return files[0]
    out = ctx.actions.declare_file("_identical/" + path)
    request = {"files": files, "out": out, "path": path}
    request_action(ctx, "copy_identical", request, inputs = files, outputs = [out], progress_message = "Comparing the packages' copies of " + path)
    return out

def _providers(ctx, files, edits = {}):
    return [DefaultInfo(files = depset(files.values())), PartsInfo(edits = edits, files = files, keys = [ctx.attr.key])]

def _runtime_library_impl(ctx):
    path = ctx.attr.key
    out = ctx.actions.declare_file("{}/{}".format(HUB_FOLDER, path))
    edits = edits_of(ctx)
    patch(ctx, _one_copy(ctx, path, ctx.files.srcs), out, **edits)
    return _providers(ctx, {path: out}, {path: edits})

_SHARED_ATTRS = {
    "key": attr.string(mandatory = True),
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
    files = {}
    for path, claimants in claims.items():
        if path not in ctx.attr.exclude:
            files[path] = ctx.actions.declare_file("{}/{}".format(HUB_FOLDER, path))
            if claimants[0] in ctx.files.programs:
                folders = [origin_entry(path, folder) for folder in [path.rpartition("/")[0], "lib"]]
                patch(ctx, _one_copy(ctx, path, claimants), files[path], set_rpath = ":".join(folders))
            else:
                ctx.actions.symlink(output = files[path], target_file = _one_copy(ctx, path, claimants))
    return _providers(ctx, files)

runtime_files = rule(
    implementation = _runtime_files_impl,
    attrs = _SHARED_ATTRS | {
        "exclude": attr.string_list(doc = "Paths in the runtime that another target writes."),
        "path": attr.string(doc = "Where each root goes in the runtime."),
        "programs": attr.label_list(doc = "Those of `srcs` that need a search path.", allow_files = True),
        "roots": attr.string_list(doc = "The folders or files, in their repositories, that `srcs` are at or under."),
    },
    toolchains = [TOOLCHAIN_TYPE],
)
