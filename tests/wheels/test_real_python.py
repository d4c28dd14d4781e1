"""The real hip-python and triton, on Debian's ROCm 7 and the mock."""

import shutil

import pytest

from support import hip
from support.full_run import slow
from support.inputs import debian, debian_sources, real_wheel
from support.mock import dispatched, launcher, started

PACKAGES = ["libamdhip64-7", "libhiprtc7", "libhiprtc-builtins7"]
BUILD = """
load("@rules_accel//bazel:python.bzl", "py_import")
load("@rules_python//python:defs.bzl", "py_binary", "py_library")

# As rules_python's `pip` offers a wheel.
py_library(name = "pip", data = glob(["site-packages/**"]), imports = ["site-packages"])
py_binary(name = "unedited", srcs = ["main.py"], main = "main.py", deps = [":pip", "@rocm//:python"])

py_import(name = "wheel", wheel = "the.whl", runtime = "@rocm//:runtime")
py_binary(name = "edited", srcs = ["main.py"], main = "main.py", deps = [":wheel"])
"""
HIP_PYTHON = """
from hip import hip, hiprtc

def value(result):
    assert int(result[0]) == 0, result
    return result[-1]

program = value(hiprtc.hiprtcCreateProgram(b'extern "C" __global__ void hello() {}', b"hello.hip", 0, [], []))
value(hiprtc.hiprtcCompileProgram(program, 1, [b"--offload-arch=gfx942"]))
code = bytearray(value(hiprtc.hiprtcGetCodeSize(program)))
value(hiprtc.hiprtcGetCode(program, code))
kernel = value(hip.hipModuleGetFunction(value(hip.hipModuleLoadData(code)), b"hello"))
value(hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None))
value(hip.hipDeviceSynchronize())
"""
# triton's own choice of a driver asks PyTorch.
TRITON = """
from triton.backends.amd.driver import HIPUtils

assert HIPUtils().get_device_properties(0)["arch"].startswith("gfx942")
"""
MAPPED = 'print("HIP is", *{line.split()[-1] for line in open("/proc/self/maps") if "libamdhip64.so.7" in line})'


@slow
@pytest.mark.parametrize(
    ("name", "versions", "main", "kernels"),
    [("hip-python", "==7.2.2.*", HIP_PYTHON, {("gfx942", "hello"): 1}), ("triton", "==3.9.0", TRITON, {})],
    ids=["hip-python", "triton"],
)
def test_a_real_wheel_reaches_the_gpu(name, versions, main, kernels, bazel8, tool, tmp_path, tmp_path_factory):
    debian("experimental", *PACKAGES)
    hip.lock(
        bazel8, f'packages = {PACKAGES}\nrocm.gfx = ["gfx942"]\n{debian_sources("experimental")}', tmp_path_factory
    )
    bazel8.module(hip.INSTALL)
    shutil.copy(real_wheel(name, versions), bazel8.workspace / "the.whl")
    tool("unpack", bazel8.workspace / "the.whl", "--out", bazel8.workspace / "site-packages")
    bazel8.write("main.py", main + MAPPED)
    bazel8.write("BUILD.bazel", BUILD)
    mock = launcher(bazel8, "mock_gpu")
    bazel8("build", "//:all")
    for program in ["unedited", "edited"]:
        env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path / program)}
        said = started(mock, "env", "ROCM_PATH=/opt/rocm", bazel8.workspace / "bazel-bin" / program, env=env)
        assert dispatched(said) == kernels and said.count("/runtime/lib/libamdhip64.so.7\n") == 1, said
