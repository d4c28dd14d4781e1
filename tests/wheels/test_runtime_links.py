"""Wheels that load from a runtime, and wheels and archives that supply one."""

import base64
import csv
import hashlib
import json
import os
import subprocess

import pytest

from support import fatbins
from support.debs import sha256, tarball
from support.full_run import slow
from support.inputs import ROOT, debian, debian_sources, nvrtc_wheel
from support.libs import library
from support.project import USR_LIB, Project, installed, load, returning
from support.tool import TOOL
from wheels.builders import LINUX, wheel, write_all

RUNPATH = "-Wl,--enable-new-dtags,-rpath,"
PY_TEST = """
load("@rules_python//python:py_test.bzl", "py_test")
py_test(
    name = "t", srcs = ["t.py"], deps = %s,
    env = {"ROCM_PATH": "$(ROCM_PATH)"}, toolchains = ["@hub//:runtime"],
)
"""
OPENING = """
import ctypes, importlib, os
def native(name):
    return ctypes.CDLL(os.path.join(os.path.dirname(importlib.import_module(name).__file__), "native", "ext.so"))
"""


@pytest.fixture
def project(bazel, tool, serve):
    return Project(bazel, tool, serve)


def offer(project, wheels, role):
    """Puts wheels in an index, and returns their tables."""
    tables = ""
    for filename, content in wheels.items():
        name = filename.split("-")[0].replace("_", "-").lower()
        page = f'<a href="{filename}#sha256={sha256(content)}">'.encode()
        write_all(project.apt.root / "simple" / name, {filename: content, "index.html": page})
        tables += f'[[wheel]]\nname = "{name}"\nindex = "{project.server.url}/simple"\nruntime = "{role}"\n'
    return tables


def native_wheel(name, source, needed, more=None, rpath="/opt/rocm/lib"):
    module = library("", source, tuple(needed), (RUNPATH + rpath,))
    return wheel(f"{name}-1.0-py3-none-{LINUX}.whl", {f"{name}/native/ext.so": module} | (more or {}))


@pytest.mark.bazel(9)
def test_two_wheels_share_the_runtimes_copy_of_a_library(project):
    project.apt.add("a", files=installed(USR_LIB, "liba.so.1", "int count(void) { static int n; return ++n; }"))
    calling = "int count(void); int call(void) { return count(); }"
    fat = fatbins.library("libown.so", [fatbins.bundle(fatbins.code("gfx90a", "gfx942"))])
    wheels = native_wheel("one", calling, ["liba.so.1"])
    own = {"two.libs/libown.so": fat}
    wheels |= native_wheel("two", calling, ["liba.so.1", "libown.so"], own, "/opt/rocm/lib:$ORIGIN/../../two.libs")
    project.lock(f'packages = ["a"]\nrocm.gfx = ["gfx942"]\n{offer(project, wheels, "uses")}')
    test = 'assert (native("one").call(), native("two").call()) == (1, 2)\n'
    test += 'assert os.path.exists(os.environ["ROCM_PATH"] + "/lib/liba.so.1")\n'
    project.bazel.write("t.py", OPENING + test)
    project.bazel.write("BUILD.bazel", PY_TEST % ["@hub//one", "@hub//two"])

    for strategy in ["sandboxed", "local"]:
        project.bazel(
            "test", "//:t", f"--strategy=TestRunner={strategy}", "--test_output=errors", "--nocache_test_results"
        )
    [folder] = project.bazel.files("@hub//two:two_unpacked_wheel")
    assert "/opt/rocm" not in subprocess.check_output(["readelf", "-d", folder / "two/native/ext.so"], text=True)
    assert "gfx90a" not in project.tool("kernels", folder).stdout
    for path, digest, size in csv.reader((folder / "two-1.0.dist-info/RECORD").read_text().splitlines()):
        content = (folder / path).read_bytes()
        actual = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        assert path.endswith("RECORD") or (digest, int(size)) == (f"sha256={actual}", len(content))


@pytest.mark.bazel(7)
def test_a_wheel_that_would_not_import_fails_the_build(project):
    project.apt.add("a", files=installed(USR_LIB, "liba.so.1"), depends="b")
    project.apt.add("b", files=installed(USR_LIB, "libb.so.1"))
    wheels = native_wheel("one", "", ["libb.so.1", "libnowhere.so.1"])
    project.lock(f'packages = ["a"]\n{offer(project, wheels, "uses")}')
    error = project.bazel.fails("build", "@hub//one")
    assert "one/native/ext.so needs `libb.so.1`" in error and "package `b`" in error
    assert "libnowhere.so.1" in error and "@hub//:add" in error

    allow = '{ kind = "missing-library", file = "one/native/%s", reason = "Never imported." }'
    project.lock(
        f'packages = ["a"]\nruntime.allow = [{allow % "ext.so"}, {allow % "typo.so"}]\n{offer(project, wheels, "uses")}'
    )
    [warning] = [line for line in project.bazel("build", "@hub//one").stderr.splitlines() if "matches nothing" in line]
    assert "typo.so" in warning


@pytest.mark.bazel(7)
def test_a_wheel_calls_real_hip(bazel, tool):
    debian("bookworm", "libamdhip64-dev")
    source = "int hipRuntimeGetVersion(int*); int version(void) { int v = 0; hipRuntimeGetVersion(&v); return v; }"
    [(filename, content)] = native_wheel("probe", source, ["libamdhip64.so.5"]).items()
    bazel.write(filename, content)
    bazel.write("accel.toml", f'packages = ["libamdhip64-5"]\n{debian_sources("bookworm")}')
    bazel.module("""
        rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
        rocm.install(name = "hub", manifest = "//:accel.toml", lock = "//:accel.lock.json")
        use_repo(rocm, "hub")
    """)
    tool("lock", cwd=bazel.workspace)
    bazel.write("t.py", OPENING + 'assert native("probe").version() // 100000 == 502')
    head = 'load("@rules_accel//bazel:python.bzl", "py_import")'
    rule = f'py_import(name = "probe", wheel = "{filename}", runtime = "@hub//:runtime")'
    bazel.write("BUILD.bazel", head + PY_TEST % [":probe"] + rule)
    bazel("test", "//:t", "--test_output=errors")


@pytest.mark.bazel(7)
def test_wheels_and_an_archive_supply_a_runtime(project):
    """The wheels are laid out as TheRock's `rocm-sdk-core` and `rocm-sdk-libraries` are."""
    core, libraries = "_rocm_sdk_core", "_rocm_sdk_libraries"
    hip = library("libamdhip64.so.7", returning("name", "hip"), ("librocm_sysdeps_z.so.1",))
    files = {f"{core}/lib/libamdhip64.so.7": hip, f"{core}/include/hip/hip_version.h": "const char* name(void);"}
    files[f"{core}/lib/rocm_sysdeps/lib/librocm_sysdeps_z.so.1"] = library("librocm_sysdeps_z.so.1")
    wheels = wheel(f"rocm_sdk_core-7.14.0-py3-none-{LINUX}.whl", files)
    files = {f"{libraries}/lib/librocblas.so.5": library("librocblas.so.5", "", ("libamdhip64.so.7", "libfat.so.1"))}
    files |= {f"{libraries}/lib/rocblas/library/Tensile_{gpu}.dat": gpu for gpu in ["gfx90a", "gfx942"]}
    wheels |= wheel(f"rocm_sdk_libraries-7.14.0-py3-none-{LINUX}.whl", files)
    fat = fatbins.library("libfat.so.1", [fatbins.bundle(fatbins.code("gfx90a", "gfx942"))])
    archive = tarball({"sdk/lib/libfat.so.1": fat, "sdk/include/fat.h": ""}, "gz")
    project.apt.write("sdk-1.2.tar.gz", archive)
    tables = f'[[archive]]\nname = "sdk"\nurls = ["{project.server.url}/sdk-1.2.tar.gz"]\nstrip_prefix = "sdk"\n'
    project.lock(f'rocm.gfx = ["gfx942"]\n{tables}{offer(project, wheels, "supplies")}')

    bundle = project.bundle()
    assert load(bundle / "lib/librocblas.so.5", "name")[0] == "hip"
    assert [path.name for path in bundle.rglob("*.dat")] == ["Tensile_gfx942.dat"]
    assert "gfx90a" not in project.tool("kernels", bundle).stdout
    project.bazel("build", "@hub//:rocblas", "@hub//:fat", "@hub//sdk:headers", "@hub//rocm-sdk-core:whl")

    def run(*args, **options):
        return project.tool(*args, cwd=project.bazel.workspace, **options)

    purls = [component["purl"] for component in json.loads(run("sbom").stdout)["components"]]
    assert [purl.split("?")[0] for purl in purls if "pypi" not in purl] == ["pkg:generic/sdk@1.2"]
    assert "Mirrored 3 files" in run("mirror", project.tool.folder / "mirror").stderr
    assert "[[archive]]" in run("why", "sdk").stdout
    assert "added  sdk" in run("diff", "/dev/null", "accel.lock.json").stdout
    lock = json.loads((project.bazel.workspace / "accel.lock.json").read_text())
    assert lock["archives"][0]["sha256"] == sha256(archive)
    project.bazel.write("accel.lock.json", json.dumps(lock | {"archives": []}))
    assert "lacks the archive `sdk`" in run("lock", "--check", status=1).stderr


@pytest.mark.parametrize(
    "keys, error",
    [
        ('strip_prefix = "skd"', "`sdk/lib`"),
        (f'sha256 = "{"0" * 64}"', "but should be"),
        ('sha256 = "12"', "not a SHA-256"),
        ('arches = ["arm64"]', "not among the manifest's"),
    ],
)
def test_a_wrong_archive_table_is_refused(tool, keys, error):
    file = tool.folder / "sdk.tar"
    file.write_bytes(tarball({"sdk/lib/liba.so.1": library("liba.so.1")}))
    (tool.folder / "accel.toml").write_text(f'[[archive]]\nname = "sdk"\nurls = ["{file.as_uri()}"]\n{keys}')
    assert error in tool.fails("lock")


NVRTC = r"""
#include <nvrtc.h>
int main() {
  nvrtcProgram program;
  size_t size = 0;
  const char* options[] = {"-arch=sm_90"};
  nvrtcCreateProgram(&program, "extern \"C\" __global__ void k(float* x) { *x += 1; }", "k.cu", 0, 0, 0);
  return nvrtcCompileProgram(program, 1, options) || nvrtcGetCUBINSize(program, &size) || !size;
}
"""


@slow
@pytest.mark.bazel(7)
def test_a_vendors_real_wheel_compiles_a_kernel(real_bazel, tool, serve):
    project, file = Project(real_bazel, tool, serve), nvrtc_wheel()
    project.lock(f"runtime.per_library = true\n{offer(project, {file.name: file.read_bytes()}, 'supplies')}")
    project.bazel.write("main.cc", NVRTC)
    head = 'load("@rules_cc//cc:cc_binary.bzl", "cc_binary")\n'
    project.bazel.write("BUILD.bazel", head + 'cc_binary(name = "main", srcs = ["main.cc"], deps = ["@hub//:nvrtc"])')
    project.bazel("run", "//:main")


@slow
def test_the_example_imports_jaxs_real_modules():
    script, environment = ROOT / "examples/jax/with_runtime/run.sh", os.environ | {"ACCEL_REPO_TOOL": str(TOOL)}
    result = subprocess.run([script], env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0 and "1 test passes" in result.stdout, result.stdout + result.stderr
