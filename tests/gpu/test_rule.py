"""Pruning under Bazel: by the `patchelf` rule, and as a locked package is fetched."""

import pytest

from support import fatbins
from support.docs import snippet
from support.elves import output
from support.fatbins import bundle, code
from support.hip_probe import Recorder
from support.project import USR_LIB, Project


@pytest.mark.bazel(9)
def test_the_rule_prunes_and_clears_the_stack(bazel, tmp_path):
    bundles = [bundle(code("gfx90a", "gfx942", "gfx1100"))]
    bazel.write("libkernels.so", fatbins.library("libkernels.so", bundles, flags=("-Wl,-z,execstack",)))
    rule = snippet("concepts/pruning.md", "patchelf(", {"gfx =": "clear_execstack = True, gfx ="})
    bazel.write("BUILD.bazel", 'load("@rules_accel//bazel:defs.bzl", "patchelf")\n' + rule)
    bazel.module()
    (small,) = bazel.files("//:small")
    assert Recorder(tmp_path).load(small) == [code("gfx90a", "gfx942")]
    (stack,) = [line for line in output("readelf", "-lW", small).splitlines() if "GNU_STACK" in line]
    assert " RW " in stack


@pytest.mark.bazel(7)
def test_a_locked_package_is_pruned_as_it_is_fetched(bazel, tool, serve, tmp_path):
    project, every = Project(bazel, tool, serve), code("gfx90a", "gfx942", size=300_000)
    project.apt.add("fat", files={f"{USR_LIB}/libfat.so.1": fatbins.library("libfat.so.1", [bundle(every)])})
    for table, expected in [("", code("gfx942", size=300_000)), ("[runtime]\nprune = false", every)]:
        project.lock(f'packages = ["fat"]\n[rocm]\ngfx = ["gfx942"]\n{table}')
        (library,) = bazel.files("@hub//fat:files")
        assert Recorder(tmp_path).load(library) == [expected]


def test_a_manifests_patchelf_table_takes_what_the_rule_does(bazel, tool, serve, tmp_path):
    project = Project(bazel, tool, serve)
    content = fatbins.library("libfat.so.1", [bundle(code("gfx90a", "gfx942"))], flags=("-Wl,-z,execstack",))
    project.apt.add("fat", files={"usr/lib/libfat.so.1": content})
    table = '{ src = "lib/libfat.so.1", gfx = ["gfx942"], clear_execstack = true }'
    project.lock(f'packages = ["fat"]\npackage.fat.patchelf.small = {table}')
    (small,) = bazel.files("@hub//fat:small")
    assert Recorder(tmp_path).load(small) == [code("gfx942")]
    assert "RWE" not in output("readelf", "-lW", small)


@pytest.mark.parametrize("flag", ["--action_env", "--repo_env"])
def test_a_limit_reaches_a_build_action(bazel, flag):
    bazel.write("libkernels.so", fatbins.library("libkernels.so", [bundle(code("gfx90a"))]))
    rule = 'patchelf(name = "edited", src = "libkernels.so", set_rpath = "$ORIGIN")'
    bazel.write("BUILD.bazel", f'load("@rules_accel//bazel:defs.bzl", "patchelf")\n{rule}')
    bazel.module()
    variable = "ACCEL_REPO_MAX_ELF_TABLE_SIZE"
    assert f"set {variable} higher" in bazel.fails("build", "//:edited", f"{flag}={variable}=8")
    bazel("build", "//:edited", f"{flag}={variable}=100000")
