"""A plugin whose library only some hosts have, and the names that the vendors' libraries open."""

import pytest

from support.bundles import brief, findings, holding, opener, put, verdict, write_lock
from support.elves import write
from support.vendors import libfabric, linked

PLUGIN, EFA = "lib/libnccom-net.so", "/opt/amazon/efa/lib"
USES_FABRIC = "int fi_version(void); int net_version(void) { return fi_version(); }"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "bundle"


def put_plugin(root, path=PLUGIN, source=USES_FABRIC, runpath=f"$ORIGIN:{EFA}"):
    write(root / path, linked(path.split("/")[-1], source, (libfabric(0),), runpath))


def test_the_plugin_may_take_libfabric_from_the_host(tool, root):
    put_plugin(root)
    put(root / "lib/libnrt.so.1", opener("libnccom-net.so"))
    report = verdict(tool, root)
    assert report["ok"] and brief(report["hints"]) == [(PLUGIN, "missing-library", "libfabric.so.1")]
    assert EFA in report["hints"][0]["message"] and "libfabric.so.1" not in report["host"]["libraries"]


def test_no_other_file_may(tool, root):
    put_plugin(root, "lib/libother.so")
    assert set(findings(tool, root)) == {
        ("lib/libother.so", "escaping-path", EFA),
        ("lib/libother.so", "missing-library", "libfabric.so.1"),
    }


def test_the_plugin_is_not_optional_for_a_file_that_links_it(tool, root):
    put_plugin(root)
    put(root / "lib/libuser.so", needed=["libnccom-net.so"])
    assert findings(tool, root) == [(PLUGIN, "missing-library", "libfabric.so.1")]


def test_the_plugins_other_faults_are_found(tool, root):
    put_plugin(root, runpath="/opt/other")
    assert findings(tool, root) == [(PLUGIN, "escaping-path", "/opt/other")]
    put_plugin(root)
    write(root / "lib/libfabric.so.1", libfabric(111, "FABRIC_1.3"))
    assert (PLUGIN, "missing-version", "FABRIC_1.8") in findings(tool, root)


def test_the_neuron_runtime_needs_its_microcode(tool, root):
    put(root / "lib/libnrt.so.1", opener("libnrtucode_extisa.so"))
    assert findings(tool, root) == [("lib/libnrt.so.1", "missing-dlopen", "libnrtucode_extisa.so")]
    put(root / "lib/libnrtucode_extisa.so")
    assert findings(tool, root) == []


def test_rccl_must_reach_amd_smi_if_it_is_locked(tool, tmp_path, root):
    put(root / "lib/librccl.so.1", opener("libamd_smi.so"))
    assert brief(verdict(tool, root)["hints"]) == [("lib/librccl.so.1", "missing-dlopen", "libamd_smi.so")]
    lock = write_lock(tmp_path / "lock", {"amd-smi-lib": holding("libamd_smi.so.26")})
    assert findings(tool, root, "--lock", lock) == [("lib/librccl.so.1", "missing-dlopen", "libamd_smi.so")]
