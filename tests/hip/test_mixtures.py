"""GPUs and hubs that do not go together."""

import pytest

from hip.workspace import GFX, kernel, launching, write
from support import hip
from support.full_run import slow

pytestmark = pytest.mark.xdist_group("hip")

NARROW = """
hip_library(name = "narrow", srcs = ["empty.hip"])
cc_library(name = "between", deps = [":narrow"])
hip_library(name = "wide", srcs = ["empty.hip"], gfx = ["gfx90a:xnack+", "gfx1030"], deps = [":between"])
"""


def warnings(bazel, *targets):
    """Builds only the checks, which are apart from the compiles."""
    said = bazel("build", "--output_groups=_validation", *targets).stderr
    return [line for line in said.splitlines() if line.startswith("warning:")]


@pytest.mark.bazel(7)
def test_a_dependency_that_lacks_a_gpu(workspace):
    write(workspace, NARROW, empty_hip="")
    assert warnings(workspace, "//:narrow") == []
    (warning,) = warnings(workspace, "//:wide")
    assert "//:wide is compiled for gfx1030, but its dependency" in warning and "//:narrow only for gfx90a" in warning


@slow
def test_a_library_of_the_hub_that_is_pruned_to_other_gpus(workspace, tmp_path_factory):
    hip.lock(workspace, hip.manifest("bookworm", GFX, ["libamdhip64-dev", "librocrand-dev"]), tmp_path_factory)
    library = 'hip_library(name = "{0}", srcs = ["empty.hip"], gfx = ["{0}"], deps = ["@rocm//:rocrand"])\n'
    write(workspace, library.format("gfx90a") + library.format("gfx1030"), empty_hip="")
    (warning,) = warnings(workspace, "//:gfx90a", "//:gfx1030")
    assert "compiled for gfx1030, but @rocm has the kernels of `librocrand1` only for gfx90a" in warning


OTHER_HUB = """
rocm.install(name = "other", manifest = "//:other.toml", lock = "//:other.lock.json")
use_repo(rocm, "other")
"""
TWO_HUBS = """
cc_library(name = "between", deps = ["@other//:amdhip64"])
hip_library(name = "linked", srcs = ["a.hip"], deps = [":between"])
hip_library(name = "headers", srcs = ["a.hip"], implementation_deps = ["@other//:headers"])
hip_library(name = "a", srcs = ["a.hip"], deps = ["@rocm//:amdhip64"])
cc_binary(name = "mixed", srcs = ["main.cc"], deps = [":a", ":between"])
cc_binary(name = "pure", srcs = ["main.cc"], deps = [":a"])
"""


@slow
def test_another_hub_than_the_toolchains(workspace):
    workspace.module(hip.INSTALL + OTHER_HUB + hip.REGISTER)
    workspace.write("other.toml", (workspace.workspace / "accel.toml").read_text())
    workspace.write("other.lock.json", (workspace.workspace / "accel.lock.json").read_text())
    write(workspace, TWO_HUBS, a_hip=kernel("a"), main_cc=launching("a"))
    both = "mixes the HIP of `@other`, `@rocm`"
    assert warnings(workspace, "//:a") == []
    (warning,) = warnings(workspace, "//:linked")
    assert f"//:linked {both}" in warning
    (warning,) = warnings(workspace, "//:headers")
    assert "of `@other_libamdhip64-dev_amd64`, `@rocm_libamdhip64-dev_amd64`" in warning
    assert f"the program {both}" in workspace("run", "--run_under=@rocm//:mock_gpu", "//:mixed", ok=None).stderr
    assert "mixes" not in workspace("run", "--run_under=@rocm//:mock_gpu", "//:pure").stderr
