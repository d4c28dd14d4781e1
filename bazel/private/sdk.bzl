"""The repository that holds a hub's SDK folder, and the target that offers it."""

load(":download.bzl", "start_download")
load(":run.bzl", "reproducible", "run_tool", "tool_path")
load(":runtime_info.bzl", "join")

visibility("public")

def _sdk_folder_impl(ctx):
    files = depset(ctx.files.srcs)
    return [
        DefaultInfo(files = files, runfiles = ctx.runfiles(transitive_files = files)),
        platform_common.TemplateVariableInfo({"SDK_DIR": join(ctx.label.workspace_root, ctx.attr.path)}),
    ]

sdk_folder = rule(
    doc = "The files of an SDK folder. In a rule's `toolchains`, it defines `$(SDK_DIR)` as the folder in an action.",
    implementation = _sdk_folder_impl,
    attrs = {"path": attr.string(mandatory = True), "srcs": attr.label_list(allow_files = True)},
)

def _repository_impl(rctx):
    tool_path(rctx)
    lock = rctx.path(rctx.attr.lock)
    rctx.watch(lock)
    request = {"arch": rctx.attr.arch, "lock": str(lock)}
    for download in [start_download(rctx, **file) for file in run_tool(rctx, "sdk", request)]:
        download.wait()
    rctx.report_progress("Making the SDK folder")
    run_tool(rctx, "sdk", request | {"bzl": str(Label(":sdk.bzl"))})
    return reproducible(rctx)

_repository = repository_rule(
    implementation = _repository_impl,
    attrs = {
        "arch": attr.string(mandatory = True),
        "lock": attr.label(doc = "The hub's copy of the lock.", mandatory = True),
    },
)

def declare_sdk_folders(name, arches):
    """Declares a lazily fetched SDK folder for each arch. Mirrors src/bazel/hub/sdk_folder.rs.

    Args:
        name: The hub's name.
        arches: The arches of its lock.
    """
    for arch in arches:
        _repository(name = "{}__sdk_{}".format(name, arch), arch = arch, lock = "@{}//:_lock.json".format(name))
