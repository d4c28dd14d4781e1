"""Running `sdk` again, beside another run or after a failure; and the tarball."""

import hashlib
import os
import re
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.debs import AptRepository, Symlink
from support.project import installed
from support.sdk import contents
from support.tool import TOOL
from support.user import shell

# XLA's repository rule watches these variables, and not the folder.
WATCHER = """
def _impl(ctx):
    ctx.file("BUILD", "exports_files(['seen'])")
    ctx.file("seen", ctx.execute(["ls", ctx.os.environ["ROCM_PATH"] + "/include"]).stdout)

watcher = repository_rule(_impl, environ = ["ROCM_PATH", "ROCM_DISTRO_HASH", "TF_ROCM_AMDGPU_TARGETS"])
"""


@pytest.fixture
def lock(tool):
    """`lock(names)` locks those of the packages `a` and `b`."""
    apt = AptRepository(tool.folder / "apt")
    for name in "ab":
        files = {f"usr/include/{name}.h": name * 100_000, f"usr/include/{name}2.h": Symlink(f"{name}.h")}
        apt.add(name, files=installed("usr/lib", f"lib{name}.so.1") | files)
    source = apt.publish().source()

    def start(names):
        (tool.folder / "accel.toml").write_text(f'packages = {list(names)}\n[rocm]\ngfx = ["gfx942"]\n{source}')
        tool("lock")

    start("a")
    return start


def fresh(tool):
    """What a first run makes of the current lock."""
    name = f"fresh{len(list(tool.folder.glob('fresh*')))}"
    tool("sdk", name)
    return contents(tool.folder / name)


def stamps(folder):
    return {path: (path.lstat().st_ino, path.lstat().st_ctime_ns) for path in [folder, *folder.rglob("*")]}


def test_an_unchanged_lock_changes_nothing_and_needs_no_package(tool, lock):
    lines, before = tool("sdk", "rocm").stdout, stamps(tool.folder / "rocm")
    (tool.folder / "apt").rename(tool.folder / "gone")
    again = tool("sdk", "rocm/")
    assert (again.stdout, stamps(tool.folder / "rocm")) == (lines, before) and "is unchanged" in again.stderr


def test_a_changed_lock_or_a_damaged_folder_gives_what_a_first_run_would(tool, lock):
    (tool.folder / "real").mkdir()
    (tool.folder / "rocm").symlink_to("real")
    tool("sdk", "rocm")
    lock("b")
    tool("sdk", "rocm")
    expected = fresh(tool)
    assert contents(tool.folder / "real") == expected and "include/a.h" not in expected
    for damage in [os.remove, lambda path: path.write_text("edited")]:
        damage(tool.folder / "rocm/include/b.h")
        tool("sdk", "rocm")
        assert contents(tool.folder / "real") == expected


def test_nothing_of_the_users_is_lost(tool, lock):
    (tool.folder / "theirs").mkdir()
    (tool.folder / "theirs/notes").write_text("mine")
    for path in ["theirs", "theirs/notes", "."]:
        assert "is not a folder that `accel-repo sdk` made" in tool.fails("sdk", path)
    tool("sdk", "rocm")
    (tool.folder / "rocm/lib/notes").write_text("mine")
    tool("sdk", "rocm")
    lock("b")
    assert "`lib/notes`" in tool.fails("sdk", "rocm")
    assert (tool.folder / "theirs/notes").read_text() == (tool.folder / "rocm/lib/notes").read_text() == "mine"


def test_a_stale_or_unscanned_lock_is_refused(tool, lock):
    manifest = tool.folder / "accel.toml"
    manifest.write_text(manifest.read_text().replace("'a'", "'b'"))
    assert "is stale" in tool.fails("sdk", "rocm")
    tool("lock", "--no-scan")
    assert "run `accel-repo lock`" in tool.fails("sdk", "rocm")


def test_a_kill_at_any_step_or_a_full_disk_leaves_one_whole_folder(tool, lock):
    old = fresh(tool)
    lock("b")
    new, outcomes = fresh(tool), set()
    for call, count in [
        ("mkdir", 1),
        ("mkdir", 6),
        ("rename", 2),
        ("symlink", 2),
        ("renameat2", 1),
        ("rmdir", 1),
        ("unlinkat", 20),
    ]:
        shell("rm -rf rocm && cp -a fresh0 rocm", tool.folder, {})
        kill = [
            "/usr/bin/strace",
            "-fqo",
            "/dev/null",
            f"-einject={call}:signal=KILL:when={count}",
            TOOL,
            "sdk",
            "rocm",
        ]
        assert subprocess.run(kill, cwd=tool.folder, env=tool.env, capture_output=True, check=False).returncode == -9
        outcomes.add([old, new].index(contents(tool.folder / "rocm")))
        tool("sdk", "rocm")
        assert contents(tool.folder / "rocm") == new and not list(tool.folder.glob(".rocm*"))
    assert outcomes == {0, 1}

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    lock("a")
    assert "cannot write" in tool.fails("sdk", "rocm", preexec_fn=small_disk)
    assert contents(tool.folder / "rocm") == new and not list(tool.folder.glob(".rocm*"))


def test_runs_that_start_together_take_turns(tool, lock):
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(lambda _: tool("sdk", "rocm").stderr, range(6)))
    assert sum("Wrote" in text for text in said) == 1 and contents(tool.folder / "rocm") == fresh(tool)


def test_lines_that_were_pasted_once_make_bazel_configure_again(tool, lock, bazel):
    lines = tool("sdk", "my rocm").stdout
    bazel.write(".bazelrc", lines.split("'For .bazelrc'\n")[1].removesuffix("For .bazelrc\n"))
    bazel.write("watcher.bzl", WATCHER)
    bazel.module('use_repo_rule("//:watcher.bzl", "watcher")(name = "rocm")')
    assert bazel.files("@rocm//:seen")[0].read_text() == "a.h\na2.h\n"
    lock("b")
    tool("sdk", "my rocm")
    assert bazel.files("@rocm//:seen")[0].read_text() == "b.h\nb2.h\n"


@pytest.mark.parametrize("name", ["rocm.tar.zst", "rocm.tar.gz"])
def test_the_tarball_is_the_folder_and_has_the_same_bytes_every_time(tool, lock, bazel, name):
    printed = dict(re.findall(r"^export (\w+)=(.*)", tool("sdk", "--tar", name).stdout, re.MULTILINE))
    data = (tool.folder / name).read_bytes()
    assert printed["ROCM_DISTRO_HASH"] == hashlib.sha256(data).hexdigest()
    shell(
        f"umask 077; taskset -c 0 {TOOL} sdk --tar other/{name}; mkdir out; tar -C out -xf {name}",
        tool.folder,
        {"XDG_CACHE_HOME": tool.cache},
    )
    assert (tool.folder / "other" / name).read_bytes() == data and contents(tool.folder / "out") == fresh(tool)

    bazel.module(f"""use_repo_rule("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")(
        name = "rocm", url = "{printed["ROCM_DISTRO_URL"]}", sha256 = "{printed["ROCM_DISTRO_HASH"]}",
        build_file_content = "exports_files(['include/a2.h'])")""")
    assert bazel.files("@rocm//:include/a2.h")[0].stat().st_size == 100_000
    assert "end it in `.tar.zst`" in tool.fails("sdk", "--tar", "rocm.zip")
