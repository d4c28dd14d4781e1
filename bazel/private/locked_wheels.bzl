"""The repositories of a lock's wheels."""

load(":download.bzl", "DOWNLOAD_FOLDER")
load(":run.bzl", "reproducible", "run_tool", "tool_path")
load(":wheel_download.bzl", "GITHUB_API_URL", "download_wheels")

visibility("//...")

def _locked_wheel_impl(rctx):
    tool_path(rctx)
    download = DOWNLOAD_FOLDER + "/download"
    file = {"urls": rctx.attr.urls, "sha256": rctx.attr.sha256, "path": download}
    download_wheels(rctx, [file], rctx.attr.github, rctx.attr.github_api_url)
    run_tool(rctx, "wheels", {"locked": {"download": download, "member": rctx.attr.member or None, "filename": rctx.attr.filename}})
    rctx.delete(DOWNLOAD_FOLDER)
    return reproducible(rctx)

_locked_wheel = repository_rule(
    implementation = _locked_wheel_impl,
    attrs = {
        "filename": attr.string(mandatory = True),
        "github": attr.string(doc = "`OWNER/REPO`, if the wheel is from a release."),
        "github_api_url": attr.string(),
        "member": attr.string(doc = "The wheel's path, if `urls` serve a zip."),
        "sha256": attr.string(mandatory = True),
        "urls": attr.string_list(mandatory = True),
    },
)

def _repository_name(hub_name, filename):
    """Mirrors src/bazel/wheels/hub.rs."""
    return "{}_{}".format(hub_name, filename.removesuffix(".whl").replace("+", "_").replace("!", "_"))

def declare_locked_wheels(hub_name, lock):
    """Declares one lazily fetched repository for each wheel of a decoded lock.

    Args:
        hub_name: The hub's name.
        lock: The decoded lock.
    """
    tables = {table["name"]: table for table in (lock.get("manifest") or {}).get("wheel", [])}
    for wheel in lock.get("wheels", []):
        table = tables.get(wheel["name"], {})
        _locked_wheel(
            name = _repository_name(hub_name, wheel["filename"]),
            filename = wheel["filename"],
            member = wheel.get("member", ""),
            urls = wheel["urls"],
            sha256 = wheel["sha256"],
            github = table.get("github", ""),
            github_api_url = table.get("github_api_url", GITHUB_API_URL),
        )
