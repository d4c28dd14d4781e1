"""How other rules, and BUILD files, find a runtime."""

visibility("public")

RuntimeInfo = provider(
    doc = "A hub's `:runtime`, or a `runtime_bundle`, for your own rules. The target's default runfiles hold the same files.",
    fields = {
        "arch": "The Debian name of its CPU: `amd64` or `arm64`.",
        "files": "Each `File` by its path in the folder, such as `lib/libamdhip64.so.7`. One may be a directory.",
        "hub": "The name that its hub was given, such as `rocm`.",
        "lock": "A `File` with the hub's lock, for `accel-repo check --lock`.",
        "path": "The folder in an action, as `File.path` would give it.",
        "rlocation_path": "The folder, for a runfiles library.",
        "short_path": "The folder, as `File.short_path` would give it.",
        "user_paths": "The keys of `files` that came from a `runtime_bundle`'s `srcs`, `binaries` and `data`.",
    },
)

def join(*parts):
    """Joins the parts of a path, and skips those that are empty."""
    return "/".join([part for part in parts if part])

def runtime_info(ctx, folder, **fields):
    """The `RuntimeInfo` of a folder among the outputs of the rule's package.

    Args:
        ctx: The rule's context.
        folder: The folder, relative to the package.
        **fields: The fields that do not say where the folder is.

    Returns:
        The provider.
    """
    repository, package = ctx.label.workspace_name, ctx.label.package
    return RuntimeInfo(
        path = join(ctx.bin_dir.path, ctx.label.workspace_root, package, folder),
        rlocation_path = join(repository or ctx.workspace_name, package, folder),
        short_path = join(".." if repository else "", repository, package, folder),
        **fields
    )

def runtime_variables(runtime):
    """What a rule can expand once the runtime is in its `toolchains`."""
    return platform_common.TemplateVariableInfo({
        "ROCM_PATH": runtime.short_path,
        "RUNTIME_DIR": runtime.short_path,
        "RUNTIME_EXECPATH": runtime.path,
        "RUNTIME_RLOCATIONPATH": runtime.rlocation_path,
    })

def _runtime_dir_impl(ctx):
    # The link lies beside the folder, so it holds in the output tree, in runfiles and in a sandbox.
    link = ctx.actions.declare_symlink(ctx.label.name)
    ctx.actions.symlink(output = link, target_path = ctx.attr.runtime[RuntimeInfo].path.rpartition("/")[2])
    return [DefaultInfo(files = depset([link]), runfiles = ctx.runfiles([link] + ctx.files.runtime))]

runtime_dir = rule(
    doc = "One file that stands for a runtime of the same package, since `$(location)` cannot name a folder.",
    implementation = _runtime_dir_impl,
    attrs = {"runtime": attr.label(providers = [RuntimeInfo], mandatory = True)},
)
