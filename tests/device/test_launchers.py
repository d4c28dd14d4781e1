"""`:run`, `:simulator` and the smoke test's table, on generated packages."""

import subprocess

import pytest

from support import vendors
from support.debs import Executable, tarball
from support.inputs import debian, debian_sources
from support.internet import Internet
from support.libs import executable, library
from support.mock import launcher, results, started
from support.project import USR_LIB, Project, installed, returning

LOADS = 'load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_test")\n'
PRINTS = r"""
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
const char* name(void);
int main(int count, char** words) {
  printf("%s on %s in %s, as %s with %s\n", name(), gnu_get_libc_version(), getenv("ROCM_PATH"), words[0], words[1]);
  return count > 2 && system(words[2]);
}
"""
# HIP on a GPU whose memory is the host's.
HIP = r"""
#include <stdlib.h>
#include <string.h>
int hipGetDeviceCount(int* count) { *count = 1; return 0; }
int hipGetDeviceProperties(char* properties, int device) { strcpy(properties + 396, "gfx942:xnack-"); return 0; }
int hipSetDevice(int device) { return 0; }
int hipDeviceSynchronize(void) { return 0; }
int hipMalloc(void** device, size_t size) { *device = calloc(size, 1); return 0; }
int hipMemcpy(void* to, const void* from, size_t size, int kind) { memcpy(to, from, size); return 0; }
int hipMemsetD32(int* to, int value, size_t count) { while (count--) *to++ = value; return 0; }
"""
# As rocjitsu does, it reads a path from a file in the folder that a variable names, and needs to write there.
SIMULATOR = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
__attribute__((constructor)) static void start(void) {
  char path[4096], config[64];
  snprintf(path, sizeof path, "%s/config_path", getenv("ROCJITSU_RUNTIME_DIR"));
  fgets(path, sizeof path, fopen(path, "r"));
  fgets(config, sizeof config, fopen(strtok(path, "\n"), "r"));
  if (path[0] == '/' && !access(getenv("ROCJITSU_RUNTIME_DIR"), W_OK)) fprintf(stderr, "simulating %s\n", config);
}
"""
CONFIGS = ["gfx942_cdna3", "gfx942_cdna3_kmd", "gfx950_cdna4_kmd", "gfx950_cdna4_kmd_2gpu", "guest_gfx950_on_gfx942"]


def simulator_files(top):
    configs = {f"{top}share/rocjitsu/configs/{name}.json": name for name in CONFIGS}
    return configs | {f"{top}lib/librocjitsu.so": library("librocjitsu.so", SIMULATOR)}


@pytest.mark.bazel(7)
def test_run_moves_a_program_and_its_children_to_the_locks_glibc(project, tmp_path):
    # This library calls a function that came with glibc 2.38, through trixie's own libc.
    subprocess.run(["dpkg-deb", "-x", debian("trixie", "libc6", deps=False)[1][0], tmp_path], check=True)
    debian("trixie", "libc6")
    source = 'long strlcpy(char*, const char*, long); const char* name(void) { static char s[9]; strlcpy(s, "new", 9); return s; }'
    files = installed(USR_LIB, "libnew.so.1", source, flags=("-nostdlib", "-xnone", f"{tmp_path}/{USR_LIB}/libc.so.6"))
    project.apt.add("new", files=files, depends="libc6")
    bazel = project.bazel
    project.lock('packages = ["new"]\n' + debian_sources("trixie"))
    bazel.write("main.c", PRINTS)
    targets = [f'cc_{kind}(name = "{kind}", srcs = ["main.c"], deps = ["@hub//:new"])' for kind in ["binary", "test"]]
    bazel.write("BUILD.bazel", LOADS + "\n".join(targets))

    assert "GLIBC_2.38' not found" in bazel.fails("run", "//:binary")
    tested = bazel("test", "--run_under=@hub//:run", "//:test", "--test_output=all", "--test_arg=a b").stdout
    assert "new on 2.41 in /" in tested and "/test with a b\n" in tested
    said = bazel("run", "--run_under=@hub//:run", "//:binary", "--", "parent", "./binary child").stdout.splitlines()
    assert sorted(line.rpartition(" ")[2] for line in said if line.startswith("new on 2.41")) == ["child", "parent"]
    loads = "import ctypes, os; print(ctypes.CDLL(os.environ['ROCM_PATH'] + '/lib/libnew.so').name() != 0)"
    bazel.write("script", f"#!/usr/bin/python3\n{loads}\n").chmod(0o755)
    assert bazel("run", "@hub//:run", "--", "./script").stdout == "True\n"

    project.lock('packages = ["new"]\nexclude = ["libc6"]\n' + debian_sources("trixie"))
    assert "the runtime needs GLIBC_2.38" in bazel.fails("run", "--run_under=@hub//:run", "//:binary")


@pytest.mark.bazel(7)
def test_run_keeps_the_hosts_glibc_if_that_will_do(project):
    project.apt.add("old", files=installed(USR_LIB, "libold.so.1", returning("name", "old")), depends="libc6")
    debian("trixie", "libc6")
    project.lock('packages = ["old"]\n' + debian_sources("trixie"))
    said = started(launcher(project.bazel, "run", "hub"), "sh", "-c", 'ls "$ROCM_PATH/lib"; readlink /proc/$$/exe')
    assert said.split()[:2] == ["libold.so", "libold.so.1"] and "ld-linux" not in said


@pytest.mark.bazel(9)
def test_a_library_or_a_program_keeps_its_name(bazel, tool, serve):
    project = Project(bazel, tool, serve)
    program = Executable(executable('int puts(const char*); int main() { puts("mine"); }'))
    project.apt.add("a", files=installed(USR_LIB, "libsimulator.so.1") | {"usr/bin/run": program})
    project.lock('packages = ["a"]\n[runtime]\nprograms = ["run"]')
    assert bazel("run", "@hub//:run").stdout == "mine\n"
    assert "libsimulator.so.1" in bazel("cquery", "deps(@hub//:simulator)").stdout
    assert "@hub has no HIP runtime" in bazel.fails("build", "@hub//:mock_gpu")
    project.manifest('packages = ["a", "b"]')
    assert "is stale" in bazel.fails("build", "@hub//:smoke_test")


@pytest.mark.bazel(7)
def test_the_simulator_from_therock_is_for_tests_only(real_bazel, tool, serve, tmp_path):
    internet, top = Internet(tmp_path, serve), "opt/rocm/core-7.14/"
    amd = internet.repository(vendors.THEROCK + "ubuntu2204", "stable")
    amd.add("amdrocm-runtime7.14", files=installed(f"{top}lib", "libamdhip64.so.7", HIP)).add("amdrocm-fft7.14-gfx942")
    amd.add("amdrocm-emulation7.14", files=simulator_files(top)).publish()
    manifest = 'packages = ["amdrocm-runtime"]\n[rocm]\nrelease = "7.14"\ngfx = ["gfx942"]\n{}\n'
    manifest += internet.trusted("rocm") + internet.ubuntu()
    real_bazel.module("""
        rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
        rocm.install(name = "rocm", manifest = "//:accel.toml", lock = "//:accel.lock.json")
        use_repo(rocm, "rocm")
    """)
    internet.lock_for(real_bazel, tool, manifest.format(""))
    said = real_bazel.fails("run", "@rocm//:simulator", "--", "true")
    assert "set `simulator = true`" in said, said

    internet.lock_for(real_bazel, tool, manifest.format("simulator = true"))
    assert not [file for file in real_bazel.files("@rocm//:runtime") if "rocjitsu" in str(file)]
    table = real_bazel("test", "--run_under=@rocm//:simulator", "@rocm//:smoke_test", "--test_output=all").stdout
    assert "simulating gfx942_cdna3_kmd\n" in table and "ok: right numbers on the simulator" in table


def test_the_simulator_from_an_archive(project, tmp_path):
    # This rocBLAS computes nothing, and this rocRAND aborts.
    rocblas = "int rocblas_create_handle() { return 0; } int rocblas_sgemm() { return 0; }"
    rocrand = '#include <assert.h>\nint rocrand_create_generator() { assert(!"no kernels"); }'
    files = {}
    for soname, source in [("libamdhip64.so.7", HIP), ("librocblas.so.5", rocblas), ("librocrand.so.1", rocrand)]:
        files |= installed(USR_LIB, soname, source)
    project.apt.add("hip", files=files | installed(USR_LIB, "libhipsparselt.so.0"), depends="rocfft")
    project.apt.add("rocfft", files=installed(USR_LIB, "librocfft.so.0"))
    head = 'packages = ["hip"]\n[rocm]\ngfx = ["gfx942"]\nsimulator = true\n[runtime]\ncheck_on_build = false\n'
    project.manifest(head)
    assert "give the simulator as an [[archive]]" in project.tool.fails("lock", cwd=project.bazel.workspace)

    (tmp_path / "simulator.tar").write_bytes(tarball(simulator_files("")))
    project.lock(head + f'[[archive]]\nname = "rocjitsu"\nurls = ["{(tmp_path / "simulator.tar").as_uri()}"]\n')
    assert not [file for file in project.bazel.files("@hub//:runtime") if "rocjitsu" in str(file)]
    simulator, smoke_test = (launcher(project.bazel, name, "hub") for name in ["simulator", "smoke_test"])
    assert "simulating gfx942_cdna3_kmd\n" in started(simulator, "true")
    assert "the simulator has no gfx90a" in started(simulator, "--gfx=gfx90a", "true", status=1)

    table = started(simulator, smoke_test, status=1)
    assert results(table) == {
        ("HIP", "launch", "gfx942"): "ok",
        ("hiprtc", "compile", "gfx942"): "not tried",
        ("rocBLAS", "GEMM", "gfx942"): "FAILED",
        ("rocRAND", "uniform", "gfx942"): "FAILED",
    }
    assert "result 0 is 0, not " in table and "SIGABRT" in table and "no kernels" in table
    assert table.count("  fix: ") == 2 and "this version has no hiprtcCreateProgram" in table
    assert "libhipsparselt: the smoke test has no call" in table and "librocfft: it is locked, but not in" in table
    # On the mock, a call that returns success is not enough.
    assert "rocBLAS GEMM on gfx942 failed (no kernel was dispatched)" in started(smoke_test, "rocblas", status=1)
    assert "its calls are `launch`" in started(smoke_test, "blas", status=1)


def test_a_release_with_no_simulator(tool, serve):
    internet = Internet(tool.folder, serve)
    head = 'packages = ["hip-runtime-amd"]\n[rocm]\nrelease = "7.2.2"\nsimulator = true\n'
    (tool.folder / "accel.toml").write_text(head + vendors.publish_classic(internet))
    assert "use ROCm 7.14 or later" in tool.fails("lock", *internet.flags)
    assert not (tool.folder / "accel.lock.json").exists()
