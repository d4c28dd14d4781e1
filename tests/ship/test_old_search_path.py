"""A shipped program must not keep the search path that it was linked with."""

import ctypes

import pytest

from support.libs import library

OLD = "/build/rules_accel++rocm_packages+rocm/runtime/lib"


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_a_shorter_search_path_erases_the_old_one(tool, tmp_path, linker):
    # Some linkers store the name `lib` as the end of the search path.
    flags = (f"-fuse-ld={linker}", "-Wl,-O2", f"-Wl,-rpath,{OLD}")
    content = library("libx.so", "int lib(void) { return 42; }", flags=flags)
    (tmp_path / "in.so").write_bytes(content)
    tool("patch", "in.so", "--out", "out.so", "--set-rpath", "$ORIGIN")
    edited = (tmp_path / "out.so").read_bytes()
    assert b"rocm_packages" in content and b"rocm_packages" not in edited and len(edited) == len(content)
    assert ctypes.CDLL(tmp_path / "out.so").lib() == 42
