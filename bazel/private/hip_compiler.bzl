"""The repository that holds a locked HIP compiler, and the target that describes it."""

load(":download.bzl", "start_download")
load(":run.bzl", "reproducible", "run_tool", "tool_path")

visibility("public")

HipCompilerInfo = provider(
    doc = "A HIP compiler, cut to the files that it needs.",
    fields = {
        "clang": "The file that starts the driver.",
        "clang_major": "The driver's major version.",
        "env": "What every run of the driver needs in its environment.",
        "files": "A depset of all its files.",
        "flags": "What every run of the driver is given.",
        "gfx": "The processors that it knows; empty if its files do not say.",
        "hip_version": "The version of the HIP headers.",
    },
)

def _hip_compiler_impl(ctx):
    root = ctx.label.workspace_root
    return [HipCompilerInfo(
        clang = ctx.file.clang,
        clang_major = ctx.attr.clang_major,
        env = ctx.attr.env,
        files = depset(ctx.files.srcs),
        flags = [flag.replace("{root}", root) for flag in ctx.attr.flags],
        gfx = ctx.attr.gfx,
        hip_version = ctx.attr.hip_version,
    ), DefaultInfo(files = depset(ctx.files.srcs))]

hip_compiler = rule(
    implementation = _hip_compiler_impl,
    attrs = {
        "clang": attr.label(allow_single_file = True, mandatory = True),
        "clang_major": attr.string(mandatory = True),
        "env": attr.string_dict(),
        "flags": attr.string_list(doc = "`{root}` stands for the repository's folder."),
        "gfx": attr.string_list(),
        "hip_version": attr.string(mandatory = True),
        "srcs": attr.label_list(allow_files = True),
    },
)

def _repository_impl(rctx):
    tool_path(rctx)
    plan = json.decode(rctx.read(rctx.attr.plan))
    downloads = [start_download(rctx, source["urls"], source["archive"], source["sha256"]) for source in plan["sources"]]
    for download in downloads:
        download.wait()
    rctx.report_progress("Taking the compiler out of its packages")
    run_tool(rctx, "hip_compiler", {"bzl": str(Label(":hip_compiler.bzl")), "plan": plan})
    return reproducible(rctx)

# It downloads the packages itself, since their own repositories would unpack gigabytes that it does not need.
_repository = repository_rule(
    implementation = _repository_impl,
    attrs = {"plan": attr.label(doc = "The hub's list of the packages to take the compiler from.", mandatory = True)},
)

def declare_hip_compilers(name, lock):
    """Declares a lazily fetched compiler for each arch that has locked one. Mirrors src/bazel/hub/hip.rs.

    Args:
        name: The hub's name.
        lock: The decoded lock.
    """
    for arch in {package["arch"]: None for package in lock["packages"] if package.get("compiler")}:
        _repository(name = "{}__hip_compiler_{}".format(name, arch), plan = "@{}//_hip:{}.json".format(name, arch))
