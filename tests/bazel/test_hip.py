"""examples/hip on Debian's real packages."""

import os
import shutil
import subprocess

from support.inputs import HIP_PACKAGES, ROOT, debian
from support.libs import library
from support.project import load, mapped_libraries, relocated

EXAMPLE = ROOT / "examples/hip"
COMPILED = "compiled a kernel for gfx90a: "
TEST = """
load("@rules_cc//cc:cc_test.bzl", "cc_test")
cc_test(name = "test", srcs = ["compile_kernel.cc"], deps = ["@rocm//:amdhip64"])
"""


def test_a_program_compiles_a_kernel_from_the_bundle_wherever_it_is(bazel7, serve, tmp_path):
    server = serve(debian("bookworm", *HIP_PACKAGES)[0])
    manifest = (EXAMPLE / "accel.toml").read_text()
    assert len(manifest.splitlines()) <= 15
    bazel7.write("accel.toml", manifest.replace("file:///MIRROR", server.url))
    bazel7.write("MODULE.bazel", (EXAMPLE / "MODULE.bazel").read_text().replace('"../.."', f'"{ROOT}"'))
    for name in ["BUILD.bazel", "compile_kernel.cc"]:
        bazel7.write(name, (EXAMPLE / name).read_bytes())
    bazel7.write("a/b/c/BUILD.bazel", TEST)
    bazel7.write("a/b/c/compile_kernel.cc", (EXAMPLE / "compile_kernel.cc").read_bytes())

    bazel7("run", "@rocm//:lock")
    server.requests.clear()
    first_run = bazel7("run", "//:compile_kernel")
    assert COMPILED in first_run.stdout and "warning:" not in first_run.stderr
    fetched = {os.path.basename(path).split("_")[0] for path in server.paths}
    assert {"libamd-comgr2", "libllvm15", "libdrm-common"} <= fetched
    assert not fetched & {"libc6", "libstdc++6", "libgcc-s1", "gcc-12-base"}
    tests = bazel7("test", "//a/b/c:test", "@rocm//:check", "--test_output=all")
    assert COMPILED in tests.stdout and "-sandbox" in tests.stderr

    copy = tmp_path / "copy"
    shutil.copytree(bazel7.workspace / "bazel-bin/a/b/c/test.runfiles", copy)
    decoys = tmp_path / "decoys"
    decoys.mkdir()
    for soname in ["libamd_comgr.so.2", "libamdhip64.so.5"]:
        (decoys / soname).write_bytes(library(soname))
    for env in [{}, {"LD_LIBRARY_PATH": str(decoys)}]:
        argv = [copy / "_main/a/b/c/test", "--maps"]
        output = subprocess.run(argv, env=env, cwd="/", check=True, capture_output=True, text=True).stdout
        assert COMPILED in output
        mapped = mapped_libraries(output)
        assert {"libamdhip64.so.5", "libamd_comgr.so.2", "libLLVM-15.so.1"} <= set(map(os.path.basename, mapped))
        assert [path for path in mapped if not path.startswith(f"{copy}/")] == []

    runtime = relocated(bazel7.files("@rocm//:runtime"), "runtime", tmp_path / "runtime")
    _, mapped = load(runtime / "lib/libamdhip64.so")
    assert [path for path in mapped if not path.startswith(f"{runtime}/")] == []
    shutil.rmtree(copy)
