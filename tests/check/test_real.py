"""Debian's HIP 5.2 and JAX's ROCm plugin."""

import shutil

import pytest

from support import inputs, libs
from support.bundles import verdict
from support.elves import dynamic, output, run, write
from support.tool import Tool

HIP = "libamdhip64.so.5"
HOSTS = ("libc.so", "libm.so", "libstdc++", "libgcc_s", "ld-linux")
COMPILE = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
    void *hip = dlopen(words[1], RTLD_NOW), *program;
    if (!hip) return fputs(dlerror(), stderr), 1;
    int (*create)() = dlsym(hip, "hiprtcCreateProgram"), (*compile)() = dlsym(hip, "hiprtcCompileProgram");
    const char *option = "--gpu-architecture=gfx90a";
    return create(&program, "__global__ void k(int *x) { *x = 1; }", "k.cu", 0, NULL, NULL)
        || compile(program, 1, &option);
}
"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Every library that HIP needs or opens, and hiprtc's built-ins, patched into one folder."""
    folder = tmp_path_factory.mktemp("hip")
    tool = Tool(folder)
    for deb in inputs.debian("bookworm", *inputs.HIP_PACKAGES)[1]:
        if "-dev_" not in deb.name and not deb.name.startswith(("libc6", "libstdc", "libgcc")):
            tool("unpack", deb, "--out", deb.name)
    pending = [HIP, "libamd_comgr.so.2", "libhiprtc-builtins.so.5"]
    for name in pending:
        source = next(folder.glob(f"*.deb/**/{name}"))
        tool("patch", source, "--out", folder / "bundle/lib" / name, "--set-rpath=$ORIGIN")
        pending += [it for it in dynamic(source, "NEEDED") if it not in pending and not it.startswith(HOSTS)]
    yield folder / "bundle"
    shutil.rmtree(folder)


def without(whole, name, folder):
    """The bundle as Bazel's runfiles have it, less one library."""
    (folder / "lib").mkdir(parents=True)
    for path in (whole / "lib").iterdir():
        if path.name != name:
            (folder / "lib" / path.name).symlink_to(path)
    return folder


def loads_from_the_bundle(bundle):
    """Whether the real loader binds HIP and comgr with nothing of the host's but the usual."""
    for root in (HIP, "libamd_comgr.so.2"):
        result = run("ldd", "-r", bundle / "lib" / root)
        found = [line.split() for line in result.stdout.splitlines() if "=>" in line]
        strays = [it for it in found if not it[0].startswith(HOSTS) and not it[2].startswith(str(bundle))]
        if result.returncode or strays or "undefined symbol" in result.stdout + result.stderr:
            return False
    return True


def test_the_whole_bundle_is_complete_and_compiles_a_kernel(tool, tmp_path, whole):
    report = verdict(tool, whole)
    assert report["findings"] == [] and loads_from_the_bundle(whole)
    assert (report["host"]["glibc"], report["host"]["glibcxx"]) == ("2.36", "3.4.30")
    # This version holds hiprtc's built-in header itself, so both do without the separate library.
    bundle = without(whole, "libhiprtc-builtins.so.5", tmp_path / "bundle")
    assert verdict(tool, bundle)["ok"]
    output(write(tmp_path / "compile", libs.executable(COMPILE, ("-ldl",))), bundle / "lib" / HIP, env={})


def test_removing_any_needed_library_fails_and_names_it(tool, tmp_path, whole):
    names = {path.name for path in (whole / "lib").iterdir()} - {HIP, "libhiprtc-builtins.so.5"}
    assert len(names) > 15
    for name in names:
        bundle = without(whole, name, tmp_path / name)
        assert {it["need"] for it in verdict(tool, bundle)["findings"]} == {name}
        assert not loads_from_the_bundle(bundle)


def test_jaxs_plugin_needs_rocm_and_searches_the_host(tool, tmp_path):
    tool("unpack", inputs.jax_wheel("pjrt"), "--out", "wheel")
    plugin = tmp_path / "wheel/jax_plugins/xla_rocm7/xla_rocm_plugin.so"
    needed = {
        name for name in dynamic(plugin, "NEEDED") if not name.startswith((*HOSTS, "librt.", "libdl.", "libpthread."))
    }
    assert "libamdhip64.so.7" in needed
    for path in (plugin, tmp_path / "wheel"):
        found = verdict(tool, path)["findings"]
        assert {it["need"] for it in found if it["kind"] == "missing-library"} == needed
        assert "/opt/rocm/lib" in {it["need"] for it in found if it["kind"] == "escaping-path"}
        assert {it["kind"] for it in found} == {"missing-library", "escaping-path"}
    plugin.unlink()
