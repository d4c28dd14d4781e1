"""A program beside its runfiles, as packaging rules lay it out."""

import shutil
import subprocess

import pytest

from ship.sample import answers, locked_project
from support.libs import library
from support.project import mapped_libraries

BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

exports_files(["main.c"])
cc_library(name = "middle", deps = ["@hub//:base", "@hub//:rocblas"], visibility = ["//visibility:public"])
cc_library(name = "whole", srcs = ["main.c"], deps = [":middle"])
cc_shared_library(name = "shared", deps = [":whole"])
cc_binary(name = "through_shared", dynamic_deps = [":shared"], deps = [":whole"])
cc_binary(name = "main", srcs = ["main.c"], deps = ["@hub//:rocblas", "@hub//:base"])
"""
DEEP = """
load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(name = "bin/other", srcs = ["//:main.c"], deps = ["//:middle"], linkstatic = False)
"""


def packaged(program, folder):
    """Copies a program and its runfiles, with every link followed."""
    shutil.copytree(f"{program}.runfiles", folder / f"{program.name}.runfiles")
    return shutil.copy(program, folder / program.name)


@pytest.mark.bazel(7)
def test_a_program_starts_beside_its_runfiles(real_bazel, tool, serve, tmp_path):
    locked_project(real_bazel, tool, serve)
    real_bazel.write("BUILD.bazel", BUILD)
    real_bazel.write("a/b/BUILD.bazel", DEEP)
    assert "warning:" not in real_bazel("build", "//...").stderr
    decoys = tmp_path / "decoys"
    decoys.mkdir()
    (decoys / "libbase.so.1").write_bytes(library("libbase.so.1"))

    for path in ["main", "through_shared", "a/b/bin/other"]:
        built, folder = real_bazel.workspace / "bazel-bin" / path, tmp_path / path.replace("/", "-")
        answers(built)
        beside = packaged(built, folder)
        # A cc_shared_library passes none of our linker flags on, so nothing shields its user's search path.
        env = {} if path == "through_shared" else {"LD_LIBRARY_PATH": str(decoys)}
        for program in [beside, f"{beside}.runfiles/_main/{path}"]:
            mapped = mapped_libraries(answers(program, env=env))
            assert [file for file in mapped if not file.startswith(f"{folder}/")] == []
            from_runtime = sorted(file.rpartition("/")[2] for file in mapped if "/runtime/lib/" in file)
            from_runtime = [name for name in from_runtime if not name.endswith(".last")]
            assert from_runtime == ["libbase.so.1", "librocblas.so.5"]
        tool("check", folder)

    for file in folder.glob("**/runtime/lib/librocblas.so.5"):
        file.unlink()
    assert (
        "librocblas.so.5: cannot open" in subprocess.run([beside], capture_output=True, text=True, check=False).stderr
    )
    assert "librocblas.so.5" in tool("check", folder, status=1).stdout
