"""Workspaces with Debian's real HIP compiler, and a look at the device code that a program registers."""

import contextlib
import fcntl
import functools
import os
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from support.inputs import debian, debian_sources
from support.libs import library
from support.mock import dispatched
from support.tool import Tool

INSTALL = """
rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
rocm.install(name = "rocm", manifest = "//:accel.toml", lock = "//:accel.lock.json")
use_repo(rocm, "rocm")
"""
REGISTER = 'register_toolchains("@rocm//:hip_toolchain")\n'
LOADS = """
load("@rules_accel//bazel:hip.bzl", "hip_code_object", "hip_library")
load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
"""

# Takes the place of HIP's registration, and saves what the program gives it.
SPY = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <fcntl.h>
struct Wrapper { int magic, version; const char* bundle; };
static long modules;
void* __hipRegisterFatBinary(struct Wrapper* wrapper) {
  char name[32];
  sprintf(name, "%ld.bundle", ++modules);
  int file = open(name, O_WRONLY | O_CREAT, 0644);
  // The size is not given. Writing stops at the end of mapped memory, or well past any test's bundle.
  for (long at = 0; at < 16 << 20 && write(file, wrapper->bundle + at, 4096) == 4096; at += 4096) {}
  close(file);
  return (void*)modules;
}
void __hipRegisterFunction(void* module, void* stub, char* unused, const char* name) {
  printf("registered %ld %s\n", (long)module, name);
}
void __hipRegisterVar(void* module, void* shadow, char* unused, const char* name) {
  printf("registered %ld %s\n", (long)module, name);
}
void __hipUnregisterFatBinary(void* module) {}
"""


def manifest(suite, gfx, packages=("libamdhip64-dev",), url=None):
    debian(suite, "hipcc", *packages)
    head = f"packages = {list(packages)}\n[rocm]\ngfx = {list(gfx)}\ncompiler = true\n"
    return head + debian_sources(suite, url)


@contextlib.contextmanager
def scan_cache(tmp_path_factory):
    """A cache that all the workers of a run take turns at, so that each real package is scanned once."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "hip-cache"
    folder.mkdir(exist_ok=True)
    with (folder / "turn").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        yield folder


def lock(bazel, text, tmp_path_factory, *flags):
    bazel.write("accel.toml", text)
    with scan_cache(tmp_path_factory) as cache:
        Tool(cache)("lock", *flags, cwd=bazel.workspace, env={"XDG_CACHE_HOME": str(cache)}, timeout=1500)


def dispatches(bazel, target, *flags):
    """Runs a program on the mock, and returns how often that saw each kernel."""
    return dispatched(bazel("run", "--run_under=@rocm//:mock_gpu", target, *flags).stderr)


def decompressed(bundle):
    if not bundle.startswith(b"CCOB"):
        return bundle
    version, method = struct.unpack_from("<HH", bundle, 4)
    (size,), start = struct.unpack_from("<I" if version == 2 else "<Q", bundle, 8), 24 if version == 2 else 32
    assert method == 1
    return subprocess.run(["zstd", "-dc"], input=bundle[start:size], stdout=subprocess.PIPE, check=True).stdout


@functools.cache
def defined_symbols(code_object):
    with tempfile.NamedTemporaryFile() as file:
        file.write(code_object)
        file.flush()
        listing = subprocess.check_output(["readelf", "-W", "--dyn-syms", file.name], text=True)
    rows = [line.split() for line in listing.splitlines()]
    return {row[-1] for row in rows if len(row) >= 8 and row[0][0].isdigit() and row[6] != "UND"}


def code_objects(bundle):
    """The code object for each GPU target of a bundle."""
    bundle, found, at = decompressed(bundle), {}, 32
    assert bundle.startswith(b"__CLANG_OFFLOAD_BUNDLE__")
    for _ in range(struct.unpack_from("<Q", bundle, 24)[0]):
        offset, size, length = struct.unpack_from("<QQQ", bundle, at)
        name, at = bundle[at + 24 : at + 24 + length].decode(), at + 24 + length
        if target := re.search(r"gfx.*", name):
            found[target[0]] = bundle[offset : offset + size]
    return found


def registered(program, gfx, loader=()):
    """Starts a program, and returns the kernels and variables that it registers, as one set for each module.

    Each must be in the bundle that it is registered with, for exactly these targets.
    """
    with tempfile.TemporaryDirectory() as folder:
        spy = Path(folder, "libspy.so")
        spy.write_bytes(library("libspy.so", SPY))
        env = {"LD_PRELOAD": str(spy)}
        output = subprocess.run(
            [*loader, program], env=env, cwd=folder, check=True, capture_output=True, text=True
        ).stdout
        modules = {}
        for module, name in re.findall(r"^registered (\d+) (\S+)", output, re.MULTILINE):
            modules.setdefault(module, set()).add(name)
        for module, names in modules.items():
            objects = code_objects(Path(folder, f"{module}.bundle").read_bytes())
            assert set(objects) == set(gfx)
            for target, code in objects.items():
                assert names <= defined_symbols(code), target
    return sorted(modules.values(), key=sorted)


# With `rdc`: a device function and a device variable, and a kernel in another file that uses both.
MATH = """#include <hip/hip_runtime.h>
__device__ float bias;
__device__ float shift(float x) { return x + bias; }
void Math() {}
"""


def user_of_math(kernel):
    return f"""#include <hip/hip_runtime.h>
__device__ float shift(float x);
extern "C" __global__ void {kernel}(float* x) {{ *x = shift(*x); }}
"""
