"""Both of clang's offload drivers, with Debian's newest compilers and ROCm 7 on the mock."""

import json
import re
import subprocess

import pytest

from hip.workspace import compiler_folder, kernel, launching, write
from support import hip
from support.debs import AptRepository
from support.full_run import slow
from support.inputs import debian
from support.mock import dispatched

pytestmark = [slow, pytest.mark.xdist_group("drivers")]

GFX = ["gfx942", "gfx950"]
BUILD = """
hip_library(name = "plain", srcs = ["plain.hip", "no_kernel.hip"])
hip_library(name = "math", srcs = ["math.hip"], rdc = True)
hip_library(name = "solver", srcs = ["solver.hip", "no_kernel.hip"], rdc = True, deps = [":math"])
hip_library(name = "unrelated", srcs = ["unrelated.hip"], rdc = True)
hip_code_object(name = "module", srcs = ["loaded.hip"], deps = [":math"])
hip_library(name = "narrow", srcs = ["math.hip"], rdc = True, gfx = ["gfx942"])
hip_library(name = "wide", srcs = ["solver.hip"], rdc = True, deps = [":narrow"])
cc_binary(name = "main", srcs = ["main.cc", "loader.cc"], data = [":module"], deps = [":plain", ":solver", ":unrelated"])
"""
SOLVER = """#include <hip/hip_runtime.h>
extern __device__ float bias;
__constant__ int table[3];
__device__ float shift(float x);
extern "C" __global__ void solve(float* x) { if (x) *x = shift(*x) + table[1]; }
size_t SizeOfBias();
int Launch_solve() {
  size_t size = 0;
  if (hipGetSymbolSize(&size, HIP_SYMBOL(table)) || size != 12 || SizeOfBias() != 4) return 1;
  solve<<<1, 1>>>(nullptr);
  return hipGetLastError() || hipDeviceSynchronize();
}
"""
MATH = (
    hip.MATH + "size_t SizeOfBias() { size_t size = 0; return hipGetSymbolSize(&size, HIP_SYMBOL(bias)) ? 0 : size; }"
)
LOADER = """#include <hip/hip_runtime_api.h>
int Launch_loaded() {
  hipModule_t module;
  hipFunction_t function;
  float* x = nullptr;
  void* arguments[] = {&x};
  return hipModuleLoad(&module, "module.co") || hipModuleGetFunction(&function, module, "loaded") ||
         hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr) || hipDeviceSynchronize();
}
"""
NEW_DRIVER = "--@rules_accel//bazel:hip_copts=--offload-new-driver"


def lock_with_clang(bazel, version, tmp_path_factory):
    """Debian's `hipcc` says which clang goes with HIP, so one that depends on another makes that the release's."""
    compiler = [f"{name}-{version}" for name in ["clang", "clang-tools", "lld", "llvm"]]
    debian("experimental", *compiler)
    manifest = hip.manifest("experimental", GFX)
    (bitcode,) = {
        deb.name.split("_")[0] for deb in debian("experimental", "hipcc")[1] if "rocm-device-libs" in deb.name
    }
    own = AptRepository(tmp_path_factory.getbasetemp() / f"clang-{version}")
    own.add("hipcc", "99", depends=", ".join([*compiler, bitcode, "libamdhip64-dev"])).publish()
    hip.lock(bazel, manifest + own.source() + "priority = 700\n", tmp_path_factory)
    bazel.module(hip.INSTALL + hip.REGISTER)


def programs_started(bazel, targets, flags, trace):
    """Repeats the compiler's actions under strace."""
    bazel("build", *targets, *flags)
    query = f'outputs(".*\\.(o|co|host|gfx942)", mnemonic("Hip.*", {" + ".join(targets)}))'
    strace = ["/usr/bin/strace", "-f", "-A", "-o", trace, "-e", "trace=execve", "-e", "status=successful"]
    execroot = bazel.output_base / "execroot/_main"
    subprocess.run(["chmod", "-R", "u+w", bazel.workspace / "bazel-bin/"], check=True)
    for action in json.loads(bazel("aquery", query, "--output=jsonproto", *flags).stdout)["actions"]:
        env = {pair["key"]: pair["value"] for pair in action.get("environmentVariables", [])}
        tool, command, request, *rest = action["arguments"]
        trace.with_name("request").write_text(request)
        subprocess.run([*strace, tool, command, trace.with_name("request"), *rest], cwd=execroot, env=env, check=True)
    return set(re.findall(r'execve\("([^"]+)"', trace.read_text()))


@pytest.mark.parametrize(("version", "flags", "is_new"), [(23, [], False), (23, [NEW_DRIVER], True), (24, [], True)])
def test_plain_sources_rdc_and_code_objects_dispatch(bazel8, tmp_path_factory, tmp_path, version, flags, is_new):
    bazel, names = bazel8, ["plain", "solve", "unrelated", "loaded"]
    lock_with_clang(bazel, version, tmp_path_factory)
    files = {
        "plain_hip": kernel("plain"),
        "unrelated_hip": kernel("unrelated"),
        "no_kernel_hip": "static int idle = 1;",
    }
    files |= {"math_hip": MATH, "solver_hip": SOLVER, "loaded_hip": hip.user_of_math("loaded"), "loader_cc": LOADER}
    write(bazel, BUILD, main_cc=launching(*names), **files)
    flags = [*flags, "--copt=-Wno-unused-variable"]

    assert "warning" not in bazel("build", "//:main", *flags).stderr
    for gpu in GFX:
        report = bazel("run", f"--run_under=@rocm//:mock_gpu --gfx {gpu} --", "//:main", *flags).stderr
        assert dispatched(report) == {(gpu, name): 1 for name in names}
    assert f"clang version {version}" in subprocess.check_output(
        [compiler_folder(bazel) / "bin/clang", "--version"], text=True
    )
    relocatable = (bazel.workspace / "bazel-bin/_hip/math/objects/math.hip.rdc.o").read_bytes()
    assert (b".llvm.offloading" in relocatable) == is_new
    assert "is compiled for gfx950, but its dependency" in bazel.fails("build", "//:wide", *flags)
    assert all(
        "s_endpgm" in path.read_text() for path in bazel.files("//:unrelated", "--output_groups=assembly", *flags)
    )

    started = programs_started(bazel, ["//:plain", "//:unrelated", "//:module"], flags, tmp_path / "trace")
    assert any(path.endswith("lld") for path in started)
    assert [path for path in started if "hip_compiler" not in path and "accel-repo" not in path] == []
