"""The `rocm_wheels_repository` rule."""

load(":download.bzl", "DOWNLOAD_FOLDER")
load(":run.bzl", "reproducible", "run_tool", "tool_path")
load(":wheel_download.bzl", "GITHUB_API_URL", "download_wheels", "github_environment")

visibility("//...")

# Starlark has no `while`. Every round but the last fetches at least one more file.
_ROUNDS = 10000

_ATTRS = {
    "jaxlib_version": attr.string(doc = "The version of jaxlib to match, such as `0.9.1`.", mandatory = True),
    "python_version": attr.string(
        doc = "Such as `3.12`, `3.12.4` or `3.13-ft`. `HERMETIC_PYTHON_VERSION` overrides it unless that is empty.",
        mandatory = True,
    ),
    "rocm_version": attr.string(doc = "Such as `7`, `7.2` or `7.2.0`; `7.1` matches 7.1.1, never 7.14. By default, the highest that has a pair."),
    "platform": attr.string(
        doc = "The platform tag that the wheels must run on, whatever the host is. `manylinux_2_28_x86_64` also rules out those that need a newer glibc.",
        default = "linux_x86_64",
    ),
    "tag": attr.string(doc = "Take this release and no other."),
    "fallback": attr.string(
        doc = "How far to go when jaxlib's own release has no pair: to any release (`newest`), to those of the same major.minor (`minor`), or nowhere (`none`).",
        default = "newest",
        values = ["newest", "minor", "none"],
    ),
    "pins": attr.string_list_dict(
        doc = "URLs of wheels or wheelhouse zips, by SHA-256. The pair is then chosen among these, with no call to the API.",
    ),
    "github_owner": attr.string(doc = "The owner of the repository whose releases hold the wheels.", default = "ROCm"),
    "github_repo": attr.string(doc = "That repository's name.", default = "rocm-jax"),
    "github_api_url": attr.string(doc = "GitHub's API; `https://HOST/api/v3` on an Enterprise server.", default = GITHUB_API_URL),
    "runtime": attr.label(doc = "A hub's `:runtime` for the wheels' native files to load from, as in `py_import`."),
    "py_import_bzl": attr.label(
        doc = "The file to load `py_import` from, such as `@xla//third_party/py:py_import.bzl`.",
        default = Label("//bazel:python.bzl"),
    ),
}

def _watched_dist(rctx):
    dist = rctx.workspace_root.get_child("dist")
    rctx.watch(dist)
    if dist.is_dir:
        dist.readdir(watch = "yes")
    return dist

def _fetch(rctx, files, fetched):
    rctx.report_progress("Downloading " + " and ".join([file["name"] for file in files]))
    files = [file | {"path": "{}/{}".format(DOWNLOAD_FOLDER, len(fetched) + index)} for index, file in enumerate(files)]
    hashes = download_wheels(rctx, files, rctx.attr.github_owner + "/" + rctx.attr.github_repo, rctx.attr.github_api_url)
    for file, sha256 in zip(files, hashes):
        fetched[file["urls"][0]] = {"path": file["path"], "sha256": sha256}

def _rocm_wheels_repository_impl(rctx):
    if rctx.attr.runtime and rctx.attr.py_import_bzl != Label("//bazel:python.bzl"):
        fail("`runtime` needs the py_import of rules_accel. Remove `py_import_bzl`.")
    tool_path(rctx)
    request = {name: getattr(rctx.attr, name) for name in _ATTRS} | {
        "py_import_bzl": str(rctx.attr.py_import_bzl),
        "runtime": str(rctx.attr.runtime or ""),
        "hermetic_python_version": rctx.getenv("HERMETIC_PYTHON_VERSION", ""),
        "dist": str(_watched_dist(rctx)),
        "answers": {},
        "fetched": {},
    }
    result = {}
    for _ in range(_ROUNDS):
        result = run_tool(rctx, "wheels", {"pair": request}, github_environment(rctx))
        if "fetch" not in result:
            break
        request["answers"] = result["answers"]
        _fetch(rctx, result["fetch"], request["fetched"])
    rctx.delete(DOWNLOAD_FOLDER)
    for name, path in result["links"].items():
        rctx.symlink(path, name)
    print("{}: {}".format(getattr(rctx, "original_name", "") or rctx.name, result["took"]))  # buildifier: disable=print
    return reproducible(rctx) if result["pinned"] else None

rocm_wheels_repository = repository_rule(
    doc = """Offers JAX's ROCm plugin and PJRT wheels, from the workspace's `dist/` or from a GitHub release.

The targets are `:rocm_plugin_py_import`, which depends on `:rocm_pjrt_py_import`, and the files `plugin.whl` and `pjrt.whl`.""",
    implementation = _rocm_wheels_repository_impl,
    attrs = _ATTRS,
)
