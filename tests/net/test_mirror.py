"""`mirror`, and the two settings that let Bazel build without the lock's servers."""

from support.debs import sha256
from support.docs import snippet
from support.locks import pin, stored, write_lock
from support.user import User


def test_copies_packages_and_wheels_once_each_and_keeps_old_files(tool, site):
    server, out = site(), tool.folder / "out"
    server.routes = {"/p": (200, {}, b"first"), "/w": (200, {}, b"wheel")}
    wheel = {"name": "ww", "version": "1", "filename": "ww-1-py3-none-any.whl", "sha256": sha256(b"wheel")}
    packages = [pin("pp", b"first", f"{server.url}/p", arch=arch) for arch in ("amd64", "arm64")]
    write_lock(tool.folder, *packages, wheels=[wheel | {"urls": [f"{server.url}/w"]}])
    assert tool("mirror", "out").stdout == f"common --repository_cache={out}\n"
    assert sorted(server.paths) == ["/p", "/w"]
    server.routes["/p"] = (200, {}, b"republished")
    write_lock(tool.folder, pin("pp", b"republished", f"{server.url}/p"))
    tool("mirror", "out")
    for data in (b"first", b"republished", b"wheel"):
        assert stored(out, data).read_bytes() == data


def test_a_withdrawn_file_does_not_keep_the_others_out(tool, site, fetch):
    server = site()
    gone = pin("gone", fetch.data * 2, f"{server.url}/gone.deb")
    write_lock(tool.folder, gone, pin("here", fetch.data, server.deb))
    result = tool("mirror", fetch.mirror, status=1, env={"ACCEL_REPO_JOBS": "1"})
    assert "gone.deb" in result.stderr and "lacks 1 of" in result.stderr and not result.stdout
    assert fetch.file.read_bytes() == fetch.data


def test_bazel_builds_from_a_mirror(bazel, tmp_path, serve):
    project = User(bazel, tmp_path, serve)
    project.lock()
    project(snippet("guides/network.md", "accel-repo mirror", {"/srv/accel": f"'{tmp_path}/our #1 mirror'"}))
    project('rm -r "$XDG_CACHE_HOME"')
    project.server.requests.clear()
    project("bazel test //...")
    assert not project.server.requests
