"""A build takes what locking downloaded from the tool's cache, and is the same without it."""

import os

from support.project import USR_LIB, Project, installed, load, returning


def bytes_served(project):
    """Of the packages, since the last call."""
    paths = [path for path in project.server.paths if path.endswith(".deb")]
    project.server.requests.clear()
    return sum((project.apt.root / path.lstrip("/")).stat().st_size for path in paths)


def test_each_package_is_downloaded_once(bazel, tool, serve, tmp_path):
    project, cache = Project(bazel, tool, serve), tmp_path / "a cache 100%"
    project.apt.add(
        "one", files=installed(USR_LIB, "libone.so.1", returning("f", "one"), ["libtwo.so.1"]), depends="two"
    )
    project.apt.add("two", files=installed(USR_LIB, "libtwo.so.1"))
    project.manifest('packages = ["one"]')
    sizes = {path.name: path.stat().st_size for path in project.apt.root.rglob("*_amd64.deb")}
    bazel.env["XDG_CACHE_HOME"] = str(cache)
    bazel("run", "@hub//:lock")
    assert load(project.bundle() / "lib/libone.so.1", "f")[0] == "one"
    assert bytes_served(project) == sum(sizes.values())

    # A damaged entry and a missing one are downloaded, and the cache's place is no reason to fetch.
    damaged, missing = (
        path for path in cache.glob("accel-repo/downloads/*/*/*/file") if path.read_bytes()[:2] == b"!<"
    )
    os.truncate(damaged, 100)
    missing.unlink()
    bazel.repository_cache = tmp_path / "empty"
    bazel("build", "@hub//:runtime", env={"XDG_CACHE_HOME": str(tmp_path / "elsewhere")})
    assert bytes_served(project) == 0
    bazel("fetch", "--force", "@hub//:runtime")
    assert bytes_served(project) == sum(sizes.values())
