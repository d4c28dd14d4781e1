"""Making an SDK folder, and using it as the guide does."""

import re
import shlex

from support.docs import snippet
from support.inputs import CACHE
from support.user import shell

GUIDE = "guides/sdk.md"
# A user's machine has CMake, and none of the tests' own variables.
MACHINE = {"PATH": f"{CACHE}/cmake/bin:/usr/bin:/bin", "ROCM_PATH": None, "HIP_PATH": None}
POISON = {
    "bin/hipcc": "#!/bin/sh\nexit 1",
    "bin/hipconfig": "#!/bin/sh\nexit 1",
    "bin/.hipVersion": "HIP_VERSION_MAJOR=9\nHIP_VERSION_MINOR=0\nHIP_VERSION_PATCH=0",
    "llvm/bin/clang++": "#!/bin/sh\nexit 1",
    "amdgcn/bitcode/ocml.bc": "not bitcode",
    "include/hip/hip_runtime.h": "#error the other ROCm",
    "include/hip/hip_version.h": "#error the other ROCm",
    "lib/libamdhip64.so": "not a library",
    **{
        f"lib/cmake/{name}/{name.lower()}-config.cmake": 'message(FATAL_ERROR "the other ROCm")'
        for name in ["hip", "hip-lang", "amd_comgr", "hsa-runtime64", "AMDDeviceLibs"]
    },
}


def kernel():
    return snippet("../README.md", "// twice.hip")


def beside_another_rocm(script, lines, folder):
    """Runs a script after the lines that `sdk` printed, where /opt/rocm breaks whatever uses it."""
    for path, text in POISON.items():
        file = folder / "opt/rocm" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + "\n")
        file.chmod(0o755)
    inside = f"mount --bind opt /opt\n{lines}\n{script}"
    return shell(f"unshare -rm bash -eo pipefail -c {shlex.quote(inside)}", folder, MACHINE)


def cmake_entries(lines):
    return re.search(r"^# For CMake:(.*)", lines, re.MULTILINE)[1]


def contents(folder):
    """Each file's bytes and run bit, and each link's target."""
    found = {}
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        if path.is_symlink():
            found[name] = str(path.readlink())
        elif path.is_file():
            found[name] = (path.read_bytes(), bool(path.stat().st_mode & 0o100))
    return found
