"""Debian's real `hipcc` of ROCm 7, as dpkg unpacks it, and a source to compare it with `hip_library` on."""

import hashlib
import re
import subprocess
import tempfile
from pathlib import Path

from support import hip
from support.inputs import debian

PACKAGES = ("libamdhip64-dev", "librocprim-dev")
# rocPRIM's kernels are templates, so this compiles its scan and its reduction.
SOURCE = """#include <hip/hip_runtime.h>
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_scan.hpp>

hipError_t ScanAndSum(void* scratch, size_t size, float* x, float* y, size_t count) {
  hipError_t status = rocprim::inclusive_scan(scratch, size, x, y, count);
  return status ? status : rocprim::reduce(scratch, size, y, x, count);
}
"""
# What `bazel build -c opt` means for device code.
FLAGS = ["-std=c++17", "-O3", "-DNDEBUG", "-fPIC", "--offload-compress"]


def unpack(root):
    """All but the C and C++ headers, which are the host's on both sides."""
    for deb in debian("experimental", "hipcc", "dash", *PACKAGES)[1]:
        if not re.match(r"(lib(c6|stdc\+\+-\d+|gcc-\d+|objc-\d+|clang-rt-\d+)|linux-libc)-dev", deb.name):
            subprocess.run(["dpkg-deb", "-x", deb, root], check=True)
    for name in ["bin", "lib", "lib64"]:
        (root / name).symlink_to(f"usr/{name}")
    for name in ["dev", "proc", "tmp", "work", "host/usr/include", "host/usr/lib/gcc"]:
        (root / name).mkdir(parents=True, exist_ok=True)


def command(root, gfx, program=("hipcc",)):
    """Compiles `scan.hip` in the current folder to `scan.hip.o`."""
    bitcode = "/" + str(next(root.glob("usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode")).relative_to(root))
    mounts = [
        "--ro-bind",
        str(root),
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
        "--tmpfs",
        "/tmp",
        "--bind",
        ".",
        "/work",
    ]
    mounts += [word for path in ["/usr/include", "/usr/lib/gcc"] for word in ["--ro-bind", path, f"/host{path}"]]
    flags = [
        "--sysroot=/host",
        "--rocm-path=/usr",
        "--rocm-device-lib-path=" + bitcode,
        *FLAGS,
        *(f"--offload-arch={gpu}" for gpu in gfx),
        "-c",
        "scan.hip",
        "-o",
        "scan.hip.o",
    ]
    return ["bwrap", *mounts, "--chdir", "/work", "--clearenv", "--setenv", "PATH", "/usr/bin", *program, *flags]


def section(elf, name):
    """llvm-objcopy reads any machine's files."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_bytes(elf)
        subprocess.run(["llvm-objcopy", f"--dump-section={name}=out", "in", "copy"], cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def machine_code(path):
    """The hash of each GPU's instructions and kernel metadata in an object."""
    objects = hip.code_objects(section(path.read_bytes(), ".hip_fatbin"))
    return {
        gpu: hashlib.sha256(section(code, ".text") + section(code, ".note")).hexdigest()
        for gpu, code in objects.items()
    }
