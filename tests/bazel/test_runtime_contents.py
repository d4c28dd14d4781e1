"""The runtime holds what was asked for, or something says why not."""

import json
import subprocess

import pytest

from support import fatbins
from support.debs import Executable, Symlink
from support.libs import executable, library
from support.project import USR_LIB, installed, load, paths, returning

CALLING = "#include <stdio.h>\nconst char* name(void);\nint main() { puts(name()); }"


def libraries(bundle):
    return {path for path in paths(bundle) if ".so." in path and not path.endswith(".last")}


def program_needing(soname, folder):
    """A program that prints what the library's `name` returns. It has no search path."""
    (folder / soname).write_bytes(library(soname, returning("name", "")))
    return Executable(executable(CALLING, (f"-L{folder}", f"-l:{soname}")))


def output_of(program):
    return subprocess.check_output([program], env={}, text=True)


@pytest.mark.bazel(9)
def test_each_kind_of_file_goes_in_or_stays_out(project, tmp_path):
    apt = project.apt
    apt.add("blas", files=installed(f"{USR_LIB}/openblas-pthread", "libopenblas.so.0"), depends="libc6")
    apt.add("libc6", files={f"{USR_LIB}/{name}": library(name) for name in ["libc.so.6", "libnss_files.so.2"]})
    apt.add("x", files={f"{USR_LIB}/libx_{gpu}.so": library(f"libx_{gpu}.so") for gpu in ["gfx90a", "gfx942"]})
    apt.add("a", files=installed(USR_LIB, "liba.so.1", needed=["libdrm.so.2"]), depends="drm")
    apt.add("drm", files=installed(USR_LIB, "libdrm.so.2"))
    fft = installed(USR_LIB, "librocfft.so.0")
    fft[f"{USR_LIB}/rocfft/1.0/rocfft_rtc_helper"] = program_needing("libhelp.so.1", tmp_path)
    apt.add("fft", files=fft, depends="help")
    apt.add("help", files=installed(USR_LIB, "libhelp.so.1", returning("name", "helped")))
    apt.add("hip", files=installed(USR_LIB, "libamdhip64.so.5", flags=("-Wl,-z,execstack",)))
    apt.arches += ("riscv64",)
    apt.add("data", arch="all", files={"usr/share/data/a": ""})
    amd64 = ", ".join(f'"{name} [amd64]"' for name in ["a", "blas", "fft", "hip", "x"])
    project.lock(f"""
        packages = [{amd64}, "data"]
        arches = ["amd64", "riscv64"]
        rocm.gfx = ["gfx942"]
        runtime.host = ["libdrm"]
    """)

    bundle = project.bundle()
    names = ["liba.so.1", "libamdhip64.so.5", "libhelp.so.1", "libopenblas.so.0", "librocfft.so.0"]
    assert libraries(bundle) == {f"lib/{name}" for name in names}
    assert [path for path in paths(bundle) if "libx" in path] == ["lib/libx_gfx942.so"]
    assert output_of(bundle / "lib/rocfft/1.0/rocfft_rtc_helper") == "helped\n"
    segments = subprocess.check_output(["readelf", "-lW", bundle / "lib/libamdhip64.so.5"], text=True)
    assert " RW  " in next(line for line in segments.splitlines() if "GNU_STACK" in line)
    targets = project.bazel("query", "@hub//:all").stdout
    assert ":openblas\n" in targets and ":nss_files\n" not in targets


def test_a_helper_program_starts_from_a_lock_that_lists_no_programs(project, tmp_path):
    fft = installed(USR_LIB, "librocfft.so.0", returning("name", "fft"))
    fft[f"{USR_LIB}/rocfft/1.0/rocfft_rtc_helper"] = program_needing("librocfft.so.0", tmp_path)
    project.apt.add("fft", files=fft)
    project.lock('packages = ["fft"]')
    file = project.bazel.workspace / "accel.lock.json"
    lock = json.loads(file.read_text()) | {"scan": 1}
    del lock["packages"][0]["contents"]["programs"]
    file.write_text(json.dumps(lock))
    assert output_of(project.bundle() / "lib/rocfft/1.0/rocfft_rtc_helper") == "fft\n"


@pytest.mark.bazel(7)
def test_programs_go_in_bin_and_run(project, tmp_path):
    files = {
        "usr/libexec/info/info-1.0": program_needing("libhsa.so.1", tmp_path),
        "usr/bin/rocminfo": Symlink("../libexec/info/info-1.0"),
        "usr/bin/alone": Executable(executable('int puts(); int main() { puts("static"); }', ("-static",))),
        "usr/bin/script": Executable(b"#!/bin/sh\n"),
    }
    project.apt.add("rocminfo", files=files, depends="hsa")
    project.apt.add("hsa", files=installed(USR_LIB, "libhsa.so.1", returning("name", "no GPU")))
    project.lock('packages = ["rocminfo"]\n[runtime]\nprograms = ["rocminfo"]')
    bundle = project.bundle()
    assert paths(bundle) == {"bin/rocminfo", "bin/alone", "lib/libhsa.so.1", "lib/libhsa.so"}
    assert [output_of(bundle / "bin" / name) for name in ["rocminfo", "alone"]] == ["no GPU\n", "static\n"]
    assert project.bazel("run", "@hub//:rocminfo").stdout == "no GPU\n"
    project.bazel.write(
        "BUILD.bazel",
        'genrule(name = "g", outs = ["out"], tools = ["@hub//:rocminfo"], cmd = "$(location @hub//:rocminfo) > $@")',
    )
    assert project.bazel.files("//:g")[0].read_text() == "no GPU\n"

    project.lock('packages = ["rocminfo"]\n[runtime]\nprograms = ["rocminf"]')
    assert "did you mean `rocminfo`" in project.bazel.fails("build", "@hub//:runtime")


@pytest.mark.bazel(9)
def test_a_link_stub_is_left_to_the_host(project):
    project.apt.add("a", files=installed(USR_LIB, "liba.so.1", needed=["libdrv.so.1"]), depends="sdk")
    project.apt.add("sdk", files={"opt/sdk/lib/stubs/libdrv.so": library("libdrv.so.1")})
    project.lock('packages = ["a"]')
    error = project.bazel.fails("build", "@hub//:runtime")
    assert "libdrv.so.1" in error and "`host`" in error


def test_a_prefix_that_matches_nothing_fails_the_runtime(project):
    project.apt.add("a", files=installed(USR_LIB, "liba.so.1") | {"usr/share/a/table": ""})
    project.lock('packages = ["a"]\npackage.a.strip_prefix = "urs"')
    error = project.bazel.fails("build", "@hub//:runtime")
    assert "`urs`" in error and "`usr/lib`" in error
    project.lock('packages = ["a"]\npackage.a.strip_prefix = "usr/share/a"')
    project.bazel("build", "@hub//:runtime")


@pytest.mark.bazel(7)
def test_an_empty_set_rpath_removes_it(project):
    project.apt.add("a", files=installed(USR_LIB, "liba.so.1", flags=("-Wl,-rpath,/opt/a",)))
    project.lock(f'packages = ["a"]\n[package.a.patchelf.bare]\nsrc = "{USR_LIB}/liba.so.1"\nset_rpath = ""')
    assert "PATH" not in subprocess.check_output(["readelf", "-d", *project.bazel.files("@hub//a:bare")], text=True)


@pytest.mark.bazel(7)
def test_the_runtime_keeps_only_the_chosen_gpus_code(project):
    fat = fatbins.library("libfat.so.1", [fatbins.bundle(fatbins.code("gfx90a", "gfx942"))])
    project.apt.add("fat", files={f"{USR_LIB}/libfat.so.1": fat})
    for setting, has_other in [("", False), ("runtime.prune = false", True)]:
        project.lock(f'packages = ["fat"]\nrocm.gfx = ["gfx942"]\n{setting}')
        [file] = [file for file in project.bazel.files("@hub//:runtime") if file.name == "libfat.so.1"]
        targets = project.tool("kernels", file).stdout
        assert "gfx942" in targets and ("gfx90a" in targets) == has_other


COUNTER = "int count(void) { static int calls; return ++calls; }"
OPENER = '#include <dlfcn.h>\nint opened(void) { return !!dlopen("libb-extra.so.1", RTLD_NOW); }\n'


def test_per_library_targets_carry_their_own_closure(project_with_cc):
    project, apt = project_with_cc, project_with_cc.apt
    apt.add("base", files=installed(USR_LIB, "libbase.so.1", COUNTER) | {"usr/include/base.h": "int count(void);"})
    for name, more in [("a", ""), ("b", OPENER), ("unused", "")]:
        source = f"{more}int count(void); int {name}(void) {{ return count(); }}"
        files = installed(USR_LIB, f"lib{name}.so.1", source, ["libbase.so.1"])
        files |= installed(USR_LIB, f"lib{name}-extra.so.1")
        files[f"usr/include/{name}.h"] = f"#include <base.h>\nint {name}(void), opened(void);"
        apt.add(name, files=files, depends="base")
    project.lock('packages = ["a", "b", "unused"]\n[runtime]\nper_library = true')
    project.bazel.write("one.c", "#include <a.h>\nint main() { return a() != 1; }")
    project.bazel.write("two.c", "#include <a.h>\n#include <b.h>\nint main() { a(); return b() != 2 || !opened(); }")
    project.bazel.write(
        "BUILD.bazel",
        """
        load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
        cc_binary(name = "one", srcs = ["one.c"], deps = ["@hub//:a"])
        cc_binary(name = "two", srcs = ["two.c"], deps = ["@hub//:a", "@hub//:b"])
    """,
    )

    project.bazel("run", "//:one")
    assert project.fetched == ["a", "base"]
    [runtime] = (project.bazel.workspace / "bazel-bin/one.runfiles").glob("*/runtime")
    assert libraries(runtime) == {"lib/liba.so.1", "lib/libbase.so.1"}
    project.bazel("run", "//:two")
    assert project.fetched == ["a", "b", "base"]


def test_a_manifests_rules_bring_what_a_library_opens_and_reads(project):
    opener = '#include <dlfcn.h>\nconst char* ask(void) { return dlopen("libback.so", RTLD_NOW) ? "yes" : "no"; }'
    project.apt.add("a", files=installed(USR_LIB, "liba.so.1", opener), depends="back")
    project.apt.add("back", files=installed(USR_LIB, "libback.so.2") | {"usr/share/back/tables/one": "1"})
    project.lock("""
        packages = ["a"]
        runtime.dlopen = [{ by = "liba.so.1", needs = ["libback"] }]
        runtime.data = [{ to = "share/tables", from = ["back/tables"], by = ["libback"] }]
    """)
    bundle = project.bundle()
    assert load(bundle / "lib/liba.so.1", "ask")[0] == "yes" and (bundle / "share/tables/one").read_text() == "1"


@pytest.mark.parametrize("name, length", [("libb.so", 200), ("libv.so.1", 1000), ("libe.so.1", 0)])
def test_a_roots_damaged_library_is_named(project9, name, length):
    project9.apt.add("a", files={f"{USR_LIB}/{name}": library(name)[:length]})
    project9.lock('packages = ["a"]')
    assert f"`{USR_LIB}/{name}` in `a` 1.0 is cut short" in project9.bazel.fails("build", "@hub//:runtime")
