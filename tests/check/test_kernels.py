"""Kernels for each chosen GPU: in data folders, in packs, and embedded in a library."""

import pytest

from support import fatbins
from support.bundles import brief, findings, put, verdict, write_lock
from support.elves import write

ROCBLAS = "lib/librocblas.so.5"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "bundle"


@pytest.mark.parametrize("lib", ["lib", "extra/lib", "usr/lib/x86_64-linux-gnu"])
def test_each_chosen_gpu_needs_kernels(tool, tmp_path, root, lib):
    put(root / lib / "librocblas.so.5")
    put(root / lib / "librocblas.so", needed=["librocblas.so.5"])
    for name in ("TensileLibrary_lazy_gfx942.dat", "TensileLibrary_fallback.dat"):
        write(root / lib / "rocblas/library" / name, b"")
    assert findings(tool, root) == findings(tool, root, "--gfx=GFX942") == []
    kernels = {"data": ["lib/rocblas"], "per_gpu": True}
    packages = {"blas-gfx90a": kernels, "blas-gfx942": kernels}
    lock = write_lock(tmp_path / "lock", packages, rocm={"gfx": ["gfx90a", "gfx942"], "release": "7.2.2"})
    report = verdict(tool, root, "--lock", lock)
    assert brief(report["findings"]) == [(f"{lib}/librocblas.so.5", "missing-kernels", "gfx90a")]
    assert report["findings"][0]["package"] == "blas-gfx90a"
    assert "gfx942" in tool.fails("check", root, "--gfx=gfx9999")


def test_kernel_packs(tool, root):
    put(root / "lib/librocblas.so.5")
    for name in ("blas_lib_gfx942.kpack", "blas_lib_gfx110X.kpack"):
        write(root / ".kpack" / name, b"")
    assert findings(tool, root, "--gfx=gfx942", "--gfx=gfx1101") == []
    assert findings(tool, root, "--gfx=gfx90a") == [(".kpack", "missing-kernels", "gfx90a")]


def test_another_librarys_pack_does_not_serve(tool, root):
    put(root / ROCBLAS)
    write(root / ".kpack/fft_lib_gfx942.kpack", b"")
    missing = [(ROCBLAS, "missing-kernels", "gfx942")]
    assert findings(tool, root, "--gfx=gfx942") == missing
    write(root / ".kpack/blas_lib_gfx90a.kpack", b"")
    assert findings(tool, root, "--gfx=gfx942") == missing
    report = verdict(tool, root, "--gfx=gfx90a")
    assert report["ok"] and brief(report["hints"]) == [(".kpack", "missing-kernels", "gfx90a")]


@pytest.mark.parametrize(
    "kernels", ["lib/rocblas/library/TensileLibrary_lazy_gfx90a.dat", ".kpack/blas_lib_gfx90a.kpack"]
)
def test_one_file_is_checked_with_its_kernels_and_those_of_what_it_loads(tool, root, kernels):
    write(root / kernels, b"")
    for path in (put(root / ROCBLAS), put(root / "lib/libuser.so", needed=["librocblas.so.5"])):
        assert findings(tool, path, "--gfx=gfx90a") == []
        assert findings(tool, path, "--gfx=gfx942") == [("librocblas.so.5", "missing-kernels", "gfx942")]


def test_a_kernel_folder_that_cannot_be_listed_is_not_called_empty(tool, root):
    for gpu in ("gfx90a", "gfx942", "gfx950"):
        write(root / f"lib/rocblas/library/TensileLibrary_lazy_{gpu}.dat", b"")
    error = tool.fails("check", put(root / ROCBLAS), "--gfx=gfx942", env={"ACCEL_REPO_MAX_MEMBERS": "3"})
    assert "cannot list" in error and "lib/rocblas" in error and "has no kernels" not in error


@pytest.mark.parametrize("scanned", [{}, {"kernels": {"lib/rocblas": ["gfx90a"]}}], ids=["old scan", "new scan"])
def test_a_package_without_the_gpu_is_not_said_to_supply_it(tool, tmp_path, root, scanned):
    put(root / ROCBLAS)
    write(root / "lib/rocblas/library/TensileLibrary_lazy_gfx90a.dat", b"")
    lock = write_lock(tmp_path / "lock", {"librocblas5": {"data": ["lib/rocblas"], "per_gpu": True, **scanned}})
    [finding] = verdict(tool, root, "--lock", lock, "--gfx=gfx942")["findings"]
    assert finding["package"] is None


def test_hipblaslt_may_lack_any_gpu_that_rocblas_has(tool, root):
    write(
        root / "lib/libhipblaslt.so.1", fatbins.library("libhipblaslt.so.1", [fatbins.bundle(fatbins.code("gfx942"))])
    )
    write(root / "lib/hipblaslt/library/TensileLibrary_lazy_gfx942.dat", b"")
    missing = ("lib/libhipblaslt.so.1", "missing-kernels", "gfx1102")
    assert set(findings(tool, root, "--gfx=gfx1102")) == {missing}
    put(root / ROCBLAS)
    assert set(findings(tool, root, "--gfx=gfx1102")) == {missing, (ROCBLAS, "missing-kernels", "gfx1102")}
    write(root / "lib/rocblas/library/TensileLibrary_lazy_gfx1102.dat", b"")
    report = verdict(tool, root, "--gfx=gfx1102")
    assert report["ok"] and set(brief(report["hints"])) == {missing}


def test_embedded_code_must_serve_each_gpu(tool, root):
    bundle = fatbins.bundle(fatbins.code("gfx90a", "gfx1030", "gfx11-generic"))
    write(root / "librccl.so.1", fatbins.library("librccl.so.1", [bundle]))
    assert findings(tool, root) == findings(tool, root, "--gfx=gfx90a", "--gfx=gfx1101") == []
    report = verdict(tool, root, "--gfx=gfx90a", "--gfx=gfx942", "--gfx=gfx1031")
    assert brief(report["findings"]) == [("librccl.so.1", "missing-kernels", "gfx942")]
    assert "only for gfx1030, gfx11-generic, gfx90a" in report["findings"][0]["message"]
    assert brief(report["hints"]) == [("librccl.so.1", "missing-kernels", "gfx1031")]
