"""What `runtime_tar` writes, sorted by how often it changes and by which images share it."""

load(":launchers.bzl", "rlocation_path")
load(":python_folders.bzl", "WHEEL_SUFFIX")
load(":runtime_info.bzl", "RuntimeInfo")
load(":runtime_parts.bzl", "WholeRuntimeInfo", "is_hubs_part")

visibility("private")

def _contents():
    """Each field has files by their paths below the prefix."""
    return struct(
        shared = {},  # The runtime's, but for the next.
        for_gpu = {},  # What a bundle's `gfx` changes in the runtime.
        dependencies = {},
        own = {},
    )

def _fields(bundle):
    """The field of `_contents` for each path of a runtime."""
    runtime = bundle[RuntimeInfo]
    fields = {path: "shared" for path in runtime.files}
    if WholeRuntimeInfo in bundle:
        fields.update({path: "for_gpu" for path in bundle[WholeRuntimeInfo].narrowed})
    return fields | {path: "own" for path in runtime.user_paths}

def bundle_contents(bundle):
    """The contents of a hub's `:runtime` or of a `runtime_bundle`.

    Args:
        bundle: The target.

    Returns:
        What `_contents` describes.
    """
    contents = _contents()
    for path, field in _fields(bundle).items():
        getattr(contents, field)[path] = bundle[RuntimeInfo].files[path]
    return contents

_BundlesInfo = provider(
    doc = "The runtimes that a target depends on.",
    fields = {
        "files": "A depset with each of their files, and its field of `_contents`.",
        "narrowed": "A depset with the folder in runfiles of each that is for only some of the manifest's GPUs.",
    },
)

def _find_bundles_impl(target, ctx):
    if RuntimeInfo in target:
        files = getattr(target[RuntimeInfo], "files", None)
        is_narrowed = WholeRuntimeInfo in target and target[WholeRuntimeInfo].is_narrowed
        return [_BundlesInfo(
            files = depset([(files[path], field) for path, field in _fields(target).items()] if files else []),
            narrowed = depset([target[RuntimeInfo].rlocation_path] if is_narrowed else []),
        )]
    values = [getattr(ctx.rule.attr, name) for name in dir(ctx.rule.attr) if name not in ["to_json", "to_proto"]]
    deps = [dep for value in values for dep in (value if type(value) in ["dict", "list"] else [value]) if type(dep) == "Target"]
    found = [dep[_BundlesInfo] for dep in deps if _BundlesInfo in dep]
    return [_BundlesInfo(files = depset(transitive = [it.files for it in found]), narrowed = depset(transitive = [it.narrowed for it in found]))]

find_bundles = aspect(implementation = _find_bundles_impl, attr_aspects = ["*"])

def _runfiles(ctx, info):
    """Each file by its path in the runfiles tree."""
    runfiles = info.default_runfiles
    files = {rlocation_path(ctx, entry.path): entry.target_file for entry in runfiles.symlinks.to_list()}
    files.update({rlocation_path(ctx, file): file for file in runfiles.files.to_list()})
    files.update({entry.path: entry.target_file for entry in runfiles.root_symlinks.to_list()})
    if info.files_to_run.repo_mapping_manifest:
        files["_repo_mapping"] = info.files_to_run.repo_mapping_manifest
    return files

def _move_out(ctx, folders, tree):
    """Gives folders of the runfiles a place beside them, since images can share a layer only if its paths are equal.

    Those in runfiles hold the names of the program and the bundle, which differ from one GPU to the next.
    Returns the new places by the old ones, and the links that stand in the old ones.
    """
    places, links = {}, {}
    for index, folder in enumerate(folders):
        place = "_runtime{}".format(index or "")
        places[folder + "/"] = place + "/"
        links[tree + folder] = ctx.actions.declare_symlink("{}.{}".format(ctx.label.name, place))
        ctx.actions.symlink(output = links[tree + folder], target_path = "../" * (tree + folder).count("/") + place)
    return places, links

def _place(path, tree, moved):
    """Where a path of the runfiles goes below the prefix."""
    for old, new in moved.items():
        if path.startswith(old):
            return new + path[len(old):]
    return tree + path

def binary_contents(ctx, binary):
    """The contents of an executable beside its runfiles.

    Args:
        ctx: The rule's context.
        binary: The target, with the aspect `find_bundles`.

    Returns:
        What `_contents` describes.
    """
    contents, info = _contents(), binary[DefaultInfo]
    program = info.files_to_run.executable
    tree = program.basename + ".runfiles/"
    runfiles = _runfiles(ctx, info)
    bundles = binary[_BundlesInfo] if _BundlesInfo in binary else _BundlesInfo(files = depset(), narrowed = depset())
    of_bundles = dict(bundles.files.to_list())
    carried = [folder for folder in bundles.narrowed.to_list() if any([path.startswith(folder + "/") for path in runfiles])]
    moved, links = _move_out(ctx, carried, tree)
    contents.own.update(links)
    for path, file in runfiles.items():
        # An aspect cannot reach the runtime that a HIP toolchain brings.
        if is_hubs_part(file):
            field = "shared"
        elif file.owner.workspace_name != program.owner.workspace_name or file.owner.name.endswith(WHEEL_SUFFIX):
            field = "dependencies"
        else:
            field = "own"
        getattr(contents, of_bundles.get(file, field))[_place(path, tree, moved)] = file
    contents.own[program.basename] = program

    # These are the `__init__.py` files that Python's rules add.
    empty_names = info.default_runfiles.empty_filenames.to_list()
    if empty_names:
        empty = ctx.actions.declare_file(ctx.label.name + ".empty")
        ctx.actions.write(empty, "")
        contents.own.update({_place(rlocation_path(ctx, name), tree, moved): empty for name in empty_names})
    return contents
