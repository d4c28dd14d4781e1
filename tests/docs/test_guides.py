"""Builds the snippets of the guides. Each starts with a comment that names its file."""

import re
import shutil

import pytest

from support.docs import snippets
from support.libs import library
from support.project import Project, installed

ROCM, NEURON = "opt/rocm-7.2.2", "opt/aws/neuron"
SDK = ["aws-neuronx-runtime-lib", "aws-neuronx-collectives"]


def files_of(page):
    files = {}
    for text in snippets(page):
        if name := re.match(r"(?:#|//) (\S+)\n", text):
            files[name[1]] = files.get(name[1], "") + text
    return files


def add_packages(apt):
    apt.add(
        "hip-runtime-amd",
        files=installed(f"{ROCM}/lib", "libamdhip64.so.7", "int hipGetDeviceCount(int* count) { return 100; }"),
    )
    apt.add(
        "hip-dev", files={f"{ROCM}/include/hip/hip_runtime_api.h": "enum { hipSuccess }; int hipGetDeviceCount(int*);"}
    )
    source = "#include <dlfcn.h>\nvoid* f(char* name) { return dlopen(name, 0); }"
    source += "int rocblas_get_version_string(char* text, long size) { return *text = 0; }"
    rocblas = installed(f"{ROCM}/lib", "librocblas.so.5", source, ["libamdhip64.so.7"])
    apt.add("rocblas", files=rocblas | {f"{ROCM}/lib/rocblas/library/a_gfx942.dat": ""}, depends="hip-runtime-amd")
    apt.add(
        "rocblas-dev",
        files={
            f"{ROCM}/include/rocblas/rocblas.h": "enum { rocblas_status_success }; int rocblas_get_version_string(char*, long);"
        },
    )
    apt.add(
        SDK[0],
        files={
            f"{NEURON}/include/nrt/nrt.h": "enum { NRT_SUCCESS };",
            f"{NEURON}/include/nrt/nrt_version.h": "typedef struct { char rt_detail[128]; } nrt_version_t; int nrt_get_version(void*, long);",
        }
        | installed(f"{NEURON}/lib", "libnrt.so.1", "int nrt_get_version(char* text, long size) { return *text = 0; }")
        | installed(f"{NEURON}/lib", "libncfw.so.2"),
    )
    apt.add(SDK[1], files=installed(f"{NEURON}/lib", "libnccom.so.2", needed=["libnrt.so.1"]))


@pytest.mark.parametrize("page", ["../README.md", "rocm.md", "neuron.md", "targets.md", "migration.md"])
def test_a_guide_builds(page, bazel7, tool, serve):
    project, files, neuron = Project(bazel7, tool, serve), files_of(page), "neuron" in page
    add_packages(project.apt)
    # The generated packages take the place of the release's.
    manifest = re.sub(
        r"^(release|distro|instance) = .*\n", "", files.pop("accel.toml", 'packages = ["rocblas"]'), flags=re.MULTILINE
    )
    project.lock(
        f"packages = {SDK}\n" * neuron + manifest, source_keys=f'strip_prefix = "{NEURON if neuron else ROCM}"'
    )
    shutil.copy(bazel7.workspace / "accel.lock.json", bazel7.workspace / "packages.lock.json")

    bazel7.module(re.sub(r"bazel_dep.*", "", files.pop("MODULE.bazel")))
    for name, text in ({"main.c": "int main() {}"} | files).items():
        bazel7.write(name, text)
    bazel7.write("libpjrt_rocm.so", library("libpjrt_rocm.so", needed=("librocblas.so.5",)))
    bazel7.write("libneuronpjrt.so", library("libneuronpjrt.so", needed=("libnrt.so.1",)))
    assert "Found 0 targets" not in bazel7("build", "//:all").stderr
    if "main.c" in files["BUILD.bazel"]:
        bazel7("run", "//:main")
    if "server.c" in files:
        assert "The plugin is loaded" in bazel7("run", "//:server").stdout
