"""The one lookup for accel-repo: `ACCEL_REPO_TOOL`, else a prebuilt, else a build from source."""

load(":fingerprint.bzl", "fingerprint")
load(":run.bzl", "reproducible")
load(":tool_source.bzl", "build_from_source")
load(":toolchain.bzl", "ACTION_LIMITS")

visibility("//...")

# Platform names, as `accel_tool.prebuilt` takes them, and their constraints.
PLATFORMS = {
    "{}-{}".format(os, cpu): [str(Label("@platforms//os:" + os)), str(Label("@platforms//cpu:" + cpu))]
    for os in ["linux", "macos"]
    for cpu in ["x86_64", "aarch64"]
}

_BINARY = "accel-repo"
_BUILD = "exports_files([{}])\n".format(repr(_BINARY))

_TOOLCHAIN = """
accel_toolchain(
    name = "{name}_tool",
    limits = {limits},
    tool = "@{repository}//:accel-repo",
    tags = ["manual"],
)

toolchain(
    name = "{name}",
    exec_compatible_with = {constraints},
    toolchain = ":{name}_tool",
    toolchain_type = "{type}",
)
"""

def _host_platform(rctx):
    os = "macos" if rctx.os.name.startswith("mac") else rctx.os.name
    cpu = {"amd64": "x86_64", "arm64": "aarch64"}.get(rctx.os.arch, rctx.os.arch)
    return "{}-{}".format(os, cpu)

def _prebuilt_repository(platform):
    return "accel_repo_" + platform.replace("-", "_")

def _prebuilt_impl(rctx):
    if rctx.attr.urls:
        rctx.download(rctx.attr.urls, _BINARY, sha256 = rctx.attr.sha256, executable = True)
    rctx.file("BUILD.bazel", _BUILD if rctx.attr.urls else "")
    return reproducible(rctx)

# MODULE.bazel imports one for each platform, so a platform that has no prebuilt gets an empty one.
_prebuilt = repository_rule(
    implementation = _prebuilt_impl,
    attrs = {
        "sha256": attr.string(),
        "urls": attr.string_list(),
    },
)

def _find(rctx):
    override = rctx.getenv("ACCEL_REPO_TOOL")
    if override:
        if not override.startswith("/") or not rctx.path(override).exists or rctx.path(override).is_dir:
            fail("ACCEL_REPO_TOOL is {}, which is not the absolute path of a file. ".format(repr(override)) +
                 "Point it at an accel-repo binary, or unset it.")
        rctx.watch(override)
        return rctx.path(override)
    platform = _host_platform(rctx)
    if platform not in PLATFORMS:
        fail("rules_accel does not run on {}. Build its targets on one of: {}.".format(platform, ", ".join(PLATFORMS)))
    if platform in rctx.attr.platforms:
        prebuilt = Label("@{}//:{}".format(_prebuilt_repository(platform), _BINARY))
        rctx.watch(prebuilt)
        return rctx.path(prebuilt)
    return build_from_source(rctx, platform, rctx.attr.with_lock)

def _host_tool_impl(rctx):
    # A copy, not a link: a sandbox or a remote executor cannot follow a link to the original.
    content = rctx.read(_find(rctx), watch = "no")
    rctx.file(_BINARY, content, executable = True, legacy_utf8 = False)

    # What `tool_path` watches.
    rctx.file("fingerprint", fingerprint(content), executable = False)
    rctx.file("BUILD.bazel", _BUILD)

# `configure` keeps the host's choice out of a vendor directory; the prebuilts go there.
_host_tool = repository_rule(
    implementation = _host_tool_impl,
    attrs = {
        "platforms": attr.string_list(doc = "The platforms that have a prebuilt."),
        "with_lock": attr.bool(doc = "Whether a build from source includes the commands that lock."),
    },
    configure = True,
)

def _toolchains_impl(rctx):
    repositories = {platform: _prebuilt_repository(platform) for platform in rctx.attr.platforms}

    # Bazel reads this repository to resolve the toolchains of any rule, so it must never fail. An unsupported host gets
    # a toolchain too, so that our own rules fail with the message of `_find`.
    repositories[_host_platform(rctx)] = "accel_repo_fetch"
    limits = {name: rctx.getenv(name) for name in ACTION_LIMITS if rctx.getenv(name)}
    rctx.file("BUILD.bazel", 'load("{}", "accel_toolchain")\n'.format(Label(":toolchain.bzl")) + "".join([
        _TOOLCHAIN.format(
            name = platform if platform in PLATFORMS else "unsupported",
            limits = repr(limits),
            repository = repository,
            constraints = repr(PLATFORMS.get(platform, [])),
            type = Label("//bazel:toolchain_type"),
        )
        for platform, repository in repositories.items()
    ]))

_toolchains = repository_rule(
    implementation = _toolchains_impl,
    attrs = {"platforms": attr.string_list()},
    configure = True,
)

def declare_tool_repositories(prebuilts):
    """Declares the host's binary, and a toolchain for every platform that has one.

    Args:
        prebuilts: `{platform: {"urls": [...], "sha256": "..."}}`.
    """
    for platform, pin in prebuilts.items():
        if platform not in PLATFORMS:
            fail("Unknown accel-repo platform {}. Use one of: {}.".format(repr(platform), ", ".join(PLATFORMS)))
        if len(pin["sha256"]) != 64:
            fail("The accel-repo for {} has no valid sha256. Give the 64 digits that sha256sum prints.".format(platform))
    for platform in PLATFORMS:
        pin = prebuilts.get(platform, {})
        _prebuilt(name = _prebuilt_repository(platform), urls = pin.get("urls"), sha256 = pin.get("sha256"))
    platforms = sorted(prebuilts)
    _host_tool(name = "accel_repo_fetch", platforms = platforms)
    _host_tool(name = "accel_repo_full", platforms = platforms, with_lock = True)
    _toolchains(name = "accel_repo_toolchains", platforms = platforms)
