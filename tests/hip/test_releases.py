"""Compilers that are newer than this machine's glibc, and AMD's layouts. These fetch much, so only a full run has them."""

import os
import shutil
import subprocess

import pytest

from hip.workspace import compiler_folder
from support import hip, hipcc
from support.debs import Executable, Symlink
from support.docs import snippet
from support.full_run import slow
from support.inputs import debian, debian_sources
from support.internet import Internet

pytestmark = slow

RDC = """
hip_library(name = "math", srcs = ["math.hip"], rdc = True)
hip_library(name = "solver", srcs = ["solver.hip"], rdc = True, alwayslink = True, deps = [":math"])
hip_library(name = "sampler", srcs = ["sampler.hip"], rdc = True, alwayslink = True, deps = [":math"])
hip_library(name = "both", rdc = True, deps = [":solver", ":sampler"])
hip_library(name = "unrelated", srcs = ["alone.hip"], rdc = True, alwayslink = True)
hip_library(name = "plain", srcs = ["plain.hip"], alwayslink = True)
hip_library(name = "narrow", srcs = ["math.hip"], rdc = True, gfx = [GFX[0]])
hip_library(name = "wide", srcs = ["solver.hip"], rdc = True, deps = [":narrow"])
cc_binary(name = "main", srcs = ["main.cc"], deps = [":math", ":both", ":unrelated", ":plain"])
cc_binary(name = "diamond", srcs = ["main.cc"], deps = [":solver", ":sampler"])
hip_code_object(name = "module", srcs = ["alone.hip"], deps = [":solver"])
"""
THRUST = """
#include <hip/hip_runtime.h>
#include <rocprim/block/block_reduce.hpp>
#include <thrust/complex.h>

extern "C" __global__ void sum(float* x) {
  float total;
  rocprim::block_reduce<float, 64>().reduce(thrust::abs(thrust::complex<float>(x[threadIdx.x], 1)), total);
  if (threadIdx.x == 0) *x = total;
}
"""
RTC = r"""
#include <hip/hiprtc.h>
#include <cstdio>
int main() {
  hiprtcProgram program;
  const char* options[] = {"--gpu-architecture=gfx942", "-H"};
  const char* source = "#include <hip/hip_runtime.h>\n#include <hip/hip_fp16.h>\n__global__ void k(__half* x) { *x = 1; }";
  hiprtcCreateProgram(&program, source, "k.hip", 0, nullptr, nullptr);
  int result = hiprtcCompileProgram(program, 2, options);
  static char log[1 << 16];
  hiprtcGetProgramLog(program, log);
  std::puts(log);
  return result;
}
"""


def empty_kernel(name):
    return f'#include <hip/hip_runtime.h>\nextern "C" __global__ void {name}() {{}}\n'


def newer_system(bazel):
    """Starts a program on the release's own glibc and libstdc++, which its HIP runtime needs."""
    folder = compiler_folder(bazel)
    return [folder / "glibc/ld-linux-x86-64.so.2", "--library-path", f"{folder}/glibc:{folder}/lib"]


@pytest.mark.parametrize(
    ("suite", "gfx", "magic"),
    [("trixie", ["gfx90a", "gfx942"], b"__CL"), ("experimental", ["gfx942", "gfx950"], b"CCOB")],
)
def test_a_release_that_is_newer_than_the_host(bazel8, tmp_path_factory, suite, gfx, magic):
    bazel = bazel8
    has_thrust = suite == "experimental"
    packages = ["libamdhip64-dev", *["librocprim-dev", "librocthrust-dev"] * has_thrust]
    hip.lock(bazel, hip.manifest(suite, gfx, packages), tmp_path_factory)
    bazel.module(hip.INSTALL + hip.REGISTER)
    rtc = f'cc_binary(name = "rtc", srcs = ["rtc.cc"], deps = ["@rocm//:{"hiprtc" if has_thrust else "amdhip64"}"])'
    bazel.write("BUILD.bazel", f"{hip.LOADS}GFX = {gfx}\n{RDC}{rtc}")
    sources = {"math.hip": hip.MATH, "solver.hip": hip.user_of_math("solve"), "sampler.hip": hip.user_of_math("sample")}
    sources |= {"alone.hip": empty_kernel("alone"), "plain.hip": THRUST if has_thrust else empty_kernel("sum")}
    for name, text in (sources | {"main.cc": "void Math(); int main() { Math(); }", "rtc.cc": RTC}).items():
        bazel.write(name, text)

    assert "warning" not in bazel("build", "//:main", "//:module", "//:rtc").stderr
    out, loader = (bazel.workspace / "bazel-bin").resolve(), newer_system(bazel)
    assert hip.registered(out / "main", gfx, loader) == [{"alone"}, {"bias", "sample", "solve"}, {"sum"}]
    module = (out / "module.co").read_bytes()
    assert module.startswith(magic) and set(hip.code_objects(module)) == set(gfx)
    assert all({"alone", "solve", "bias"} <= hip.defined_symbols(code) for code in hip.code_objects(module).values())
    files = (path for path in compiler_folder(bazel).rglob("*") if path.is_file())
    assert sum(path.stat().st_size for path in files) < 300 << 20
    assert "device_variables_of_math" in bazel.fails("build", "//:diamond")
    assert f"is compiled for {gfx[1]}, but its dependency" in bazel.fails("build", "//:wide")

    compiling = subprocess.run([*loader, out / "rtc"], env={}, capture_output=True, text=True, check=False)
    said = compiling.stdout + compiling.stderr
    assert compiling.returncode == 0, said
    assert "/include/hip/hip_runtime.h" in said and " /usr/" not in said and "/opt/rocm" not in said


def test_objects_are_the_same_in_another_checkout_and_on_a_remote_executor(
    bazel8, new_bazel, executor, tmp_path_factory
):
    other, objects = new_bazel(bazel8.version), []
    for each, flags in [(bazel8, []), (other, ["--spawn_strategy=local"]), (other, executor.flags)]:
        hip.lock(each, hip.manifest("experimental", ["gfx942"]), tmp_path_factory)
        each.module(hip.INSTALL + hip.REGISTER)
        each.write("BUILD.bazel", f'{hip.LOADS}GFX = ["gfx942"]\n{RDC}')
        each.write("math.hip", hip.MATH)
        each.write("plain.hip", empty_kernel("plain"))
        each("clean")
        said = each("build", "-c", "dbg", "//:math", "//:plain", "--remote_download_all", *flags).stderr
        assert flags != executor.flags or " remote" in said
        made = (each.workspace / "bazel-bin/_hip").rglob("*.o")
        objects.append({path.name: path.read_bytes() for path in made})
    assert sorted(objects[0]) == ["device-link.o", "math.hip.rdc.o", "plain.hip.o"]
    assert [name for name in objects[0] if not objects[0][name] == objects[1][name] == objects[2][name]] == []


def test_device_code_is_hipccs(bazel8, tmp_path_factory, tmp_path):
    gfx = ["gfx1100", "gfx942"]
    hip.lock(bazel8, hip.manifest("experimental", gfx, hipcc.PACKAGES), tmp_path_factory)
    bazel8.module(hip.INSTALL + hip.REGISTER)
    bazel8.write("BUILD.bazel", hip.LOADS + 'hip_library(name = "scan", srcs = ["scan.hip"])')
    bazel8.write("scan.hip", hipcc.SOURCE)
    (ours,) = bazel8.files("//:scan", "-c", "opt", "--output_groups=compilation_outputs")

    hipcc.unpack(tmp_path / "root")
    (tmp_path / "scan.hip").write_text(hipcc.SOURCE)
    subprocess.run(hipcc.command(tmp_path / "root", gfx), cwd=tmp_path, check=True)
    theirs = hipcc.machine_code(tmp_path / "scan.hip.o")
    assert hipcc.machine_code(ours) == theirs and len(set(theirs.values())) == 2
    shutil.rmtree(tmp_path)


def as_amd_packs_it(tree, prefix, bitcode):
    """Bookworm's compiler as the files of AMD's packages: the compiler's, the device libraries and the headers."""

    def under(folder, to):
        return {
            f"{prefix}/{to}/{path.relative_to(folder)}": path.read_bytes()
            for path in folder.rglob("*")
            if path.is_file()
        }

    llvm, bin_folder = tree / "usr/lib/llvm-15", f"{prefix}/lib/llvm/bin"
    compiler = under(llvm / "lib/clang/15.0.6/include", "lib/llvm/lib/clang/15/include")
    for name in ["clang-15", "lld", "clang-offload-bundler", "llvm-objcopy"]:
        compiler[f"{bin_folder}/{name}"] = Executable((llvm / "bin" / name).read_bytes())
    compiler |= {f"{bin_folder}/clang": Symlink("clang-15"), f"{prefix}/llvm": Symlink("lib/llvm")}
    compiler[f"{prefix}/lib/llvm/lib/libclang-cpp.so.15"] = (llvm / "lib/libclang-cpp.so.15").read_bytes()
    device = under(tree / "usr/lib/x86_64-linux-gnu/amdgcn/bitcode", bitcode)
    return compiler, device, under(tree / "usr/include/hip", "include/hip")


@pytest.mark.parametrize("release", ["7.2.2", "7.14"])
def test_amds_layouts(bazel8, tool, serve, tmp_path, release):
    bazel = bazel8
    mirror, debs = debian("bookworm", "hipcc")
    for deb in debs:
        if deb.name.startswith(("clang-", "lld-", "llvm-15_", "libclang-c", "rocm-device", "libamdhip64-dev")):
            subprocess.run(["dpkg-deb", "-x", deb, tmp_path / "tree"], check=True)
    internet = Internet(tmp_path, serve)
    # Debian has what Ubuntu would, and a HIP runtime that loads.
    needs = "libllvm15, libamdhip64-5"
    if release == "7.2.2":
        compiler, device, headers = as_amd_packs_it(
            tmp_path / "tree", "opt/rocm-7.2.2", "lib/llvm/lib/clang/15/lib/amdgcn/bitcode"
        )
        amd = internet.repository("https://repo.radeon.com/rocm/apt/7.2.2", "jammy")
        amd.add("hip-runtime-amd", depends="libamdhip64-5").add("rocm-device-libs", files=device)
        amd.add("rocm-llvm", files=compiler, depends=needs).add("hip-dev", files=headers, depends="rocm-llvm, perl")
        root, keys = "hip-runtime-amd", 'graphics = "none"\n'
    else:
        compiler, device, headers = as_amd_packs_it(tmp_path / "tree", "opt/rocm/core-7.14", "lib/llvm/amdgcn/bitcode")
        amd = internet.repository("https://repo.amd.com/rocm/packages-multi-arch/ubuntu2204", "stable")
        amd.add("amdrocm-runtime7.14", depends="libamdhip64-5").add("amdrocm-blas7.14-gfx90a")
        amd.add("amdrocm-llvm7.14", files=compiler | device, depends=needs)
        amd.add("amdrocm-runtime-dev7.14", files=headers, depends="amdrocm-llvm-dev7.14")
        root, keys = "amdrocm-runtime", ""
    amd.publish()
    head = f'packages = ["{root}"]\n[rocm]\nrelease = "{release}"\ngfx = ["gfx90a"]\ncompiler = true\n{keys}'
    os.symlink(mirror, internet.root / "debian.example")
    sources = internet.trusted("rocm") + internet.ubuntu() + debian_sources("bookworm", "https://debian.example")
    bazel.module(hip.INSTALL + hip.REGISTER)
    internet.lock_for(bazel, tool, head + sources)
    for name in ["BUILD.bazel", "twice.hip", "main.cc"]:
        bazel.write(name, snippet("guides/hip.md", f" {name}\n"))
    assert "HIP says hip" in bazel("run", "//:main").stdout
    assert hip.registered(bazel.workspace / "bazel-bin/main", ["gfx90a"]) == [{"_Z5twicePf"}]
