"""What `@hub//:runtime` derives, from generated packages in the vendors' layouts."""

import os
import shutil
import subprocess

import pytest

from support.debs import Symlink
from support.libs import library
from support.project import USR_LIB, installed, load, paths, returning

DLOPEN = """
#include <dlfcn.h>
const char* ask(void) {
  void* library = dlopen("%s", RTLD_NOW);
  return library ? ((const char* (*)(void))dlsym(library, "name"))() : dlerror();
}
"""
READ = """
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
const char* read_data(void) {
  static char line[4096];
  Dl_info self;
  dladdr(read_data, &self);
  if (PATH[0] != '/') sprintf(line, "%.*s/", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname);
  FILE* file = fopen(strcat(line, PATH), "r");
  return file ? fgets(line, sizeof line, file) : "unreadable";
}
"""


def reading(path):
    """A library's source that reads a file, at an absolute path or relative to itself."""
    return f'#define PATH "{path}"\n{READ}'


def names(mapped):
    return sorted(map(os.path.basename, mapped))


def test_classic_rocm(project):
    apt, rocm, amdgpu = project.apt, "opt/rocm-7.2.2", "opt/amdgpu/lib/x86_64-linux-gnu"
    kernels = ["TensileLibrary_lazy_gfx942.dat", "TensileLibrary_lazy_gfx90a.dat", "TensileManifest.txt"]
    rocblas = installed(
        f"{rocm}/lib", "librocblas.so.5", reading(f"rocblas/library/{kernels[0]}"), ["libamdhip64.so.7"]
    )
    rocblas |= {f"{rocm}/lib/rocblas/library/{name}": name for name in kernels}
    apt.add("rocblas", files=rocblas, depends="hip-runtime-amd, perl")
    hip = installed(f"{rocm}/lib", "libamdhip64.so.7", DLOPEN % "libamd_comgr.so", ["libdrm_amdgpu.so.1"])
    apt.add("hip-runtime-amd", files=hip, depends="comgr, rocm-device-libs, libdrm-amdgpu-amdgpu1, libdrm2")
    apt.add("comgr", files=installed(f"{rocm}/lib", "libamd_comgr.so.3", returning("name", "comgr")))
    bitcode = "lib/llvm/lib/clang/22/lib/amdgcn"
    apt.add("rocm-device-libs", files={f"{rocm}/{bitcode}/bitcode/ocml.bc": "", f"{rocm}/amdgcn": Symlink(bitcode)})
    drm = installed(amdgpu, "libdrm_amdgpu.so.1", reading("/opt/amdgpu/share/libdrm/amdgpu.ids"), ["libdrm.so.2"])
    apt.add("libdrm-amdgpu-amdgpu1", files=drm, depends="libdrm2-amdgpu, libdrm-amdgpu-common")
    apt.add("libdrm2-amdgpu", files=installed(amdgpu, "libdrm.so.2", returning("name", "AMD's")))
    apt.add("libdrm-amdgpu-common", files={"opt/amdgpu/share/libdrm/amdgpu.ids": "AMD's ids"})
    apt.add("libdrm2", files=installed(USR_LIB, "libdrm.so.2", returning("name", "Ubuntu's")), depends="libdrm-common")
    apt.add("libdrm-common", files={"usr/share/libdrm/amdgpu.ids": "Ubuntu's ids"})
    apt.add("perl", files=installed(USR_LIB, "libperl.so.5"))
    project.lock('packages = ["rocblas"]\n[rocm]\ngfx = ["gfx942"]', source_keys=f'strip_prefix = "{rocm}"')

    bundle = project.bundle()
    assert {path for path in paths(bundle) if ".so" not in path} == {
        "amdgcn/bitcode/ocml.bc",
        "lib/rocblas/library/TensileLibrary_lazy_gfx942.dat",
        "lib/rocblas/library/TensileManifest.txt",
        "share/libdrm/amdgpu.ids",
    }
    assert not {"perl", "libdrm2", "libdrm-common"} & set(project.fetched)
    assert load(bundle / "lib/librocblas.so.5", "read_data")[0] == kernels[0]
    assert load(bundle / "lib/libdrm_amdgpu.so.1", "read_data")[0] == "AMD's ids"
    assert load(bundle / "lib/libdrm.so.2", "name")[0] == "AMD's"
    answer, mapped = load(bundle / "lib/libamdhip64.so.7", "ask")
    assert answer == "comgr" and names(mapped).count("libamd_comgr.so.3") == 1
    dynamic = subprocess.check_output(["readelf", "-d", bundle / "lib/librocblas.so.5"], text=True)
    assert "Library rpath: [$ORIGIN]" in dynamic and "RUNPATH" not in dynamic


def test_therock(project9):
    apt, core = project9.apt, "opt/rocm/core-7.14"
    runtime = installed(f"{core}/lib", "libamdhip64.so.7", needed=["librocm_sysdeps_z.so.1"])
    runtime |= installed(f"{core}/lib/rocm_sysdeps/lib", "librocm_sysdeps_z.so.1")
    runtime |= installed(f"{core}/lib", "librocm_kpack.so.0") | installed(f"{core}/lib", "libunused.so.1")
    apt.add("amdrocm-runtime7.14", files=runtime)
    for family, reader, depends in [("blas", "rocblas", ""), ("rand", "rocrand", "")]:
        source = reading(f"../.kpack/{family}_lib_gfx942.kpack")
        files = installed(f"{core}/lib", f"lib{reader}.so.5", source, ["libamdhip64.so.7"])
        apt.add(f"amdrocm-{family}-host7.14", files=files, depends=f"amdrocm-runtime7.14{depends}")
        kpack = {f"{core}/.kpack/{family}_lib_gfx942.kpack": family}
        apt.add(f"amdrocm-{family}7.14-gfx942", files=kpack, depends=f"amdrocm-{family}-host7.14")
    dnn = installed(f"{core}/lib", "libhipdnn_backend.so.0", DLOPEN % "$ORIGIN/hipdnn_plugins/engines/libengine.so")
    plugin = library("libengine.so", returning("name", "engine"), ("librocblas.so.5",))
    dnn |= {f"{core}/lib/hipdnn_plugins/engines/libengine.so": plugin}
    apt.add("amdrocm-dnn-host7.14", files=dnn, depends="amdrocm-blas7.14-gfx942, amdrocm-rand7.14-gfx942")
    apt.add("amdrocm-dnn7.14", depends="amdrocm-dnn-host7.14")
    project9.lock('packages = ["amdrocm-dnn7.14"]\n[rocm]\ngfx = ["gfx942"]', source_keys=f'strip_prefix = "{core}"')

    bundle = project9.bundle()
    assert load(bundle / "lib/libhipdnn_backend.so.0", "ask")[0] == "engine"
    assert load(bundle / "lib/librocblas.so.5", "read_data")[0] == "blas"
    assert "lib/librocm_kpack.so.0" in paths(bundle) and "lib/libunused.so.1" not in paths(bundle)
    assert not [name for name in project9.fetched if "rand" in name]


def test_neuron(project7):
    apt, neuron = project7.apt, "opt/aws/neuron"
    runtime = installed(f"{neuron}/lib", "libnrt.so.1", DLOPEN % "libnccom.so", ["libz.so.1"])
    runtime |= {f"{neuron}/lib/libncfw.so": library("libncfw.so.2"), f"{neuron}/include/nrt/nrt.h": "char* ask(void);"}
    apt.add("aws-neuronx-runtime-lib", files=runtime)
    collectives = installed(f"{neuron}/lib", "libnccom.so.2", returning("name", "collectives"), ["libstdc++.so.6"])
    apt.add("aws-neuronx-collectives", files=collectives, depends="zlib1g, libstdc++6")
    apt.add("zlib1g", files=installed("lib/x86_64-linux-gnu", "libz.so.1"))
    apt.add("libstdc++6", files=installed(USR_LIB, "libstdc++.so.6"))
    project7.lock(
        'packages = ["aws-neuronx-runtime-lib", "aws-neuronx-collectives"]\n[neuron]',
        source_keys=f'strip_prefix = "{neuron}"',
    )
    project7.bazel.write("main.c", "#include <stdio.h>\n#include <nrt/nrt.h>\nint main() { puts(ask()); }")
    project7.bazel.write("headers_only.c", "#include <nrt/nrt.h>\n")
    project7.bazel.write(
        "BUILD.bazel",
        """
        cc_binary(
            name = "main",
            srcs = ["main.c"],
            deps = ["@hub//:nrt"],
            linkopts = ["-Wl,-rpath,$$ORIGIN/main.runfiles/$(RUNTIME_RLOCATIONPATH)/lib"],
            toolchains = ["@hub//:runtime"],
        )
        cc_library(name = "headers_only", srcs = ["headers_only.c"], deps = ["@hub//:headers"])
    """,
    )

    project7.bazel("build", "//:headers_only")
    assert project7.fetched == ["aws-neuronx-runtime-lib"]
    inputs = project7.bazel("aquery", "mnemonic(CppCompile, //:headers_only + //:main)").stdout
    assert "nrt/nrt.h" in inputs and "libnrt.so" not in inputs
    assert project7.bazel("run", "//:main").stdout == "collectives\n"
    built, copy = project7.bazel.workspace / "bazel-bin", project7.tool.folder / "image"
    shutil.copytree(built / "main.runfiles", copy / "main.runfiles")
    assert subprocess.check_output([shutil.copy(built / "main", copy)], env={}) == b"collectives\n"
    libraries = {path for path in paths(project7.bundle()) if ".so." in path}
    assert libraries == {"lib/libnrt.so.1", "lib/libncfw.so.2", "lib/libnccom.so.2", "lib/libz.so.1"}


def test_links_and_cycles_across_packages(project9):
    apt = project9.apt
    links = {"liba.so": Symlink(f"/{USR_LIB}/liba.so.1"), "libc1.so": "INPUT(libc1.so.1)", "libgone.so": Symlink("no")}
    apt.add("dev", files={f"{USR_LIB}/{name}": link for name, link in links.items()}, depends="a, c, tool")
    apt.add("a", files=installed(USR_LIB, "liba.so.1", needed=["libb.so.1"]), depends="b")
    apt.add("b", files=installed(USR_LIB, "libb.so.1", needed=["liba.so.1", "libalias.so.1"]), depends="a, old")
    old = installed(USR_LIB, "libreal.so.1") | {f"{USR_LIB}/libalias.so.1": Symlink("libreal.so.1")}
    apt.add("old", files=old)
    apt.add("c", files=installed(USR_LIB, "libc1.so.1"), depends="c")
    apt.add("tool", files=installed(USR_LIB, "libcheck.so.0"))
    project9.lock('packages = ["dev"]')
    bundle = project9.bundle()
    assert names(load(bundle / "lib/liba.so")[1]) == ["liba.so", "liba.so.1", "libb.so.1", "libreal.so.1"]
    assert "lib/libc1.so.1" in paths(bundle) and "tool" not in project9.fetched
    project9.bazel("build", "@hub//:libcheck", "@hub//dev:libs")


def test_the_manifest_moves_libraries_to_and_from_the_host(project9):
    needed = ["libgcc_s.so.1", "libfabric.so.1"]
    project9.apt.add("a", files=installed(USR_LIB, "liba.so.1", needed=needed), depends="libgcc-s1")
    project9.apt.add("libgcc-s1", files=installed(USR_LIB, "libgcc_s.so.1"))
    project9.lock('packages = ["a"]')
    assert "libfabric.so.1" in project9.bazel.fails("build", "@hub//:runtime")

    project9.lock('packages = ["a"]\n[runtime]\ncheck_on_build = false')
    project9.bazel("build", "@hub//:runtime")
    assert "libfabric.so.1" in project9.bazel.fails("test", "@hub//:check", "--test_output=errors")

    project9.lock('packages = ["a"]\n[runtime]\nhost = ["libfabric.so.1"]\ninclude = ["libgcc_s.so.1"]')
    assert {path for path in paths(project9.bundle()) if ".so." in path} == {"lib/liba.so.1", "lib/libgcc_s.so.1"}

    project9.lock('packages = ["a"]\n[runtime]\ninclude = ["liba.so.2"]')
    assert "did you mean `liba.so.1`" in project9.bazel.fails("build", "@hub//:runtime")


@pytest.mark.parametrize("path", ["lib/libx.so.1", "share/miopen/db/a.txt"])
def test_two_packages_must_agree_on_a_path(project9, path):
    for name, folder, text in [("a", "usr", "one"), ("same", "usr/local", "one"), ("other", "usr/local", "two")]:
        content = library("libx.so.1", returning("name", text)) if ".so" in path else text
        project9.apt.add(name, files={f"{folder}/{path}": content} | installed(USR_LIB, f"lib{name}.so.1"))
    project9.lock('packages = ["a", "same"]')
    assert path in paths(project9.bundle())
    project9.lock('packages = ["a", "other"]')
    error = project9.bazel.fails("build", "@hub//:runtime")
    assert f"two packages disagree on `{path}`" in error and "hub_a_amd64" in error and "hub_other_amd64" in error


def test_targets_select_on_the_cpu(project):
    project.apt.add("a", files=installed(USR_LIB, "liba.so.1"))
    arm = installed("usr/lib/aarch64-linux-gnu", "liba.so.1", cc="aarch64-linux-gnu-gcc")
    project.apt.add("a", arch="arm64", files=arm).add("x", files=installed(USR_LIB, "libx.so.1"))
    project.lock('packages = ["a", "x [amd64]"]\narches = ["amd64", "arm64"]')
    constraints = '["@platforms//cpu:aarch64", "@platforms//os:linux"]'
    project.bazel.write("BUILD.bazel", f'platform(name = "arm", constraint_values = {constraints})')

    bundle = project.bundle("@hub//:runtime", "--platforms=//:arm")
    assert paths(bundle) == {"lib/liba.so.1", "lib/liba.so"} and project.server.paths == ["/pool/a_1.0_arm64.deb"]
    for path in bundle.glob("lib/*"):
        assert "AArch64" in subprocess.check_output(["readelf", "-h", path], text=True)
    assert "Add its arch to `arches`" in project.bazel.fails("build", "@hub//x", "--platforms=//:arm")
