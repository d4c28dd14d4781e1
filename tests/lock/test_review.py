"""What `lock` says of a runtime before anything is built."""

import pytest

from support import fatbins
from support.debs import AptRepository
from support.libs import library
from support.project import USR_LIB, installed


@pytest.fixture
def lock(tool):
    """`lock(files, text)` locks one root with those files, and returns what was said."""

    def run(files, text="", status=0):
        apt = AptRepository(tool.folder / "apt").add("a", files=files).publish()
        (tool.folder / "accel.toml").write_text(f'packages = ["a"]\n{text}\n{apt.source()}')
        return tool("lock", status=status).stderr

    return run


def test_a_prefix_that_leaves_out_every_library_is_warned_of(lock):
    files = installed(USR_LIB, "liba.so.1")
    said = lock(files, 'package.a.strip_prefix = "urs"')
    assert "has no library of `a`" in said and f"`{USR_LIB}`" in said
    assert "warning" not in lock(files, 'package.a.strip_prefix = "usr"')


@pytest.mark.parametrize("slip", ["libdmr", "libdrm.so.3", "drm", "libDRM.so.2"])
def test_a_slip_in_host_is_refused(lock, slip):
    assert "did you mean `libdrm.so.2`" in lock(
        installed(USR_LIB, "libdrm.so.2"), f'runtime.host = ["{slip}"]', status=1
    )


def test_values_that_match_nothing_are_warned_of(lock):
    files = installed(USR_LIB, "libalpha.so.1", needed=["libfabric.so.1"])
    said = lock(
        files,
        """
        runtime.host = ["libfabric", "libcuda.so.1"]
        runtime.dlopen = [{ by = "libalpah", tries = ["libalpha"] }]
        runtime.data = [{ to = "share/a", from = ["share/nowhere"], by = ["libalpha"] }]
        """,
    )
    for value in ["`libcuda.so.1`", "`libalpah`", "did you mean `libalpha`", "`share/nowhere`"]:
        assert value in said
    assert said.count("warning") == 3


def test_kernels_that_a_chosen_gpu_lacks(lock):
    files = installed(USR_LIB, "librocblas.so.4") | {f"{USR_LIB}/rocblas/library/Tensile_gfx90a.dat": ""}
    files[f"{USR_LIB}/librccl.so.1"] = fatbins.library(
        "librccl.so.1", [fatbins.bundle(fatbins.code("gfx908", "gfx90a"))]
    )
    said = lock(files, 'rocm.gfx = ["gfx942"]')
    assert "`lib/rocblas` of `a` has no kernels for gfx942, only for `gfx90a`" in said
    assert "`lib/librccl.so.1` has no kernels for gfx942, only for `gfx908`, `gfx90a`" in said
    assert "warning" not in lock(files, 'rocm.gfx = ["gfx90a"]')


def test_a_runtime_for_a_newer_glibc_than_this_machines(lock):
    content = library("liba.so.1", "int dlclose(void*); int f(void) { return dlclose(0); }")
    assert b"GLIBC_2.34" in content
    assert "needs glibc 2.99" in lock({f"{USR_LIB}/liba.so.1": content.replace(b"GLIBC_2.34", b"GLIBC_2.99")})


@pytest.mark.parametrize(
    ("suffix", "served", "other"),
    [("gfx110X", "gfx1101", "gfx1030"), ("gfx90a_gfx942", "gfx942", "gfx908"), ("gfx11-generic", "gfx1152", "gfx1200")],
)
def test_lock_unpack_and_check_agree_on_whom_a_kernel_file_serves(lock, tool, suffix, served, other):
    files = installed(USR_LIB, "librocblas.so.4") | {f"{USR_LIB}/rocblas/library/Tensile_{suffix}.dat": ""}
    for gpu in [served, other]:
        locked = lock(files, f'rocm.gfx = ["{gpu}"]')
        unpacked = tool("unpack", "--gfx", gpu, "apt/pool/a_1.0_amd64.deb", "--out", gpu).stderr
        checked = tool("check", "--gfx", gpu, gpu, status=None).returncode
        assert ["warning" in locked, "warning" in unpacked, checked != 0] == [gpu == other] * 3, locked + unpacked
