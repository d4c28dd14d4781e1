"""A C++ toolchain whose clang, libc++ and sysroot are all Bazel inputs, laid out as toolchains_llvm has them."""

import os
import shutil
import subprocess

import pytest

from hip import twins
from hip.workspace import GFX, kernel, launching, write
from support import hip
from support.docs import files_of
from support.full_run import slow
from support.inputs import debian

pytestmark = [slow, pytest.mark.xdist_group("hip")]

SYSROOT = ["libc6", "libc6-dev", "linux-libc-dev", "libgcc-12-dev", "libgcc-s1", "libstdc++6"]
MODULE = """
bazel_dep(name = "llvm")
local_path_override(module_name = "llvm", path = "{}")
register_toolchains("@llvm//:toolchain")
"""
BUILD = """
load("@rules_cc//cc/private/toolchain:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@rules_cc//cc/toolchains:cc_toolchain.bzl", "cc_toolchain")
package(default_visibility = ["//visibility:public"])

ROOT = package_relative_label(":x").workspace_root
filegroup(name = "all", srcs = glob(["usr/**", "sysroot/**", "clang.sh", "system.modulemap"]))
cc_toolchain_config(
    name = "config", cpu = "k8", compiler = "clang", toolchain_identifier = "llvm", host_system_name = "x86_64",
    target_system_name = "x86_64-unknown-linux-gnu", target_libc = "glibc", abi_version = "clang", abi_libc_version = "glibc",
    builtin_sysroot = ROOT + "/sysroot",
    tool_paths = {name: "/usr/bin/" + name for name in ["ar", "ld", "cpp", "dwp", "gcov", "nm", "objcopy", "objdump", "strip"]} |
                 {"gcc": "clang.sh", "llvm-cov": "none"},
    compile_flags = ["--target=x86_64-unknown-linux-gnu", "-fstack-protector", "-Wall", "-Wthread-safety", "-fcolor-diagnostics"],
    opt_compile_flags = ["-O2", "-DNDEBUG", "-D_FORTIFY_SOURCE=1"],
    cxx_flags = ["-std=c++17", "-stdlib=libc++"],
    unfiltered_compile_flags = ["-no-canonical-prefixes", "-resource-dir", ROOT + "/usr/lib/llvm-15/lib/clang/15.0.6"],
    link_flags = ["-no-canonical-prefixes", "-fuse-ld=lld", "-L" + ROOT + "/usr/lib/llvm-15/lib"],
    link_libs = ["-l:libc++.a", "-l:libc++abi.a", "-lm"],
)
cc_toolchain(
    name = "cc", toolchain_config = ":config", module_map = "system.modulemap",
    all_files = ":all", compiler_files = ":all", dwp_files = ":all", linker_files = ":all", objcopy_files = ":all",
    strip_files = ":all",
)
toolchain(name = "toolchain", toolchain = ":cc", toolchain_type = "@bazel_tools//tools/cpp:toolchain_type")
exports_files(["usr/lib/llvm-15/bin/clang"])
"""
CLANG = '#!/bin/sh\nexec "${0%/*}/usr/lib/llvm-15/bin/clang" "$@"\n'


def unpack(debs, folder):
    """Leaves no link that leads out of the folder, or nowhere."""
    for deb in debs:
        subprocess.run(["dpkg-deb", "-x", deb, folder], check=True)
    shutil.rmtree(folder / "usr/share")
    links = [path for path in folder.rglob("*") if path.is_symlink()]
    for link in links:
        if (target := os.readlink(link)).startswith("/"):
            link.unlink()
            link.symlink_to(os.path.relpath(f"{folder}{target}", link.parent))
    for link in links:
        if not link.exists() or link.resolve() in link.parents:
            link.unlink()


@pytest.fixture(scope="module")
def llvm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llvm")
    parts = ["clang-15", "clang-tools-15", "lld-15", "llvm-15", "libclang-common-15-dev", "libclang-cpp15", "libllvm15"]
    parts += ["libc++-15-dev", "libc++abi-15-dev", "rocm-device-libs", "libz3-4"]
    unpack(debian("bookworm", *parts, deps=False)[1], folder)
    unpack(debian("bookworm", *SYSROOT, deps=False)[1], folder / "sysroot")
    # The programs look for their libraries in `../lib`.
    for library in (folder / "usr/lib/x86_64-linux-gnu").glob("lib*.so.*"):
        if not (link := folder / "usr/lib/llvm-15/lib" / library.name).exists():
            link.symlink_to(f"../../x86_64-linux-gnu/{library.name}")
    for other in ["usr/include", "usr/bin", "usr/lib/llvm-15/build"]:
        shutil.rmtree(folder / other, ignore_errors=True)
    headers = [path for path in folder.rglob("*") if path.is_file() and "include" in path.parts]
    listed = "".join(f'  textual header "{path.relative_to(folder)}"\n' for path in headers)
    files = {"BUILD.bazel": BUILD, "clang.sh": CLANG, "system.modulemap": f'module "crosstool" [system] {{\n{listed}}}'}
    for name, text in (files | {"MODULE.bazel": 'module(name = "llvm")\nbazel_dep(name = "rules_cc")'}).items():
        (folder / name).write_text(text)
    (folder / "clang.sh").chmod(0o755)
    return folder


@pytest.fixture
def hermetic(workspace, llvm):
    workspace.module(MODULE.format(llvm) + hip.INSTALL + hip.REGISTER)
    return workspace


# What only a HIP compile, or only one of a position-independent executable, defines.
NOT_SHARED = ("__PIE__", "__pie__", "__PIC__", "__pic__")


def test_every_macro_agrees_where_both_rules_have_one_clang(hermetic, llvm):
    cpu = ["-march=znver3", "-mno-avx2", "-fshort-wchar", "-ffast-math", "-fno-rtti", "-std=gnu++20"]
    clang = str(llvm / "clang.sh")
    macros = {
        *twins.predefined(clang),
        *twins.predefined(clang, "-O2", *cpu),
        "_LIBCPP_VERSION",
        "__GLIBCXX__",
        "NDEBUG",
    }
    twins.write_reporter(hermetic, macros - set(NOT_SHARED))
    for flags in [[], ["-c", "opt", *(f"--cxxopt={flag}" for flag in cpu)]]:
        seen = twins.agreed(hermetic, ["report"], *flags)["report"]
        assert len(seen) > 350 and not any("__GLIBCXX__" in line for line in seen) and "sizeof(std::string)=24" in seen


LAYERED = """
package(features = ["layering_check"])
hip_library(name = "a", srcs = ["a.hip"], hdrs = ["a.h"])
cc_library(name = "between", deps = [":a"])
cc_library(name = "runtime", srcs = ["api.cc"], deps = ["@rocm//:amdhip64"])
cc_library(name = "headers", srcs = ["api.cc"], deps = ["@rocm//:headers"])
cc_binary(name = "main", srcs = ["main.cc", "api.cc"], deps = [":a"])
cc_binary(name = "indirect", srcs = ["main.cc"], deps = [":between"])
"""


def test_a_kernel_uses_only_that_toolchains_headers_and_passes_layering_check(hermetic):
    source = (
        "#include <cmath>\n#include <complex>\n" + kernel("a") + "__global__ void f(float* x) { *x = std::sin(*x); }"
    )
    main = '#include "a.h"\n' + launching("a")
    write(hermetic, LAYERED, a_hip=source, a_h="", main_cc=main, api_cc="#include <hip/hip_runtime_api.h>")
    assert hip.dispatches(hermetic, "//:main") == {(GFX[0], "a"): 1}
    hermetic("build", "//:runtime", "//:headers")
    assert "does not depend on a module exporting" in hermetic.fails("build", "//:indirect")
    said = hermetic("build", "//:a", "--@rules_accel//bazel:hip_copts=-v").stderr
    searched = said.split("<...> search starts here:")[1].split("End of search list")[0].split()
    assert any(folder.endswith("include/c++/v1") for folder in searched)
    assert [folder for folder in searched if folder.startswith("/")] == []


OWN = """
load(":own_clang.bzl", "own_clang")
LLVM = package_relative_label("@llvm").workspace_root
own_clang(
    name = "own",
    clang = "@llvm//:usr/lib/llvm-15/bin/clang",
    srcs = ["@llvm//:all"],
    flags = [
        "-no-canonical-prefixes", "-DFROM_OWN", "--hip-version=5.2.0", "--rocm-path=" + LLVM,
        "--rocm-device-lib-path=%s/usr/lib/x86_64-linux-gnu/amdgcn/bitcode" % LLVM,
    ],
    runtime = ["@rocm//:amdhip64"],
)
toolchain(name = "toolchain", toolchain = ":own", toolchain_type = "@rules_accel//bazel:hip_toolchain_type")
hip_library(name = "a", srcs = ["a.hip"], rdc = True)
cc_binary(name = "main", srcs = ["main.cc"], deps = [":a"])
"""


def test_the_guides_own_hip_compiler(hermetic):
    hermetic.write("own_clang.bzl", files_of("guides/hip.md")["own_clang.bzl"])
    write(hermetic, OWN, a_hip="static_assert(FROM_OWN);\n" + kernel("a"), main_cc=launching("a"))
    assert hip.dispatches(hermetic, "//:main", "--extra_toolchains=//:toolchain") == {(GFX[0], "a"): 1}
