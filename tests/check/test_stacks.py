"""Whole ROCm stacks of Debian: locked, built, moved into a bare root, and loaded there. Only in a full run."""

import shutil

import pytest

from support import inputs
from support.elves import run
from support.full_run import slow
from support.project import relocated
from support.systems import System

pytestmark = slow

STACKS = {
    "trixie": "libamdhip64-5 librocblas0 libhipblas0 librocsolver0 librocrand1 librocfft0 librccl1 rocminfo",
    "experimental": "libamdhip64-7 librocblas5 libhipblaslt1 libmiopen1 librocfft0 librccl1 rocminfo",
}
MODULE = """
rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
rocm.install(name = "hub", manifest = "//:accel.toml", lock = "//:accel.lock.json")
use_repo(rocm, "hub")
"""
MANIFEST = """
packages = {packages}
arches = ["amd64"]

[rocm]
gfx = ["gfx90a"]

[runtime]
programs = ["rocminfo"]
"""


def is_for_this_cpu(path):
    with path.open("rb") as file:
        start = file.read(20)
    return start[:4] == b"\x7fELF" and start[18] == 62


@pytest.mark.parametrize("suite", STACKS)
def test_every_library_opens_and_every_program_starts(bazel9, tool, tmp_path, suite):
    packages = STACKS[suite].split()
    inputs.debian(suite, *packages)
    bazel9.module(MODULE)
    bazel9.write("accel.toml", MANIFEST.format(packages=packages) + inputs.debian_sources(suite))
    tool("lock", cwd=bazel9.workspace, timeout=3000)
    system = System(suite, tmp_path)
    try:
        # The build includes the check.
        runtime = relocated(bazel9.files("@hub//:runtime"), "runtime", system.root / "opt/moved")
        files = [path for path in runtime.rglob("*") if path.is_file() and is_for_this_cpu(path)]
        programs = [path for path in files if "INTERP" in run("readelf", "-lW", path).stdout and ".so" not in path.name]
        libraries = [path for path in files if path not in programs]
        assert len(libraries) > 30 and {"rocminfo", "rocfft_rtc_helper"} <= {path.name for path in programs}
        outcomes = {path.name: system.open(path) for path in libraries}
        assert {name: outcome.complaint for name, outcome in outcomes.items() if not outcome.ok} == {}
        # With no GPU and no input a program may fail, but only once the loader has handed over to it.
        outcomes = {path.name: system.start(path) for path in programs}
        assert {name: outcome.complaint for name, outcome in outcomes.items() if not outcome.has_started} == {}
        print(f"{suite}: {len(libraries)} libraries, {len(programs)} programs")
        print(tool("check", runtime, "--lock", bazel9.workspace / "accel.lock.json").stdout)
    finally:
        system.stop()
        shutil.rmtree(system.root)
        shutil.rmtree(tool.cache, ignore_errors=True)
        bazel9("clean", "--expunge")
        shutil.rmtree(bazel9.repository_cache, ignore_errors=True)
