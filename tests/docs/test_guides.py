"""Follows the guides. Each snippet starts with a comment that names its file.

The README and the guides to HIP and to porting need a real compiler, so tests/hip follows those.
"""

import json
import re
import shutil
import subprocess

import pytest

from support import vendors
from support.docs import files_of, snippet
from support.elves import write
from support.libs import library
from support.needs import need_namespaces
from support.project import Project, installed, load


def write_files(bazel, files):
    bazel.module(re.sub(r"bazel_dep.*", "", files.pop("MODULE.bazel")))
    for name, content in ({"main.c": "int main() {}"} | files).items():
        bazel.write(name, content)


@pytest.fixture
def follow(bazel7, tool, internet):
    """Writes a page's files and locks its manifest, to which only the trust in the unsigned stand-ins is added."""

    def start(page, publish, **changes):
        files = files_of(page) | changes
        manifest = files.pop("accel.toml") + publish(internet)
        write_files(bazel7, files)
        assert "warning" not in internet.lock_for(bazel7, tool, manifest)
        # The server is shared, and Bazel leaves the files of another test's bundle in place.
        for bundle in bazel7.output_base.glob("execroot/_main/bazel-out/*/bin/pjrt"):
            shutil.rmtree(bundle)
        return bazel7

    return start


def shipped(bazel, tmp_path):
    """The guides' bundle, copied as they say."""
    (tmp_path / "elsewhere").mkdir()
    subprocess.run(["cp", "-rL", "bazel-bin/pjrt", tmp_path / "elsewhere"], cwd=bazel.workspace, check=True)
    return tmp_path / "elsewhere/pjrt"


THEROCK_MANIFEST = """
packages = ["amdrocm-runtime", "amdrocm-runtime-dev", "amdrocm-blas", "amdrocm-blas-dev"]

[rocm]
release = "7.14"
gfx = ["gfx942"]
"""


@pytest.mark.parametrize("publisher", ["classic", "therock"])
def test_the_rocm_guide(publisher, follow, tmp_path):
    changes = {"libpjrt_rocm.so": library("libpjrt_rocm.so", needed=("librocblas.so.5",))}
    if publisher == "therock":
        changes["accel.toml"] = THEROCK_MANIFEST
    bazel = follow("guides/rocm.md", getattr(vendors, f"publish_{publisher}"), **changes)
    assert bazel("run", "//:main").stdout == "rocBLAS 5.2.0, 0 GPUs\n"
    assert bazel("run", "//:server").stdout == "The plugin is loaded\n"

    bundle = shipped(bazel, tmp_path)
    _, mapped = load(bundle / "lib/libpjrt_rocm.so")
    assert f"{bundle}/lib/libamdhip64.so.7" in mapped and all(path.startswith(str(bundle)) for path in mapped)
    assert {gfx for path in bundle.rglob("*") for gfx in re.findall(r"gfx\w+?\b", path.name)} == {"gfx942"}


def test_the_neuron_guide(follow, tmp_path):
    plugin = library("libneuronpjrt.so", needed=("libnrt.so.1", "libgomp.so.1"))
    bazel = follow("guides/neuron.md", vendors.publish_neuron, **{"libneuronpjrt.so": plugin})
    assert bazel("run", "//:main").stdout == "libnrt version 2.26.42.0, libfabric 0\n"
    bazel("test", "//:plugin_test", "--test_output=errors")
    bazel("build", "//:pjrt")
    bundle = shipped(bazel, tmp_path)
    assert f"{bundle}/lib/libnrt.so.1" in load(bundle / "lib/libneuronpjrt.so")[1]
    layers = bazel.files("//:layers")
    for layer, file in zip(layers, ["/libnrt.so.1", "/libwalrus.so", "/plugin_test.py"], strict=True):
        assert file in subprocess.check_output(["tar", "-xvf", layer, "-C", tmp_path], text=True)
    assert subprocess.check_output([tmp_path / "opt/app/serve"], cwd="/", text=True).startswith("neuronxcc ")
    said = bazel("run", "@neuron//:check", "--", "--json").stdout
    hints = json.loads(said[said.index("{\n") :])["hints"]
    assert [(hint["file"], hint["need"]) for hint in hints] == [("lib/libnccom-net.so", "libfabric.so.1")]


def test_the_neuron_guides_program_finds_the_hosts_libfabric(follow, tmp_path):
    need_namespaces()
    (main,) = follow("guides/neuron.md", vendors.publish_neuron).files("//:main")
    write(tmp_path / "opt/amazon/efa/lib/libfabric.so.1", vendors.libfabric(122))
    argv = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" /opt && exec "$1"', tmp_path / "opt", main]
    assert subprocess.check_output(argv, text=True) == "libnrt version 2.26.42.0, libfabric 122\n"


def test_the_page_on_targets_builds(follow):
    bazel = follow("reference/targets.md", vendors.publish_classic)
    assert "Found 0 targets" not in bazel("build", "//:all").stderr


def test_the_migration_guide_builds(bazel7, tool, serve):
    project = Project(bazel7, tool, serve)
    project.apt.add("hip-runtime-amd", files=installed("opt/rocm-7.2.2/lib", "libamdhip64.so.7"))
    project.apt.add("rocblas", files=installed("opt/rocm-7.2.2/lib", "librocblas.so.5"), depends="hip-runtime-amd")
    project.lock('packages = ["rocblas"]', source_keys='strip_prefix = "opt/rocm-7.2.2"')
    shutil.copy(bazel7.workspace / "accel.lock.json", bazel7.workspace / "packages.lock.json")
    write_files(bazel7, files_of("guides/migration.md"))
    assert "Found 0 targets" not in bazel7("build", "//:all").stderr


def test_the_rocm_guides_remedy_for_a_missing_library(follow, internet):
    plugin = library("libpjrt_rocm.so", needed=("libMIOpen.so.1",))
    bazel = follow("guides/rocm.md", vendors.publish_classic, **{"libpjrt_rocm.so": plugin})
    assert "libMIOpen.so.1" in bazel.fails("build", "//:pjrt")
    said = bazel(*snippet("guides/rocm.md", "@rocm//:add").split()[1:], *internet.flags).stderr
    assert "Adding `miopen-hip`, for libMIOpen.so.1" in said
    bazel("run", "@rules_accel//:accel-repo", "--", "mirror", bazel.repository_cache, *internet.flags)
    assert bazel("run", "//:server").stdout == "The plugin is loaded\n"
