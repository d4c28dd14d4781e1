"""A hub's `:run`, `:mock_gpu`, `:simulator` and `:smoke_test`. src/launch does their work."""

load(":launchers.bzl", "rlocation_path", "runfiles_script", "shell_quote")
load(":run.bzl", "request_text")
load(":runtime_info.bzl", "runtime_info")
load(":runtime_parts.bzl", "HUB_FOLDER")
load(":toolchain.bzl", "TOOLCHAIN_TYPE")

visibility("public")

_GlibcInfo = provider(
    doc = "The lock's glibc, in one folder.",
    fields = {"loader": "Its loader.", "relay": "The library that moves a process onto it."},
)

def _locked_glibc_impl(ctx):
    files = {}
    for target, soname in ctx.attr.srcs.items():
        files[soname] = ctx.actions.declare_file("{}/{}".format(ctx.label.name, soname))
        ctx.actions.symlink(output = files[soname], target_file = target.files.to_list()[0])
    return [
        DefaultInfo(files = depset(files.values() + [ctx.file._relay])),
        _GlibcInfo(loader = files[ctx.attr.loader], relay = ctx.file._relay),
    ]

locked_glibc = rule(
    implementation = _locked_glibc_impl,
    attrs = {
        "loader": attr.string(doc = "The loader's soname."),
        "srcs": attr.label_keyed_string_dict(doc = "Each library with its soname.", allow_files = True),
        "_relay": attr.label(default = "//native:librelay.so", allow_single_file = True),
    },
)

def _launcher(ctx, mode, **natives):
    """The providers of a launcher. `mode` and `natives` are a variant of `Mode` in src/launch/mod.rs, and its fields."""
    tool = ctx.toolchains[TOOLCHAIN_TYPE].tool
    glibc = ctx.attr.glibc[_GlibcInfo] if ctx.attr.glibc else None
    request = ctx.actions.declare_file("_launch/{}.json".format(ctx.label.name))
    ctx.actions.write(request, request_text({"launch": {
        "glibc": glibc and {"loader": rlocation_path(ctx, glibc.loader), "relay": rlocation_path(ctx, glibc.relay)},
        "hub": ctx.attr.hub,
        "lock": rlocation_path(ctx, ctx.file.lock),
        "mode": {mode: {name: rlocation_path(ctx, file) for name, file in natives.items()}},
        "runtime": runtime_info(ctx, HUB_FOLDER).rlocation_path,
    }}))
    words = ["bazel", '"$root"/' + shell_quote(rlocation_path(ctx, request)), "--", '"$root"']
    script = runfiles_script(ctx, "_launch/" + ctx.label.name, rlocation_path(ctx, tool), words)
    files = [tool, request, ctx.file.lock] + natives.values() + ctx.files.glibc + ctx.files.runtime
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles(files))]

def _run_launcher_impl(ctx):
    return _launcher(ctx, "run")

def _mock_launcher_impl(ctx):
    return _launcher(ctx, "mock_gpu", mock = ctx.file._mock)

def _simulator_launcher_impl(ctx):
    return _launcher(ctx, "simulator")

def _smoke_test_impl(ctx):
    return _launcher(ctx, "smoke_test", mock = ctx.file._mock, calls = ctx.file._calls)

_ATTRS = {
    "runtime": attr.label(doc = "As much of the runtime as the launcher carries."),
    "glibc": attr.label(providers = [_GlibcInfo]),
    "hub": attr.string(doc = "The name that users know the hub by.", mandatory = True),
    "lock": attr.label(allow_single_file = True, mandatory = True),
}
_MOCK = {"_mock": attr.label(default = "//native:libmock_gpu.so", allow_single_file = True)}
_CALLS = {"_calls": attr.label(default = "//native:smoke_calls", allow_single_file = True)}

run_launcher = rule(implementation = _run_launcher_impl, attrs = _ATTRS, executable = True, toolchains = [TOOLCHAIN_TYPE])
mock_launcher = rule(implementation = _mock_launcher_impl, attrs = _ATTRS | _MOCK, executable = True, toolchains = [TOOLCHAIN_TYPE])
simulator_launcher = rule(implementation = _simulator_launcher_impl, attrs = _ATTRS, executable = True, toolchains = [TOOLCHAIN_TYPE])
smoke_test = rule(implementation = _smoke_test_impl, attrs = _ATTRS | _MOCK | _CALLS, test = True, toolchains = [TOOLCHAIN_TYPE])
