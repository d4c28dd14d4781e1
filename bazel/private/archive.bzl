"""Repository rules that hold one archive, or only a BUILD file."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "patch")
load(":download.bzl", "DOWNLOAD_FOLDER", "start_download")
load(":run.bzl", "reproducible", "run_tool", "tool_path")

visibility("//...")

_BUILD_FILE_ATTRS = {
    "build_file": attr.label(doc = "The repository's BUILD file.", allow_single_file = True),
    "build_file_content": attr.string(doc = "The text of the repository's BUILD file."),
}

def _users_build_file(rctx):
    if rctx.attr.build_file and rctx.attr.build_file_content:
        fail("{} has both build_file and build_file_content. Keep one.".format(rctx.name))
    return rctx.read(rctx.attr.build_file) if rctx.attr.build_file else rctx.attr.build_file_content

def _fetch(rctx, urls, download, unpack):
    archive = "{}/{}".format(DOWNLOAD_FOLDER, urls[0].split("?")[0].rstrip("/").rpartition("/")[2])
    result = start_download(rctx, urls, archive, **download).wait()
    rctx.report_progress("Unpacking")
    run_tool(rctx, "unpack", unpack | {"archive": archive})
    rctx.delete(DOWNLOAD_FOLDER)
    return result

def _write_targets(rctx, **request):
    run_tool(rctx, "targets", request | {"cc_library_bzl": str(Label("@rules_cc//cc:cc_library.bzl"))})

def _http_deb_archive_impl(rctx):
    urls = ([rctx.attr.url] if rctx.attr.url else []) + rctx.attr.urls
    if not urls:
        fail("{} has nothing to download. Set url or urls.".format(rctx.name))
    tool_path(rctx)
    build_file = _users_build_file(rctx)
    result = _fetch(
        rctx,
        urls,
        download = {name: getattr(rctx.attr, name) for name in ["sha256", "integrity", "canonical_id"]},
        unpack = {name: getattr(rctx.attr, name) for name in ["strip_prefix", "add_prefix", "includes", "excludes"]},
    )
    patch(rctx)
    if build_file:
        rctx.file("BUILD.bazel", build_file, executable = False, legacy_utf8 = False)
    else:
        _write_targets(rctx, package = getattr(rctx, "original_name", "") or rctx.name)
    if rctx.attr.sha256 or rctx.attr.integrity:
        return reproducible(rctx)
    print('WARNING: {} is not pinned. Add sha256 = "{}".'.format(rctx.name, result.sha256))  # buildifier: disable=print
    return None

http_deb_archive = repository_rule(
    doc = """Downloads and unpacks a deb or a tarball.

Declare it with `use_repo_rule`, so that your BUILD file sees your repositories. Without a BUILD file of yours it offers `:files`, `:libs`, `:headers` and each file by its path.""",
    implementation = _http_deb_archive_impl,
    attrs = {
        "url": attr.string(doc = "Where the archive is. Tried before `urls`."),
        "urls": attr.string_list(doc = "Mirrors of the archive."),
        "sha256": attr.string(doc = "The archive's hash. Without one, a warning gives it."),
        "integrity": attr.string(doc = "The archive's hash as Subresource Integrity, instead of `sha256`."),
        "strip_prefix": attr.string(doc = "A folder to unpack as the root. `./opt/x` and `opt/x` are the same; one that matches nothing is an error."),
        "add_prefix": attr.string(doc = "A folder to put the files in."),
        "includes": attr.string_list(doc = "Globs over the stripped paths. If given, only these are unpacked."),
        "excludes": attr.string_list(doc = "Globs over the stripped paths that are not unpacked."),
    } | _BUILD_FILE_ATTRS | {
        "patches": attr.label_list(doc = "Patches to apply after unpacking.", allow_files = True),
        "patch_args": attr.string_list(doc = "Arguments for `patch`, such as `-p1`.", default = ["-p0"]),
        "netrc": attr.string(doc = "The netrc file to take credentials from."),
        "auth_patterns": attr.string_dict(doc = "`Authorization` patterns by host, as in `http_archive`."),
        "canonical_id": attr.string(doc = "Takes the archive from Bazel's cache only if it was stored under this id."),
    },
)

def _locked_package_impl(rctx):
    tool_path(rctx)
    _fetch(
        rctx,
        rctx.attr.urls,
        download = {"sha256": rctx.attr.sha256},
        unpack = {name: getattr(rctx.attr, name) for name in ["strip_prefix", "prefix_may_be_absent", "gfx", "prune"]},
    )
    runtime = {"data": json.decode(rctx.attr.data_rules)}
    _write_targets(rctx, package = rctx.attr.package, declared = json.decode(rctx.attr.declared), gfx = rctx.attr.gfx, runtime = runtime)
    return reproducible(rctx)

locked_package = repository_rule(
    doc = "One package of a lock. Its attributes are all that it knows, so no other change refetches it.",
    implementation = _locked_package_impl,
    attrs = {
        "data_rules": attr.string(doc = "The manifest's `[[runtime.data]]` tables, as JSON."),
        "declared": attr.string(doc = "The manifest's targets for this package, without their edits, as JSON."),
        "gfx": attr.string_list(),
        "package": attr.string(mandatory = True),
        "prefix_may_be_absent": attr.bool(),
        "prune": attr.bool(doc = "Whether `gfx` applies to the code inside its libraries, as well as to kernel files."),
        "sha256": attr.string(mandatory = True),
        "strip_prefix": attr.string(),
        "urls": attr.string_list(mandatory = True),
    },
)

def _simple_repository_impl(rctx):
    if not rctx.attr.build_file and not rctx.attr.build_file_content:
        fail("{} has no BUILD file. Set build_file or build_file_content.".format(rctx.name))
    rctx.file("BUILD.bazel", _users_build_file(rctx), executable = False, legacy_utf8 = False)
    return reproducible(rctx)

simple_repository = repository_rule(
    doc = "A repository that holds only a BUILD file.",
    implementation = _simple_repository_impl,
    attrs = _BUILD_FILE_ATTRS,
)
