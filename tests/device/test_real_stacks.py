"""Debian's whole ROCm stacks on the mock. The oracle is the same packages as dpkg unpacks them."""

import itertools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

from support import hip
from support.bazel import WITH_REAL_RULES, Bazel, allowed
from support.docs import snippet
from support.full_run import slow
from support.inputs import ROOT, debian, debian_sources
from support.mock import dispatched, launcher, results, started
from support.project import USR_LIB, relocated
from support.stacks import CALLS, STACKS

pytestmark = [slow, pytest.mark.xdist_group("stacks")]

GPU = "gfx90a"
GEMM = r"""
#include <stdio.h>
#include <stddef.h>
int hipMalloc(void*, size_t), hipDeviceSynchronize(void), rocblas_create_handle(void*), rocsparse_create_handle(void*);
int rocblas_sgemm(void*, int, int, int, int, int, float*, float*, int, float*, int, float*, float*, int);
int main(void) {
  void *handle, *sparse;
  float *x, one = 1;
  return hipMalloc(&x, 64 * 64 * 4) || rocsparse_create_handle(&sparse) || rocblas_create_handle(&handle) ||
         rocblas_sgemm(handle, 111, 111, 64, 64, 64, &one, x, 64, x, 64, &one, x, 64) || hipDeviceSynchronize();
}
"""
ORDERS = list(itertools.permutations(["@rocm//:amdhip64", "@rocm//:rocsparse", "@rocm//:rocblas"]))
INCLUDES = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char** words) {
  void *hiprtc = dlopen(words[1], RTLD_NOW), *program;
  int (*create)() = dlsym(hiprtc, "hiprtcCreateProgram"), (*compile)() = dlsym(hiprtc, "hiprtcCompileProgram");
  const char *option = "--gpu-architecture=gfx90a";
  const char *source = "#include <stdint.h>\n#include <stddef.h>\n__global__ void k(uintmax_t* x) { *x = sizeof(max_align_t); }";
  return create(&program, source, "k.hip", 0, NULL, NULL) || compile(program, 1, &option);
}
"""
LARGE_STORAGE = r"""
#include <stddef.h>
int hipMalloc(void*, size_t), hipMemset(void*, int, size_t), hipDeviceSynchronize(void);
__thread void* storage[64 << 10];
int main(void) { return hipMalloc(storage, 64) || hipMemset(*storage, 0, 64) || hipDeviceSynchronize(); }
"""
BUILD = f"""
load("@rules_cc//cc:defs.bzl", "cc_binary")

[cc_binary(name = "gemm%d" % n, srcs = ["gemm.c"], deps = list(order)) for n, order in enumerate({ORDERS})]
cc_binary(name = "storage", srcs = ["storage.c"], deps = ["@rocm//:amdhip64"])
cc_binary(name = "includes", srcs = ["includes.c"], linkopts = ["-ldl"])
"""
SYSTEM = ("libc6", "libstdc++6", "libgcc-s1")
# What a process opens that is neither a kernel nor data: libraries, the machine, and its own files. Comgr's clang
# also reads the version of any HIP that it finds installed, but hiprtc overrides that with `--hip-version`.
INCIDENTAL = re.compile(r"^/(proc|sys|dev|tmp|etc|calls|mock)\b|\.so(\.\d+)*(\.\w+)?$|/gconv/|/share/hip/version$")


def workspace(suite, packages, gfx, tmp_path_factory):
    versions = allowed(WITH_REAL_RULES) or pytest.skip("needs a Bazel with real C++ rules")
    bazel = Bazel(versions[-1], tmp_path_factory.mktemp("bazel"))
    debian(suite, *packages)
    hip.lock(bazel, f"packages = {list(packages)}\n[rocm]\ngfx = {gfx}\n{debian_sources(suite)}", tmp_path_factory)
    bazel.module(hip.INSTALL)
    return bazel


@pytest.fixture(scope="module", params=STACKS)
def stack(request, tmp_path_factory):
    bazel = workspace(request.param, STACKS[request.param], [GPU], tmp_path_factory)
    for name, text in {
        "BUILD.bazel": BUILD,
        "gemm.c": GEMM,
        "includes.c": INCLUDES,
        "storage.c": LARGE_STORAGE,
    }.items():
        bazel.write(name, text)
    bazel.suite = request.param
    yield bazel
    bazel.stop()
    shutil.rmtree(bazel.folder)


def test_the_smoke_test_passes(stack):
    table = stack("test", "@rocm//:smoke_test", "--test_output=all").stdout
    print(table)
    assert set(results(table).values()) == {"ok"} and "warning:" not in table
    assert len(results(table)) == len(CALLS) - {"trixie": 4, "experimental": 0}[stack.suite]


def test_a_linked_program_dispatches_a_gemm_in_any_link_order(stack, tmp_path):
    mock = launcher(stack, "mock_gpu")
    stack("build", "//:all")
    programs = [stack.workspace / f"bazel-bin/gemm{n}" for n in range(len(ORDERS))]
    subprocess.run(["cp", "-rLl", programs[0], f"{programs[0]}.runfiles", tmp_path], check=True)
    for program in [*programs, tmp_path / "gemm0"]:
        report = started(mock, program)
        assert [name for _, name in dispatched(report) if name.startswith("Cijk_")] and "warning:" not in report


def test_the_migration_guides_variable_enlarges_the_stacks_of_hips_threads(stack):
    """Debian's HIPs add the storage to the stack, so none of them needs the variable."""
    name, size = snippet("guides/migration.md", "STACK_SIZE").split()[1].split("=")
    command = shutil.which("strace"), "-f", "-e", "clone3", launcher(stack, "mock_gpu"), *stack.files("//:storage")

    def has_such_a_thread(env):
        # With this, HIP starts a thread for each queue.
        trace = started(*command, env={"AMD_DIRECT_DISPATCH": "0"} | env)
        return any(int(size) <= int(found, 16) < 2 * int(size) for found in re.findall(r"stack_size=(\w+)", trace))

    assert has_such_a_thread({name: size}) and not has_such_a_thread({})


def bare_root(folder, bazel, packages):
    """The packages of the lock as dpkg unpacks them, with the mock and the programs that make the calls."""
    for package in json.loads((bazel.workspace / "accel.lock.json").read_text())["packages"]:
        if packages is None or package["name"] in packages:
            subprocess.run(["dpkg-deb", "-x", unquote(urlparse(package["urls"][0]).path), folder], check=True)
    for name in ["lib", "lib64"]:
        (folder / name).exists() or (folder / name).symlink_to(f"usr/{name}")
    native = {"@rules_accel//native:smoke_calls": "calls", "@rules_accel//native:libmock_gpu.so": "mock"}
    for label, name in (native | {"//:includes": "includes"}).items():
        shutil.copy(bazel.files(label)[0], folder / name)
    return folder


def opened_in(root, mock, *command):
    """Runs a command on the mock in a root. Returns what it printed, and the data that it opened, or None if it failed."""
    trace = root.with_suffix(".trace")
    mounts = ["--bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys", "--tmpfs", "/tmp"]
    script = 'exec strace -fzqq -e trace=openat -o "$0" bwrap "$@"'
    script = script.replace('"$@"', '"${@:1:12}" --bind "$ACCEL_MOCK_GPU"{,} --setenv LD_PRELOAD /mock "${@:13}"')
    argv = [mock, "env", "-u", "LD_AUDIT", "-u", "LD_PRELOAD", "-u", "ROCM_PATH", "HOME=/tmp", "bash", "-c", script]
    said = started(*argv, trace, *mounts, "--", *command, status=None, env={"PATH": os.defpath} | SINGLE_RANK)
    lines = trace.read_text().partition('"/mock"')[2].splitlines()
    paths = {found[1] for line in lines if "O_DIRECTORY" not in line and (found := re.search(r'"(/.*?)"', line))}
    return said, {os.path.basename(path) for path in paths if not INCIDENTAL.search(path)}


SINGLE_RANK = next(call["environment"] for call in CALLS if call["name"] == "rccl")


def test_whatever_works_as_dpkg_unpacks_it_works_here_with_the_same_files(stack, tmp_path):
    mock, plain = launcher(stack, "mock_gpu"), bare_root(tmp_path / "plain", stack, None)
    ours = bare_root(tmp_path / "ours", stack, SYSTEM)
    relocated(stack.files("@rocm//:runtime"), "runtime", ours / "some where")

    def library(root, stems):
        folder = root / ("some where/lib" if root == ours else USR_LIB)
        found = [path for stem in stems for path in sorted(folder.glob(f"{stem}.so.[0-9]"))]
        return found and f"/{found[0].relative_to(root)}"

    working = []
    for call in [call for call in CALLS if library(plain, call["libraries"])]:
        outcomes = []
        for root in [plain, ours]:
            libraries = library(root, ["libamdhip64"]), library(root, call["libraries"])
            said, files = opened_in(root, mock, "/calls", *libraries, call["name"], GPU, "ignore")
            outcomes.append((dispatched(said), files))
            assert "Nothing was computed" in said and "returned" not in said.split("mock_gpu: ")[1][-200:], said
        assert outcomes[0] == outcomes[1], call["name"]
        working += [call["name"]] * bool(outcomes[0][0] and outcomes[0][1])
    assert len(working) >= 12

    if stack.suite == "experimental":
        opened = [opened_in(root, mock, "/includes", library(root, ["libhiprtc"]))[1] for root in [plain, ours]]
        assert opened[0] == opened[1] >= {"stdint.h", "stddef.h"}
    shutil.rmtree(tmp_path)


# The GPUs that each HIP has in its own table of processors, as far as this project knows them.
@pytest.mark.parametrize(
    ("suite", "packages"),
    [
        ("bookworm", ["libamdhip64-5", "libhiprtc-builtins5"]),
        ("trixie", ["libamdhip64-5", "libhiprtc-builtins5"]),
        ("sid", ["libamdhip64-6", "libhiprtc6", "libhiprtc-builtins6"]),
        ("experimental", ["libamdhip64-7", "libhiprtc7", "libhiprtc-builtins7"]),
    ],
)
def test_each_gpu_that_a_release_knows(suite, packages, tmp_path_factory):
    bazel = workspace(suite, packages, [], tmp_path_factory)
    try:
        smoke_test, mock = launcher(bazel, "smoke_test"), launcher(bazel, "mock_gpu")
        libraries = Path(f"{smoke_test}.runfiles").glob("*rocm/runtime/lib/*")
        libraries = {path.name.split(".")[0]: path for path in sorted(libraries)}
        (calls,) = bazel.files("@rules_accel//native:smoke_calls")
        table = (ROOT / "src/gpu/target.rs").read_text().split("pub const KNOWN")[1].split(";")[0]
        # A release knows a GPU if HIP, ROCr and the compiler all name it.
        compiler = libraries.get("libLLVM") or next(path for name, path in libraries.items() if "LLVM" in name)
        contents = [
            path.resolve().read_bytes() for path in [libraries["libamdhip64"], libraries["libhsa-runtime64"], compiler]
        ]
        gpus = [gpu for gpu in re.findall(r"gfx\w+", table) if all(gpu.encode() in it for it in contents)]
        # HIP names this one only to refuse it.
        gpus.remove("gfx909")
        assert "older than gfx8" in started(mock, "--gfx", "gfx701", "true", status=1)
        gpus = [gpu for gpu in gpus if not re.fullmatch(r"gfx[67]..", gpu)]
        table = started(smoke_test, "--gfx", ",".join(gpus), status=None)
        print(suite, gpus, table)
        assert len(gpus) > 15 and {gpu for (_, _, gpu), result in results(table).items() if result != "ok"} == set()
        several = ["gfx1030", "gfx90a", "gfx90a", "gfx906"]
        listed = started(mock, "--gfx", ",".join(several), calls, libraries["libamdhip64"])
        assert re.findall(r"^gfx\w+$", listed, re.MULTILINE) == several and "mock_gpu: warning" not in listed
    finally:
        bazel.stop()
        shutil.rmtree(bazel.folder)


def test_on_a_remote_executor(executor, bazel8, tmp_path_factory):
    packages = ["libamdhip64-5", "libhiprtc-builtins5", "librocrand1"]
    debian("trixie", *packages)
    hip.lock(bazel8, f'packages = {packages}\n[rocm]\ngfx = ["{GPU}"]\n{debian_sources("trixie")}', tmp_path_factory)
    bazel8.module(hip.INSTALL)
    bazel8.write(
        "main.c",
        "int hipMalloc(void*, long), hipMemset(void*, int, long); void* x; int main() { return hipMalloc(&x, 64) || hipMemset(x, 0, 64); }",
    )
    bazel8.write(
        "BUILD.bazel",
        'load("@rules_cc//cc:defs.bzl", "cc_test")\ncc_test(name = "test", srcs = ["main.c"], deps = ["@rocm//:amdhip64"])',
    )
    flags = [*executor.flags, "--test_output=all"]
    smoke = bazel8("test", "@rocm//:smoke_test", *flags)
    assert (
        list(results(smoke.stdout).values()) == ["ok"] * 3
        and " remote" in smoke.stderr
        and "warning:" not in smoke.stdout
    )
    for where in ["--noincompatible_bazel_test_exec_run_under", "--incompatible_bazel_test_exec_run_under"]:
        tested = bazel8("test", "//:test", "--run_under=@rocm//:mock_gpu", where, *flags).stdout
        assert "to copy or fill memory" in tested and "mock_gpu: warning" not in tested
