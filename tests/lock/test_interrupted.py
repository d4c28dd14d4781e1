"""Whatever goes wrong, the old lock survives whole and the next run succeeds."""

import random
import resource
import shutil
import signal
import subprocess
import time

import pytest

from support.full_run import FULL
from support.libs import library
from support.tool import TOOL

NAMES = [f"p{n}" for n in range(12)]


@pytest.fixture
def change(project, repo, serve):
    """A lock of one package, and a manifest that now asks for twelve: the server, the old lock and the new."""
    for name in NAMES:
        repo.add(name, files={f"usr/lib/{name}/liba.so.1": library("liba.so.1")})
    server = serve(repo.publish().root)
    project.write(NAMES[:1], repo.source(server.url)).lock()
    old = project.bytes
    project.write(NAMES, repo.source(server.url)).lock()
    new = project.bytes
    rewind(project, old)
    server.requests.clear()
    return server, old, new


def rewind(project, old):
    project.path.write_bytes(old)
    shutil.rmtree(project.tool.cache, ignore_errors=True)


def start(project):
    return subprocess.Popen([TOOL, "lock"], cwd=project.tool.folder, env=project.tool.env, stderr=subprocess.DEVNULL)


def test_a_kill_at_any_point(project, change):
    _, old, new = change
    began = time.monotonic()
    project.lock()
    whole = time.monotonic() - began
    chance = random.Random(7)
    for _ in range(200 if FULL else 10):
        rewind(project, old)
        process = start(project)
        time.sleep(chance.uniform(0, whole))
        process.kill()
        process.wait()
        assert project.bytes in (old, new)
        project.lock()
        assert project.bytes == new


@pytest.mark.parametrize("stage", ["index", "package", "lock"])
def test_no_room_to_write(project, change, stage):
    """A cap on file size fails a write part of the way through, as a full disk does."""
    _, old, new = change
    if stage == "lock":
        project.lock()
        project.path.write_bytes(old)

    def cap():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        size = {"index": 100, "package": 1500, "lock": len(new) - 1}[stage]
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    assert "too large" in project.fails(preexec_fn=cap)
    assert not list(project.tool.folder.glob(".accel-repo-*"))
    project.lock()
    assert project.bytes == new


def test_several_at_once(project, change):
    _, old, new = change
    processes = [start(project) for _ in range(4)]
    while any(process.poll() is None for process in processes):
        assert project.bytes in (old, new)
        time.sleep(0.005)
    assert [process.returncode for process in processes] == [0] * 4
    assert project.bytes == new


@pytest.mark.parametrize("fault", ["cut", "corrupt", "gone"])
def test_a_bad_download_then_a_scan_that_resumes(project, change, repo, fault):
    server, _, new = change
    last = min(repo.root.glob("pool/p[1-9]*"), key=lambda path: (path.stat().st_size, [-c for c in path.name.encode()]))
    data, path = last.read_bytes(), f"/pool/{last.name}"
    server.routes[path] = {
        "cut": (200, {"Content-Length": len(data)}, data[:100]),
        "corrupt": (200, {}, data[::-1]),
        "gone": (404, {}, b""),
    }[fault]
    assert last.name in project.fails(env={"ACCEL_REPO_RETRIES": "0"})
    fetched = set(server.paths) - {path}
    server.routes.clear()
    server.requests.clear()
    shutil.rmtree(project.tool.cache / "accel-repo/downloads")
    project.lock()
    assert project.bytes == new
    assert {it for it in fetched if it.endswith(".deb")}
    assert not {it for it in server.paths if it.endswith(".deb")} & fetched


def test_a_changed_index_is_refused(project, change, repo):
    index = repo.root / "dists/stable/main/binary-amd64/Packages.gz"
    index.write_bytes(index.read_bytes()[:-1] + b"\x7f")
    assert "Packages.gz" in project.fails()


def test_a_damaged_scan_is_noticed(project, change):
    _, _, new = change
    project.lock()
    project.path.unlink()
    first, second, third, fourth, *_ = sorted(project.tool.cache.glob("accel-repo/scans/*/*"))
    first.write_text(first.read_text().replace("liba", "libx"))
    second.write_bytes(b"")
    third.write_bytes(fourth.read_bytes())
    assert project.lock().count("is damaged") == 3
    assert project.bytes == new
