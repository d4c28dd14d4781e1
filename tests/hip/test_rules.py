"""The HIP rules on bookworm's real compiler."""

import json
import os
import subprocess

import pytest

from hip.workspace import GFX, compiled, compiler_folder, kernel, write
from support import hip
from support.full_run import slow
from support.tool import TOOL

pytestmark = pytest.mark.xdist_group("hip")


def actions(bazel, target, *flags):
    return json.loads(bazel("aquery", f'mnemonic("HipCompile", {target})', "--output=jsonproto", *flags).stdout)


def inputs(graph):
    """The paths of all the inputs in an action graph."""
    fragments = {fragment["id"]: fragment for fragment in graph["pathFragments"]}

    def path(number):
        fragment = fragments[number]
        return os.path.join(path(fragment["parentId"]) if "parentId" in fragment else "", fragment["label"])

    used = {number for files in graph["depSetOfFiles"] for number in files.get("directArtifactIds", [])}
    return [path(artifact["pathFragmentId"]) for artifact in graph["artifacts"] if artifact["id"] in used]


MIXED = """
cc_library(name = "below", srcs = ["below.cc"], hdrs = ["inc/below.h", "inc/idle.h"], includes = ["inc"], defines = ["FROM_BELOW=2"])
hip_library(
    name = "kernels",
    srcs = ["kernel.cu", "device_only.h"],
    hdrs = ["api/kernels.h"],
    includes = ["api"],
    defines = ["FROM_KERNELS=3"],
    local_defines = ["PRIVATE=4"],
    copts = ["-DCOPT=5 -DMODE=$(COMPILATION_MODE)"],
    deps = [":below"],
)
cc_library(name = "above", srcs = ["above.cc"], deps = [":kernels"])
cc_binary(name = "main", srcs = ["main.cc"], deps = [":above"])
"""
KERNEL = """
#include <hip/hip_runtime.h>
#include <below.h>
#include <kernels.h>
#ifdef __HIP_DEVICE_COMPILE__
#include "device_only.h"
#endif
extern "C" __global__ void scale(int* x) { *x *= FROM_BELOW * PRIVATE; }
#define TEXT(x) #x
#define VALUE(x) TEXT(x)
std::string Describe() {
  std::string text = Below() + " " VALUE(MODE) " " + std::to_string(FROM_BELOW * PRIVATE * COPT);
#ifdef NDEBUG
  text += " NDEBUG";
#endif
  return text + " " + std::to_string(__GLIBCXX__);
}
"""
ABOVE = """
#include <kernels.h>
#include <iostream>
#ifdef PRIVATE
#error a local define leaked
#endif
void Above() { std::cout << Describe() << " " << FROM_KERNELS << " " << __GLIBCXX__ << std::endl; }
"""


def write_mixed(bazel, more=""):
    write(bazel, MIXED + more, kernel_cu=KERNEL, above_cc=ABOVE, device_only_h="")
    bazel.write("main.cc", "void Above(); int main() { Above(); }")
    bazel.write("below.cc", '#include <below.h>\nstd::string Below() { return "below"; }')
    bazel.write("inc/below.h", "#include <string>\nstd::string Below();")
    bazel.write("inc/idle.h", "")
    bazel.write("api/kernels.h", "#include <string>\nstd::string Describe();")


@slow
@pytest.mark.bazel(7)
def test_a_hip_library_between_cc_libraries(workspace):
    write_mixed(workspace)
    *words, ours, define, theirs = workspace("run", "//:main").stdout.split()
    assert (words, define) == (["below", "fastbuild", "40"], "3")
    assert ours == theirs, "the two compilers read different C++ libraries"
    assert hip.registered(workspace.workspace / "bazel-bin/main", GFX) == [{"scale"}]

    workspace.write("below.cc", '#include <below.h>\nstd::string Below() { return "edited"; }')
    workspace.write("inc/idle.h", "// The kernel does not include this.")
    again = workspace("run", "//:main", "--subcommands")
    assert again.stdout.startswith("edited") and compiled(again) == []
    workspace.write("device_only.h", "#error only the device side includes this")
    assert "only the device side includes this" in workspace.fails("build", "//:main")

    execroot = workspace.output_base / "execroot/_main"
    paths = inputs(actions(workspace, "//:kernels"))
    compiler = [path for path in paths if "hip_compiler" in path]
    assert not [path for path in set(paths) - set(compiler) if ".so" in path or "/runtime/" in path]
    assert 150 << 20 < sum((execroot / path).stat().st_size for path in paths) < 400 << 20
    root = (execroot / next(path for path in compiler if path.endswith("bin/clang"))).parents[1]
    subprocess.run([TOOL, "check", root], check=True)

    # Without a sandbox the header is there to be read.
    workspace.write("device_only.h", '#include "stray.h"')
    workspace.write("stray.h", "")
    message = workspace.fails("build", "//:kernels", "--spawn_strategy=local")
    assert "undeclared inclusion" in message and "kernel.cu includes `stray.h`" in message

    def targets(*flags):
        words = [word for action in actions(workspace, "//:kernels", *flags)["actions"] for word in action["arguments"]]
        return sorted({word.split("=")[1] for word in words if word.startswith("--offload-arch")})

    flag = "--@rules_accel//bazel:gfx=gfx908,gfx1030"
    assert targets(flag) == ["gfx1030", "gfx908"]
    workspace.write("BUILD.bazel", hip.LOADS + MIXED.replace("copts =", 'gfx = ["gfx906:xnack-"], copts ='))
    assert targets(flag) == ["gfx906:xnack-"]
    workspace.write("BUILD.bazel", hip.LOADS + MIXED.replace("copts =", 'gfx = ["gfx942"], copts ='))
    message = workspace.fails("build", "//:kernels")
    assert "`gfx942`, from its `gfx` attribute" in message and "clang 15" in message and "gfx90a, gfx90c" in message

    write(
        workspace,
        """
hip_library(name = "math", srcs = ["math.hip"], rdc = True)
cc_library(name = "between", deps = [":math"])
hip_library(name = "solver", srcs = ["solver.cpp"], rdc = True, alwayslink = True, deps = [":between"])
cc_binary(name = "linked", srcs = ["linked.cc"], deps = [":math", ":solver"])
hip_code_object(name = "module", deps = [":solver"])
""",
        math_hip=hip.MATH,
        solver_cpp=hip.user_of_math("solve"),
        linked_cc="void Math(); int main() { Math(); }",
    )
    workspace("build", "//:linked", "//:module")
    assert hip.registered(workspace.workspace / "bazel-bin/linked", GFX) == [{"bias", "solve"}]
    ((target, code),) = hip.code_objects((workspace.workspace / "bazel-bin/module.co").read_bytes()).items()
    assert target == "gfx90a" and {"bias", "solve", "solve.kd"} <= hip.defined_symbols(code)


SHARED = """
load("@rules_cc//cc:cc_shared_library.bzl", "cc_shared_library")
cc_binary(name = "libkernels.so", linkshared = True, srcs = ["above.cc"], deps = [":kernels"])
cc_shared_library(name = "shared", deps = [":above"])
cc_binary(name = "dynamic", srcs = ["main.cc"], linkstatic = False, deps = [":above"])
"""


@slow
def test_modes_and_shared_libraries(workspace):
    write_mixed(workspace, SHARED)
    program = workspace.workspace / "bazel-bin/main"
    assert "below opt 40 NDEBUG" in workspace("run", "-c", "opt", "//:main").stdout
    assert hip.registered(program, GFX) == [{"scale"}]
    workspace("build", "-c", "opt", "//:libkernels.so", "//:shared")
    for name in ["libkernels.so", "libshared.so"]:
        assert b"__CLANG_OFFLOAD_BUNDLE__" in program.with_name(name).read_bytes()
        assert "libamdhip64" in subprocess.check_output(["readelf", "-d", program.with_name(name)], text=True)
    assert "below opt" in workspace("run", "-c", "opt", "//:dynamic").stdout
    assert "below dbg 40 2" in workspace("run", "-c", "dbg", "//:main").stdout
    assert "kernel.cu" in subprocess.check_output(["readelf", "--debug-dump=info", program], text=True)
    # A program links only if both compilers were told of the old ABI.
    assert "below fastbuild" in workspace("run", "--cxxopt=-D_GLIBCXX_USE_CXX11_ABI=0", "//:main").stdout


PREBUILT = """
load("@rules_cc//cc:cc_import.bzl", "cc_import")
cc_import(name = "math", static_library = "libmath.a")
hip_library(name = "solver", srcs = ["solver.hip"], rdc = True, alwayslink = True, deps = [":math"])
cc_binary(name = "main", srcs = ["main.cc"], deps = [":solver"])
"""


@slow
def test_a_prebuilt_archive_reaches_the_device_link(workspace):
    main = "void Math(); int main() { Math(); }"
    write(workspace, PREBUILT, math_hip=hip.MATH, solver_hip=hip.user_of_math("solve"), main_cc=main)
    workspace("build", "@rocm//_hip:toolchain", "--check_visibility=false")
    (header,) = (workspace.output_base / "external").glob("*[+~]rocm_libamdhip64-dev_amd64/**/hip/hip_runtime.h")
    root = compiler_folder(workspace)
    clang = [root / "bin/clang", "-no-canonical-prefixes", f"-resource-dir={root}/resource", f"-I{header.parents[1]}"]
    clang += [f"--rocm-device-lib-path={root}/amdgcn/bitcode", "--hip-version=5.2.0", f"--rocm-path={root}"]
    for command in [
        [*clang, "--offload-arch=gfx90a", "-fgpu-rdc", "-fPIC", "-O2", "-c", "math.hip"],
        ["ar", "rc", "libmath.a", "math.o"],
    ]:
        subprocess.run(command, cwd=workspace.workspace, check=True)
    workspace("build", "//:main")
    assert hip.registered(workspace.workspace / "bazel-bin/main", GFX) == [{"bias", "solve"}]


@slow
def test_copts_that_name_gpus_or_ask_for_lto(workspace):
    copts = ["-flto", "-fwhole-program-vtables", "--offload-arch=gfx908", "--cuda-gpu-arch=gfx1030"]
    build = f'hip_library(name = "a", srcs = ["a.hip"], copts = {copts})\n'
    build += 'cc_binary(name = "main", srcs = ["main.cc"], deps = [":a"])'
    write(
        workspace,
        build,
        a_hip=kernel("a"),
        main_cc="int Launch_a(); int main(int n, char**) { if (n > 1) Launch_a(); }",
    )
    workspace("build", "//:main")
    assert hip.registered(workspace.workspace / "bazel-bin/main", ["gfx1030", "gfx908", *GFX]) == [{"a"}]
