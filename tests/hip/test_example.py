"""examples/hip, and the README's first example, on Debian's real packages."""

import json
import os
import shutil
import subprocess

import pytest

from support import hip
from support.docs import snippet
from support.inputs import ROOT, debian
from support.libs import library
from support.mock import dispatched
from support.project import load, mapped_libraries, relocated

EXAMPLE = ROOT / "examples/hip"
COMPILED = "compiled a kernel for gfx90a: "
TEST = """
load("@rules_cc//cc:cc_test.bzl", "cc_test")
cc_test(name = "test", srcs = ["compile_kernel.cc"], deps = ["@rocm//:amdhip64"])
"""
BUNDLE = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle")
runtime_bundle(name = "bundle", runtime = "@rocm//:runtime", srcs = ["libmine.so"])
"""


def fetched(server):
    return {os.path.basename(path).split("_")[0] for path in server.paths}


def assert_loads_only_its_own_libraries(bazel, tmp_path):
    copy = tmp_path / "copy"
    shutil.copytree(bazel.workspace / "bazel-bin/a/b/c/test.runfiles", copy)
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

    runtime = relocated(bazel.files("@rocm//:runtime"), "runtime", tmp_path / "runtime")
    _, mapped = load(runtime / "lib/libamdhip64.so")
    assert [path for path in mapped if not path.startswith(f"{runtime}/")] == []
    shutil.rmtree(copy)


@pytest.mark.bazel(7)
def test_the_example_compiles_kernels_when_built_and_when_run(real_bazel, serve, tmp_path, tmp_path_factory):
    bazel, server = real_bazel, serve(debian("bookworm", "hipcc")[0])
    manifest = (EXAMPLE / "accel.toml").read_text().replace("file:///MIRROR", server.url)
    assert len(manifest.splitlines()) <= 15
    for file in EXAMPLE.iterdir():
        if file.suffix in (".bazel", ".cc", ".h", ".hip"):
            bazel.write(file.name, file.read_text().replace('"../.."', f'"{ROOT}"'))
    bazel.write("accel.toml", manifest)
    bazel.write("a/b/c/BUILD.bazel", TEST + BUNDLE)
    bazel.write("a/b/c/compile_kernel.cc", (EXAMPLE / "compile_kernel.cc").read_bytes())
    bazel.write("a/b/c/libmine.so", library("libmine.so"))

    # The toolchain is registered before there is a lock.
    with hip.scan_cache(tmp_path_factory) as cache:
        bazel("run", "@rocm//:lock", env={"XDG_CACHE_HOME": str(cache)})
    server.requests.clear()
    first_run = bazel("run", "//:compile_kernel")
    assert COMPILED in first_run.stdout and "warning:" not in first_run.stderr
    assert {"libamd-comgr2", "libllvm15", "libdrm-common"} <= fetched(server)
    assert not fetched(server) & {"libc6", "libstdc++6", "libgcc-s1", "gcc-12-base"}
    tests = bazel("test", "//a/b/c:test", "//a/b/c:bundle", "@rocm//:check", "--test_output=all")
    assert COMPILED in tests.stdout and "-sandbox" in tests.stderr
    packages = json.loads((bazel.workspace / "accel.lock.json").read_text())["packages"]
    build_only = {package["name"] for package in packages if package.get("build_only")}
    assert {"clang-15", "lld-15", "libclang-cpp15", "rocm-device-libs"} <= build_only
    assert not fetched(server) & build_only
    assert_loads_only_its_own_libraries(bazel, tmp_path)

    started = bazel("run", "//:main")
    assert "loaded HIP" in started.stdout and "warning:" not in started.stderr
    assert hip.registered(bazel.workspace / "bazel-bin/main", ["gfx1030", "gfx90a"]) == [{"_Z5saxpymfPKfPf"}]
    verdict = "PASSED: 1000 results" if os.path.exists("/dev/kfd") else "SKIPPED: there is no AMD GPU"
    assert verdict in bazel("test", "//:saxpy_test", "--test_output=all").stdout

    on_mock = bazel("test", "--run_under=@rocm//:mock_gpu", "//:saxpy_test", "--test_output=all").stdout
    assert dispatched(on_mock) == {("gfx1030", "_Z5saxpymfPKfPf"): 1} and "PASSED: the kernel was launched" in on_mock

    for name in ["BUILD.bazel", "twice.hip"]:
        bazel.write(f"readme/{name}", snippet("../README.md", f" {name}\n"))
    ran = bazel("run", "--run_under=@rocm//:mock_gpu", "//readme:main")
    promised = snippet("../README.md", "HIP says hipSuccess", {"gfx942": "gfx1030"}).splitlines()[2:]
    assert set(promised) <= set((ran.stdout + ran.stderr).splitlines())
