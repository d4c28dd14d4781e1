"""A workspace that an earlier release locked builds as it did, without locking again."""

import pytest

from support.project import load, relocated
from support.released import SCANNED, check_out


@pytest.mark.bazel(7)
def test_bazel_builds_a_runtime_from_the_untouched_lock(bazel, tool):
    check_out(bazel, SCANNED)
    bazel.module("""
        rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
        rocm.install(name = "hub", manifest = "//:accel.toml", lock = "//:accel.lock.json")
        use_repo(rocm, "hub")
    """)

    runtime = relocated(bazel.files("@hub//:runtime"), "runtime", tool.folder / "elsewhere/runtime")
    assert load(runtime / "lib/libamdhip64.so.7", "ask")[0] == "comgr"
    assert load(runtime / "lib/librocblas.so", "name")[0] == "rocblas"
    assert [path.name for path in runtime.rglob("*.dat")] == ["TensileLibrary_lazy_gfx942.dat"]
    bazel("build", "@hub//rocblas:patched", "@hub//rocblas:kernels", "@hub//tool:data")
    assert "is up to date" in tool("lock", "--check", cwd=bazel.workspace).stderr
