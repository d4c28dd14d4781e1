"""One HIP compile: the command of `hip_library`'s action, without Bazel's sandbox, beside clang and hipcc."""

import json
import os
import re
import subprocess
from pathlib import Path

from benches.bazel_rows import INSTALL, bazel, locked, start, stop
from benches.harness import Contender, Row, run
from benches.inputs import LIBRARIES, derived
from support import hip
from support.inputs import ROOT, debian

GFX = ["gfx1030", "gfx90a"]
EXAMPLE = ROOT / "examples/hip"
BUILD = hip.LOADS + 'hip_library(name = "saxpy", srcs = ["saxpy.hip"], hdrs = ["saxpy.h"])'


def kernels(folder: Path, _stdout: str) -> object:
    """The kernels in `saxpy.o`, for each GPU."""
    run(["objcopy", "--dump-section", ".hip_fatbin=bundle", "saxpy.o"], folder)
    objects = hip.code_objects((folder / "bundle").read_bytes())
    return {gfx: sorted(name for name in hip.defined_symbols(objects[gfx]) if name.endswith(".kd")) for gfx in GFX}


def action(scratch: Path) -> Contender:
    files = locked(hip.manifest("bookworm", GFX), scratch)
    files |= {"MODULE.bazel": INSTALL + hip.REGISTER, "BUILD.bazel": BUILD}
    start(files | {name: (EXAMPLE / name).read_text() for name in ["saxpy.hip", "saxpy.h"]}, scratch)
    try:
        run(bazel("build", "-c", "opt", "--norun_validations", "//:saxpy"), scratch)
        query = bazel("aquery", "-c", "opt", 'mnemonic("HipCompile", //:saxpy)', "--output=jsonproto")
        (found,) = json.loads(run(query, scratch))["actions"]
    finally:
        stop(scratch)
    execroot = scratch / "output/execroot/_main"
    (out,) = execroot.glob("bazel-out/*/bin/_hip/saxpy/objects/saxpy.hip.o")

    def clear(_folder: Path) -> None:
        for path in [out, out.with_name("saxpy.hip.unused.txt")]:
            path.unlink()

    def outcome(folder: Path, stdout: str) -> object:
        (folder / "saxpy.o").write_bytes(out.read_bytes())
        return kernels(folder, stdout)

    return Contender("accel-repo", ["env", "-i", "-C", execroot, *found["arguments"]], outcome, before=clear)


def unpack_compiler(out: Path) -> None:
    """Debian's packages as they would be installed, but for the system's own."""
    for deb in debian("bookworm", "hipcc")[1]:
        if not re.match(r"lib(c6|stdc|gcc)|linux-libc|perl|libperl|python|libpython", deb.name):
            subprocess.run(["dpkg-deb", "-x", deb, out], check=True)


def compile_kernel(scratch: Path) -> list[Contender]:
    tree = derived("hipcc-bookworm", unpack_compiler)
    llvm, bitcode = tree / "usr/lib/llvm-15/bin", tree / LIBRARIES / "amdgcn/bitcode"
    env = {"LD_LIBRARY_PATH": str(tree / LIBRARIES), "PATH": os.defpath}
    flags = [*(f"--offload-arch={gfx}" for gfx in GFX), "-std=c++17", "-O2", "-DNDEBUG", "-fPIC"]
    flags += [f"--rocm-path={tree}/usr", "-c", str(EXAMPLE / "saxpy.hip"), "-o", "saxpy.o"]
    clang = [str(llvm / "clang"), f"--rocm-device-lib-path={bitcode}", "--hip-version=5.2.21153", "-x", "hip", *flags]
    hipcc_env = {"DEVICE_LIB_PATH": bitcode, "HIP_CLANG_PATH": tree / "usr/bin", "ROCM_PATH": tree / "usr"}
    hipcc_env |= {"PERL5LIB": tree / "usr/share/perl5"}
    hipcc = [str(tree / "usr/bin/hipcc"), "--hip-version=5.2.21153", *flags]
    env_with_paths = env | {"HIP_PLATFORM": "amd"} | {name: str(path) for name, path in hipcc_env.items()}
    return [
        action(scratch),
        Contender("clang", clang, kernels, env=env),
        Contender("hipcc", hipcc, kernels, env=env_with_paths),
    ]


ROWS = [Row("hip", "Compile `examples/hip`'s kernel for two GPUs: the action's command", compile_kernel)]
