"""`runtime_bundle(gfx = …)`: one lock, and an image for each GPU."""

import re
import subprocess

import pytest

from ship.image import file_names, unpacked
from support import fatbins, hip
from support.docs import snippet
from support.full_run import slow
from support.libs import library
from support.mock import dispatched, launcher, started
from support.project import USR_LIB, Project, installed, load, paths, returning
from wheels.builders import LINUX, wheel, write_all

GPUS = ["gfx1100", "gfx942"]
LOADS = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle", "runtime_bundle_test", "runtime_tar")
load("@rules_accel//bazel:python.bzl", "py_import")
load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_python//python:py_binary.bzl", "py_binary")
"""
SERVE = """
import ctypes, os, probe
ctypes.CDLL(os.path.dirname(probe.__file__) + "/ext.so"), ctypes.CDLL("librocsparse.so.1")
print(*sorted(os.listdir(os.environ["ROCM_PATH"] + "/lib/rocblas/library")))
"""
MORE = """
runtime_bundle(name = "unlocked", gfx = ["gfx90a"], runtime = "@hub//:runtime", tags = ["manual"])
runtime_bundle(name = "stacked", gfx = ["gfx942"], runtime = ":fleet", tags = ["manual"])
runtime_bundle(name = "fleet", srcs = ["libmine.so"], runtime = "@hub//:runtime")
cc_binary(name = "linked", srcs = ["linked.c"], deps = ["@hub//:plain"], tags = ["manual"])
runtime_bundle(
    name = "one",
    srcs = ["libmine.so"],
    binaries = [":linked"],
    data = {":main": "share"},
    gfx = ["gfx942"],
    runtime = "@hub//:runtime",
)
runtime_bundle_test(name = "one_test", bundle = ":one")

# What the HIP rules would compile for.
[config_setting(name = "is_" + gpu, flag_values = {"@rules_accel//bazel:gfx": gpu}) for gpu in GPUS]
alias(name = "main", actual = select({":is_" + gpu: "for_%s/main" % gpu for gpu in GPUS}), tags = ["manual"])
"""


def fat(soname, needed=()):
    flags = ("-Wl,--no-as-needed", *needed)
    return fatbins.library(soname, [fatbins.bundle(fatbins.code(*GPUS))], flags=flags)


def are_equal(first, second):
    return [one.read_bytes() == other.read_bytes() for one, other in zip(first, second, strict=True)]


def test_each_image_has_one_gpus_code_and_shares_the_rest(real_bazel, tool, serve, tmp_path):
    bazel, project = real_bazel, Project(real_bazel, tool, serve)
    files = installed(USR_LIB, "libplain.so.1", returning("name", "plain")) | installed(USR_LIB, "librocblas.so.5")
    files[f"{USR_LIB}/librocsparse.so.1"] = fat("librocsparse.so.1")
    more = {f"{USR_LIB}/librocfft.so.0": fat("librocfft.so.0")}
    for gpu in [*GPUS, "fallback"]:
        files[f"{USR_LIB}/rocblas/library/Tensile_{gpu}.dat"] = more[f"{USR_LIB}/rocfft/cache_{gpu}.db"] = gpu
    for gpu in GPUS:
        files |= installed(USR_LIB, f"libconv_{gpu}.so.1")
        bazel.write(f"for_{gpu}/main", f"#!/bin/sh\necho {gpu}\n").chmod(0o755)
    project.apt.add("blas", files=files, depends="fft").add("fft", files=more)
    project.lock(f'packages = ["blas"]\nrocm.gfx = {GPUS}')
    (tmp_path / "librocfft.so.0").write_bytes(library("librocfft.so.0"))
    bazel.write("libmine.so", fat("libmine.so", ("-xnone", str(tmp_path / "librocfft.so.0"))))
    name = f"probe-1-py3-none-{LINUX}.whl"
    write_all(bazel.workspace, wheel(name, {"probe/ext.so": library("", "", ("libplain.so.1",))}))
    python = snippet("guides/shipping.md", "_serve_image", {"@pypi//hip_python:whl": name})
    bazel.write("serve.py", SERVE)
    bazel.write("linked.c", "int puts(const char*); const char* name(void); int main() { puts(name()); }")
    bazel.write("BUILD.bazel", LOADS + snippet("guides/shipping.md", "gfx = [gpu]", {"@rocm": "@hub"}) + python + MORE)
    bazel("test", "//:all")

    def gpus_in(folder):
        return set(re.findall(r"gfx\d+", " ".join(paths(folder)) + tool("kernels", folder).stdout))

    images = {gpu: sorted(bazel.workspace.glob(f"bazel-bin/{gpu}_image.*.tar")) for gpu in GPUS}
    for number, (gpu, layers) in enumerate(images.items()):
        app = unpacked(layers, tmp_path / f"root{number}") / "opt/app"
        assert gpus_in(app) == {gpu} and subprocess.check_output([app / "bin/main"], text=True) == f"{gpu}\n"
        assert {f"lib/libconv_{gpu}.so.1", "lib/rocblas/library/Tensile_fallback.dat"} <= paths(app)
        load(app / "lib/librocsparse.so.1")
    assert are_equal(*images.values()) == [True, True, False, False]
    shared = {"libplain.so.1", "librocblas.so.5", "rocblas/library/Tensile_fallback.dat"}
    assert {f"opt/app/lib/{name}" for name in shared} <= set(file_names(images["gfx942"][0]))

    served = {gpu: sorted(bazel.workspace.glob(f"bazel-bin/{gpu}_serve_image.?.tar")) for gpu in GPUS}
    for number, (gpu, layers) in enumerate(served.items()):
        root = unpacked(layers, tmp_path / f"served{number}")
        said = subprocess.check_output([root / f"opt/app/{gpu}_serve"], cwd="/", text=True)
        assert said.split() == ["Tensile_fallback.dat", f"Tensile_{gpu}.dat"]
        assert gpus_in(root / "opt/app/_runtime") == {gpu}
    assert are_equal(*served.values()) == [True, True, False, False, False]
    assert "opt/app/_runtime/lib/libplain.so.1" in file_names(served["gfx942"][0])

    # Each of the hub's libraries is edited once, though a program links it in its GPU's own configuration.
    edits = bazel("aquery", 'mnemonic("AccelPatch", deps(//:one))', "--output=text").stdout
    linked = bazel("aquery", 'mnemonic("CppLink", deps(//:one))', "--output=text").stdout
    (library_path,) = set(re.findall(r"bazel-out/[^ ,]*/runtime/lib/libplain\.so\.1\b(?!\.)", linked))
    assert "-ST-" in linked and "-ST-" not in library_path and library_path in edits

    one = project.bundle("//:one")
    assert gpus_in(one) == {"gfx942"} and "extra/lib/rocfft/cache_gfx942.db" in paths(one)
    assert subprocess.check_output([one / "bin/linked"]) == b"plain\n"
    assert "gfx942" in (one / "share/main").read_text()
    assert gpus_in(project.bundle("//:fleet")) == set(GPUS)
    error = bazel.fails("build", "--keep_going", "//:unlocked", "//:stacked")
    assert '`gfx` has "gfx90a", but its runtime is for gfx1100, gfx942' in error
    assert "List them in this bundle, with @hub//:runtime as its `runtime`" in error


WORK = """
#include <hip/hip_runtime.h>
extern "C" __global__ void work() {}
int main(int count, char**) { if (count == 1) return 0; work<<<1, 1>>>(); return hipGetLastError() || hipDeviceSynchronize(); }
"""
REAL = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle")

hip_library(name = "work", srcs = ["work.hip"])
cc_binary(name = "main", deps = [":work"])
[runtime_bundle(name = "for_" + gpu, binaries = [":main"], complete = False, gfx = [gpu], runtime = "@rocm//:runtime") for gpu in %s]
"""


@slow
@pytest.mark.bazel(7)
def test_a_kernel_is_compiled_for_its_bundles_gpu_alone(real_bazel, tmp_path_factory):
    bazel, gpus = real_bazel, ["gfx1030", "gfx90a"]
    hip.lock(bazel, hip.manifest("bookworm", gpus), tmp_path_factory)
    bazel.module(hip.INSTALL + hip.REGISTER)
    bazel.write("work.hip", WORK)
    bazel.write("BUILD.bazel", hip.LOADS + REAL % gpus)
    mock = launcher(bazel, "mock_gpu")
    bazel("build", *[f"//:for_{gpu}" for gpu in gpus])
    for gpu in gpus:
        program = bazel.workspace / f"bazel-bin/for_{gpu}/bin/main"
        assert hip.registered(program, [gpu]) == [{"work"}]
        assert dispatched(started(mock, f"--gfx={gpu}", program, "launch")) == {(gpu, "work"): 1}
    assert not list(bazel.output_base.glob("execroot/_main/bazel-out/*-ST-*/bin/external/*rocm/runtime/lib/*.so.?"))
