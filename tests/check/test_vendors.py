"""What DT_NEEDED does not say: dlopen and plugins."""

import pytest

from support.bundles import brief, findings, holding, opener, put, verdict, write_lock

HIP = "lib/libamdhip64.so.7"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "bundle"


def test_a_known_dlopen_name_must_be_reached(tool, root):
    put(root / HIP, opener("libamd_comgr.so.3"))
    missing = [(HIP, "missing-dlopen", "libamd_comgr.so.3")]
    assert findings(tool, root) == missing
    put(root / "lib/libamd_comgr.so.2")
    put(root / "elsewhere/libamd_comgr.so.3")
    assert findings(tool, root) == missing
    put(root / "lib/libamd_comgr.so.3")
    assert findings(tool, root) == []


def test_a_version_that_never_mentions_the_name_does_not_need_it(tool, root):
    put(root / HIP, opener("libGL.so.1", "libc.so.6"))
    report = verdict(tool, root)
    assert report["ok"] and brief(report["hints"]) == [(HIP, "missing-dlopen", "libGL.so.1")]


def test_an_unversioned_name_needs_a_stub_or_a_shim(tool, root):
    put(root / "lib/libncfw.so.2")
    put(root / "lib/libnrt.so.1", opener("libncfw.so"))
    assert findings(tool, root) == [("lib/libnrt.so.1", "missing-dlopen", "libncfw.so")]
    stub = put(root / "lib/libncfw.so", needed=["libncfw.so.2"])
    assert findings(tool, root) == []
    stub.unlink()
    put(root / "lib/libshim.so", "void *shim_dlopen(void) { return 0; }")
    put(root / "lib/libnrt.so.1", opener("libncfw.so", function="shim_dlopen"), ["libshim.so"])
    assert findings(tool, root) == []
    (root / "lib/libncfw.so.2").unlink()
    assert findings(tool, root) == [("lib/libnrt.so.1", "missing-dlopen", "libncfw.so")]


def test_a_name_that_the_compiler_split_still_counts(tool, root):
    put(root / HIP, 'const char piece[] = "libamd_comgr.so.Other text";')
    assert findings(tool, root) == [(HIP, "missing-dlopen", "libamd_comgr.so")]
    put(root / "lib/libamd_comgr.so.3")
    assert findings(tool, root) == []


def test_an_optional_library_is_a_finding_only_if_the_lock_has_it(tool, tmp_path, root):
    put(root / "lib/libnrt.so.1", opener("libnccom.so"))
    assert len(verdict(tool, root)["hints"]) == 1 and findings(tool, root) == []
    lock = write_lock(tmp_path / "lock", {"collectives": holding("libnccom.so.2")})
    [finding] = verdict(tool, root, "--lock", lock)["findings"]
    assert (finding["need"], finding["package"]) == ("libnccom.so", "collectives")


def test_a_plugin_sees_the_libraries_that_its_host_loaded(tool, root):
    put(root / "lib/libhipdnn_backend.so.1", needed=["libb.so"])
    put(root / "lib/libb.so")
    put(root / "lib/hipdnn_plugins/engines/libp.so", needed=["libb.so"], rpath=None)
    assert findings(tool, root) == []
    put(root / "lib/other/libp.so", needed=["libb.so"], rpath=None)
    assert findings(tool, root) == [("lib/other/libp.so", "unreachable-library", "libb.so")]
