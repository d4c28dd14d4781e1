"""Debian's real ROCm as an SDK folder. What hipcc and CMake build from it must dispatch on the mock."""

import json
import os
import re
import shlex
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from support import hip, sdk
from support.bazel import WITH_REAL_RULES, Bazel, allowed
from support.docs import snippet
from support.full_run import slow
from support.inputs import debian
from support.mock import dispatched, launcher, started
from support.needs import need_namespaces
from support.stacks import XLA
from support.tool import Tool

pytestmark = pytest.mark.xdist_group("sdk")

SUITES = {"bookworm": ("gfx90a", ["libamdhip64-dev"]), "experimental": ("gfx942", XLA)}
HOST_CODE = """
#include <hip/hip_runtime_api.h>
int main() { void* x; return hipMalloc(&x, 64) || hipMemset(x, 0, 64) || hipDeviceSynchronize(); }
"""
LIBRARIES = {
    **{name: f"roc::{name}" for name in ["rocblas", "hipblas", "hipblaslt", "hipsolver", "hipsparse", "rocfft"]},
    **{name: f"roc::{name}" for name in ["rocrand", "rocsolver"]},
    **{name: f"hip::{name}" for name in ["hipfft", "hiprand"]},
    # These are device code, which the host's compiler cannot take.
    **{name: "" for name in ["hipcub", "rocprim"]},
    "hiprtc": "hiprtc::hiprtc",
    "miopen": "MIOpen",
    "rccl": "roc::rccl",
    "rocm_smi": "rocm_smi64",
}
GEMM = """
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>
int main() {
  rocblas_handle handle;
  float *x, one = 1;
  return hipMalloc((void**)&x, 64 * 64 * 4) || rocblas_create_handle(&handle) ||
         rocblas_sgemm(handle, rocblas_operation_none, rocblas_operation_none, 64, 64, 64, &one, x, 64, x, 64, &one, x, 64);
}
"""
AT_RUN_TIME = r"""
#include <hip/hiprtc.h>
int main() {
  hiprtcProgram program;
  const char *option = "--gpu-architecture=gfx942", *source = "#include <stdint.h>\n__global__ void k(uintmax_t* x) { *x = 1; }";
  return hiprtcCreateProgram(&program, source, "k.hip", 0, 0, 0) || hiprtcCompileProgram(program, 1, &option);
}
"""


@pytest.fixture(scope="module", params=["bookworm", pytest.param("experimental", marks=slow)])
def rocm(request, tmp_path_factory):
    """A folder that has been moved to a path with a space, and a hub of the same lock."""
    if not allowed(WITH_REAL_RULES[1:]):
        pytest.skip("needs Bazel 8")
    gpu, packages = SUITES[request.param]
    bazel = Bazel(WITH_REAL_RULES[1], tmp_path_factory.mktemp("sdk"))
    bazel.module(hip.INSTALL)
    hip.lock(bazel, hip.manifest(request.param, [gpu], packages), tmp_path_factory)
    tool, folder = Tool(bazel.folder), bazel.folder / "my rocm"
    tool("sdk", bazel.folder / "first", cwd=bazel.workspace, timeout=1500)
    (bazel.folder / "first").rename(folder)
    again = tool("sdk", folder, cwd=bazel.workspace)
    assert "is unchanged" in again.stderr
    mock = launcher(bazel, "mock_gpu")
    yield SimpleNamespace(
        suite=request.param, gpu=gpu, bazel=bazel, tool=tool, folder=folder, lines=again.stdout, mock=mock
    )
    bazel.stop()
    shutil.rmtree(bazel.folder)


@pytest.fixture
def build(rocm, tmp_path):
    need_namespaces()
    (tmp_path / "twice.hip").write_text(sdk.kernel())
    return lambda script: sdk.beside_another_rocm(script, rocm.lines, tmp_path)


def on_mock(rocm, program, *from_host):
    """What it dispatches. The mock reports each ROCm file that is not the hub's, and those must be the folder's."""
    report = started(rocm.mock, program)
    outside = re.findall(r"^ +(/.*)", report, re.MULTILINE)
    assert outside and all(path.startswith((f"{rocm.folder}/", *from_host)) for path in outside), report
    return {name for _, name in dispatched(report)}


def test_the_check_passes_and_the_c_library_stays_out(rocm):
    verdict = json.loads(
        rocm.tool("check", rocm.folder, "--lock", rocm.bazel.workspace / "accel.lock.json", "--json").stdout
    )
    assert verdict["findings"] == [] and len(verdict["files"]) > 50
    for pattern in ["include/std*.h", "include/c++", "include/linux", "lib/libc.*", "lib/libstdc++*"]:
        assert not list(rocm.folder.glob(pattern))


def test_hipcc_and_the_compilers_tools(rocm, build, tmp_path):
    said = build(
        snippet(sdk.GUIDE, "hipcc twice.hip -o")
        + """ln -s "$ROCM_PATH/bin/amdclang++" amdclang++
        ROCM_PATH=/opt/rocm ./amdclang++ -Werror --cuda-device-only --no-gpu-bundle-output -c twice.hip -o twice.co
        "$ROCM_PATH/llvm/bin/llvm-objdump" -d twice.co"""
    )
    assert "s_endpgm" in said and "warning" not in said
    assert on_mock(rocm, tmp_path / "twice") == {"_Z5twicePf"}


def test_cmake_with_the_language_hip(rocm, build, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(snippet(sdk.GUIDE, "# CMakeLists.txt"))
    script = snippet(sdk.GUIDE, "cmake -S", {"gfx942": rocm.gpu})
    assert sdk.cmake_entries(rocm.lines) in script
    # rules_foreign_cc passes on this flag of gcc's.
    assert "The HIP compiler identification is Clang" in build(f'export LDFLAGS="-pass-exit-codes $LDFLAGS"\n{script}')
    assert on_mock(rocm, tmp_path / "build/twice") == {"_Z5twicePf"}


def test_cmake_with_the_hosts_compiler(rocm, build, tmp_path):
    libraries = LIBRARIES if rocm.suite == "experimental" else {}
    text = "cmake_minimum_required(VERSION 3.21)\nproject(x CXX)\n"
    text += "".join(f"find_package({name} REQUIRED)\n" for name in ["hip", *libraries])
    text += f"link_libraries(hip::host {' '.join(libraries.values())})\n"
    programs = {"host": HOST_CODE} | ({"gemm": GEMM, "hiprtc": AT_RUN_TIME} if libraries else {})
    for name, source in programs.items():
        (tmp_path / f"{name}.cc").write_text(source)
        text += f"add_executable({name} {name}.cc)\n"
    (tmp_path / "CMakeLists.txt").write_text(text)
    build(f"cmake -B build {sdk.cmake_entries(rocm.lines)} && cmake --build build")
    on_mock(rocm, tmp_path / "build/host")
    if libraries:
        assert any(name.startswith("Cijk_") for name in on_mock(rocm, tmp_path / "build/gemm"))
        # The C library's headers are the host's.
        on_mock(rocm, tmp_path / "build/hiprtc", "/usr/include")
        # This machine's glibc is too old for the folder. It has no GPU, which each says once it has started.
        said = build('rocminfo || true; "$ROCM_PATH/lib/accel/run" build/host || echo "status $?"')
        assert "ROCk module" in said and "status 1\n" in said


def test_hipcc_gives_the_device_code_and_the_dependencies_that_the_vendors_does(rocm, build, tmp_path):
    for deb in debian(rocm.suite, "hipcc")[1]:
        if deb.name.startswith("hipcc_"):
            subprocess.run(["dpkg-deb", "-x", deb, tmp_path / "vendor"], check=True)
    (tmp_path / "k.cpp").write_text(
        sdk.kernel() + "__device__ int f(int x) { return x * x; } __global__ void g(int* x) { *x = f(*x); }"
    )
    # The vendor's needs a path with no space, Perl's modules, and the names that Debian gives clang.
    script = f"""ln -s "$ROCM_PATH" rocm; mkdir clang; echo 'sub uri_encode {{}} 1;' > Encode.pm
        for name in clang++ clang++-15; do printf '#!/bin/sh\\nexec $ROCM_PATH/llvm/bin/clang++ "$@"' > clang/$name; done
        chmod +x clang/*; export ROCM_PATH=$PWD/rocm HIP_PATH=$PWD/rocm HIP_CLANG_PATH=$PWD/clang HIP_PLATFORM=amd
        flags="--genco --amdgpu-target={rocm.gpu} -cuid=1 k.cpp"
        hipcc $flags -o ours.co; rocm/lib/accel/run vendor/usr/bin/hipcc $flags -o vendors.co
        flags="--offload-arch={rocm.gpu} k.cpp -M"
        hipcc $flags -o ours.d; rocm/lib/accel/run vendor/usr/bin/hipcc $flags -o vendors.d"""
    build(script)
    ours, vendors = (
        {os.path.basename(word) for word in shlex.split((tmp_path / name).read_text())}
        for name in ["ours.d", "vendors.d"]
    )
    assert "k.cpp" in ours and ours == vendors
    ours, vendors = (hip.code_objects((tmp_path / name).read_bytes()) for name in ["ours.co", "vendors.co"])
    assert ours and ours == vendors


def assert_assembles(rocm, *flags):
    rocm.bazel.write("BUILD.bazel", snippet(sdk.GUIDE, "# BUILD.bazel"))
    rocm.bazel.write("twice.hip", sdk.kernel())
    said = rocm.bazel("build", "//:assembly", *flags).stderr
    assert f"amdgcn-amd-amdhsa--{rocm.gpu}" in (rocm.bazel.workspace / "bazel-bin/twice.s").read_text()
    return said


def test_a_genrule_in_the_sandbox(rocm):
    assert "-sandbox" in assert_assembles(rocm)


def test_a_genrule_on_a_remote_executor(rocm, executor):
    flags = [f"--remote_executor={executor.url}", "--spawn_strategy=remote", "--action_env=AGAIN=1"]
    assert re.search(r"\d+ remote\b", assert_assembles(rocm, *flags))


def test_xlas_needs_that_debian_cannot_meet(rocm):
    said = rocm.tool.fails("sdk", rocm.folder, "--for", "xla", cwd=rocm.bazel.workspace)
    (unmet,) = re.findall(r"needs (.*); no package", said)
    assert all(re.search("hsakmt|roctracer|rocprofiler", file) for file in unmet.split(", "))
    assert ("add `librocblas-dev`" in said, "; add" in said) == (rocm.suite == "bookworm",) * 2
