"""Separate actions, editors, assembly, flags, the switch, and the guides' own rule and Python module."""

import json
import os
import shutil
import subprocess
import sysconfig

import pytest

from hip.workspace import GFX, compiled, kernel, write
from support import hip
from support.bazel import bazel_script
from support.docs import files_of, snippet
from support.full_run import slow
from support.mock import dispatched

pytestmark = pytest.mark.xdist_group("hip")

GFX_FLAG = "--@rules_accel//bazel:gfx="
LIBRARY = 'hip_library(name = "a", srcs = ["a.hip"])\n'


@pytest.mark.bazel(7)
def test_a_further_gpu_compiles_only_its_own_code(workspace):
    write(workspace, LIBRARY, a_hip=kernel("further"))
    assert compiled(workspace("build", "//:a", "-s")) == [("a.hip", "gfx90a"), ("a.hip", "the host")]
    both = GFX_FLAG + "gfx90a,gfx1030"
    assert compiled(workspace("build", "//:a", "-s", both)) == [("a.hip", "gfx1030")]
    listings = workspace.files("//:a", "--output_groups=assembly", both)
    assert [path.name for path in listings] == ["a.hip.gfx1030.s", "a.hip.gfx90a.s"]
    for path in listings:
        assert "s_endpgm" in path.read_text() and f"amdhsa--{path.suffixes[-2][1:]}" in path.read_text()


LEVEL = """#include <hip/hip_runtime.h>
#if defined __HIP_DEVICE_COMPILE__ && defined __OPTIMIZE__
__global__ void optimised() {}
#endif
__global__ void sum(float* x) { for (int i = 0; i < 40; i++) x[i] += WIDTH[x + 40]; }
"""


@slow
def test_hip_copts_and_the_optimisation_of_device_code(workspace):
    write(workspace, LIBRARY, a_hip=LEVEL)
    flag = "--@rules_accel//bazel:hip_copts="

    def isa(*flags):
        (listing,) = workspace.files("//:a", "--output_groups=assembly", flag + "-DWIDTH=(1,2)", *flags)
        return [line for line in listing.read_text().splitlines() if line.startswith(("\ts_", "\tv_", "_Z"))]

    usual = isa()
    assert any(line.startswith("_Z9optimised") for line in usual)
    assert isa("-c", "opt") == isa("-c", "opt", "--copt=-O1") == usual
    for flags in [["-c", "dbg"], [flag + "-Xarch_device", flag + "-O0"]]:
        assert not any(line.startswith("_Z9optimised") for line in isa(*flags))


@pytest.mark.bazel(7)
def test_requires_hip(workspace):
    platform = 'platform(name = "{0}", constraint_values = ["@platforms//os:linux", "@platforms//cpu:{0}"])\n'
    workspace.write("BUILD.bazel", snippet("guides/hip.md", "requires_hip") + platform.format("aarch64"))
    workspace.write("twice.hip", "")

    def is_built(*flags):
        expression = "--starlark:expr='IncompatiblePlatformProvider' not in providers(target)"
        return workspace("cquery", "//:guarded", "--output=starlark", expression, *flags).stdout.strip() == "True"

    assert is_built()
    for flag in ["--@rules_accel//bazel:hip=false", "--platforms=//:aarch64"]:
        assert not is_built(flag)
        workspace("build", "//...", flag)


EDITED = r"""
genrule(name = "made", outs = ["made.h"], cmd = "echo '#define MADE 2' > $@")
hip_library(name = "a", srcs = ["a.hip", "made.h"], defines = ["TEXT='\"a b\"'"], visibility = ["//visibility:public"])
"""
USES_ALL = '#include "made.h"\nstatic_assert(sizeof TEXT == 2 + MADE);\n#include <vector>\n' + kernel("a")


def compile_commands(bazel, tmp_path, *arguments, before="", **options):
    """Runs the target where `bazel` is a line of shell, `before`, and then the test's own server."""
    script = tmp_path / "bin/bazel"
    script.parent.mkdir(exist_ok=True)
    cache = f"--repository_cache={bazel.repository_cache}"
    script.write_text(
        f'#!/bin/sh\n{before}\nexec {bazel_script(bazel.version)} {" ".join(bazel.startup)} "$@" {cache}\n'
    )
    script.chmod(0o755)
    env = {"PATH": f"{script.parent}:{os.environ['PATH']}"}
    return bazel("run", "@rocm//:compile_commands", "--", *arguments, env=env, **options)


def clangd(bazel, name):
    argv = ["clangd-16", f"--check={name}", "--tweaks="]
    return subprocess.run(argv, cwd=bazel.workspace, capture_output=True, text=True, check=False)


@pytest.mark.bazel(7)
def test_clangd_understands_a_kernel(workspace, tmp_path):
    write(workspace, EDITED, a_hip=USES_ALL)
    workspace.write("app/BUILD.bazel", hip.LOADS + 'cc_library(name = "app", deps = ["//:a"])')
    theirs = {"directory": str(workspace.workspace), "file": "other.cc", "command": "g++ -c other.cc", "output": "x.o"}
    stale = {"directory": str(workspace.workspace), "file": "a.hip", "command": "g++ -c a.hip"}
    database = workspace.write("compile_commands.json", json.dumps([theirs, stale]))
    assert clangd(workspace, "a.hip").returncode != 0

    compile_commands(workspace, tmp_path, "//app")
    kept, ours = json.loads(database.read_text())
    assert kept == theirs and ours["file"] == str(workspace.workspace / "a.hip")
    # A later build unlinks the repositories that it does not use.
    workspace("build", "//:made")
    checked = clangd(workspace, "a.hip")
    assert checked.returncode == 0 and "All checks completed, 0 errors" in checked.stderr, checked.stderr


@slow
def test_a_database_is_never_lost(workspace, tmp_path):
    write(workspace, EDITED, a_hip=USES_ALL)
    database = workspace.write("compile_commands.json", "[{")
    assert "is not a list of commands" in compile_commands(workspace, tmp_path, ok=False).stderr
    assert database.read_text() == "[{"
    database.write_text("\ufeff[]\r\n")
    assert "no HIP source" in compile_commands(workspace, tmp_path, "//:made", ok=False).stderr
    assert "is unchanged" in compile_commands(workspace, tmp_path, "//:absent", ok=False).stderr
    compile_commands(workspace, tmp_path, "-c", "opt")
    first = database.read_text()
    assert "-DNDEBUG" in json.loads(first)[0]["arguments"]
    compile_commands(workspace, tmp_path, "-c", "opt")
    assert database.read_text() == first

    # Another hub's command, or another tool, writes the file while this one builds.
    theirs = {"directory": "/", "file": "other.cc", "command": "g++ -c other.cc"}
    compile_commands(workspace, tmp_path, before=f"echo '{json.dumps([theirs])}' >{database}")
    assert [entry["file"] for entry in json.loads(database.read_text())] == [
        "other.cc",
        str(database.with_name("a.hip")),
    ]


@slow
def test_the_guides_own_rule(workspace):
    workspace.write("bitcode.bzl", files_of("guides/hip.md")["bitcode.bzl"])
    write(workspace, 'load(":bitcode.bzl", "bitcode")\nbitcode(name = "a", src = "a.hip")', a_hip=kernel("a"))
    (bitcode,) = workspace.files("//:a")
    assert bitcode.read_bytes().startswith(b"BC\xc0\xde") and b"amdgcn-amd-amdhsa" in bitcode.read_bytes()


@slow
def test_the_porting_guides_python_module(workspace):
    files = files_of("guides/porting.md") | {"twice.hip": files_of("guides/hip.md")["twice.hip"]}
    # rules_python would download an interpreter for its headers.
    files["BUILD.bazel"] = files["BUILD.bazel"].replace("@rules_python//python/cc:current_py_cc_headers", "//python")
    shutil.copytree(sysconfig.get_path("include"), workspace.workspace / "python/include")
    headers = (
        'name = "python", hdrs = glob(["include/**"]), includes = ["include"], visibility = ["//visibility:public"]'
    )
    for name, text in (files | {"python/BUILD.bazel": f"{hip.LOADS}cc_library({headers})"}).items():
        workspace.write(name, text)
    said = workspace(*snippet("guides/porting.md", "bazel test").split()[1:], "--test_output=all").stdout
    assert dispatched(said) == {(GFX[0], "_Z5twicePf"): 1}
