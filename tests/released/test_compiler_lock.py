"""A workspace with a compiler, a wheel and an archive, which an earlier release locked, builds and runs."""

import json

import pytest

from support import hip
from support.inputs import debian
from support.mock import started
from support.released import WITH_COMPILER, check_out


@pytest.mark.bazel(7)
def test_it_builds_runs_and_ships_from_the_untouched_lock(real_bazel, tool, tmp_path):
    bazel, lock = real_bazel, (WITH_COMPILER / "accel.lock.json").read_text()
    pins = {it["urls"][0].rpartition("/")[2] for it in json.loads(lock)["packages"] if "/debian/" in it["urls"][0]}
    debs = [deb for deb in debian("bookworm", "hipcc", "libamdhip64-dev")[1] if deb.name in pins]
    assert pins == {deb.name for deb in debs}, "apt's mirror has other versions than the lock"
    check_out(bazel, WITH_COMPILER, debs)
    bazel.module(hip.INSTALL + hip.REGISTER)

    assert "the answer is 42" in bazel("run", "//:main").stdout
    assert "the wheel says 43" in bazel("run", "//:ask").stdout
    for layer in bazel.files("//:layers"):
        started("tar", "-xf", layer, "-C", tmp_path)
    assert "the answer is 42" in started(tmp_path / "opt/app/bin/main")
    assert "is up to date" in tool("lock", "--check", cwd=bazel.workspace).stderr
    assert (bazel.workspace / "accel.lock.json").read_text() == lock
    assert hip.dispatches(bazel, "//:main") == {("gfx90a", "store"): 1}
