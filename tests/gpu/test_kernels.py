"""`accel-repo kernels`."""

import json

import pytest

from support import fatbins, libs
from support.elves import write
from support.fatbins import bundle, code


@pytest.fixture
def folder(tmp_path):
    lib = tmp_path / "lib"
    bundles = [bundle(code("gfx90a:xnack+", "gfx90a:xnack-", "gfx1030", size=40960, seed=seed)) for seed in (0, 1)]
    write(lib / "libplain.so.1.0", fatbins.library("libplain.so.1", bundles))
    (lib / "libplain.so").symlink_to("libplain.so.1.0")
    (lib / "dangling").symlink_to("nowhere")
    (lib / "circle").symlink_to(".")
    write(lib / "libpacked.so", fatbins.library("libpacked.so", [bundle(code("gfx90a", "gfx11-generic"), version=3)]))
    write(lib / "libhost.so", libs.library("libhost.so"))
    write(lib / "module.co", bundle(code("gfx942", size=100)))
    for name in ("a_gfx90a.co", "b_gfx942.co", "c_gfx942.dat", "fallback.dat"):
        write(lib / "blas" / name, bytes(1024))
    return lib


def test_json_lists_each_file_once_and_what_patch_would_really_save(tool, folder):
    report = json.loads(tool("kernels", "lib", "--gfx=gfx90a", "--json").stdout)
    files = {file["path"].removeprefix("lib/"): file for file in report["files"]}
    assert {path: (file["form"], sorted(file["targets"])) for path, file in files.items()} == {
        "blas/a_gfx90a.co": ("named", ["gfx90a"]),
        "blas/b_gfx942.co": ("named", ["gfx942"]),
        "blas/c_gfx942.dat": ("named", ["gfx942"]),
        "libpacked.so": ("embedded", ["gfx11-generic", "gfx90a"]),
        "libplain.so.1.0": ("embedded", ["gfx1030", "gfx90a"]),
        "module.co": ("bundle", ["gfx942"]),
    }
    assert files["libplain.so.1.0"]["targets"] == {
        "gfx90a": {"bytes": 4 * 40960, "kept": True},
        "gfx1030": {"bytes": 2 * 40960, "kept": False},
    }
    saved = 2048
    for name in ("libpacked.so", "libplain.so.1.0"):
        tool("patch", folder / name, "--out", folder / "out", "--gfx=gfx90a")
        assert files[name]["saved"] == (folder / name).stat().st_size - (folder / "out").stat().st_size > 0
        saved += files[name]["saved"]
    assert report["saved"] == saved


def test_the_table_sums_a_folder_of_kernel_files(tool, folder):
    assert tool("kernels", "lib/blas", "lib/module.co", "--gfx", "gfx90a").stdout == (
        "lib/blas/: 3.0 KiB in 3 kernel files, of which 2.0 KiB would go\n"
        "  gfx90a              1.0 KiB  kept\n"
        "  gfx942              2.0 KiB\n"
        "\n"
        "lib/module.co: 4.1 KiB, of which 0 B would go\n"
        "  gfx942                100 B  kept\n"
        "\n"
        "--gfx gfx90a would save 2.0 KiB of 7.1 KiB.\n"
    )
    table = tool("kernels", folder / "libplain.so").stdout
    assert "  gfx90a            160.0 KiB\n  gfx1030            80.0 KiB\n" in table
    write(folder / "gfx950/mapping.dat", bytes(10))
    assert tool("kernels", "--gfx", "gfx90a", "lib/gfx950").stdout.endswith("would save 10 B of 10 B.\n")
    assert tool("kernels", "lib/libhost.so").stdout == "No file holds GPU code.\n"


def test_bad_input_is_named(tool, tmp_path):
    assert "cannot read absent" in tool.fails("kernels", "absent")
    write(tmp_path / "cut.so", fatbins.library("x", [bundle(code("gfx90a"))[:-1]]))
    assert "cut.so\n  cannot read the GPU code" in tool.fails("kernels", ".")
    write(tmp_path / "new.so", fatbins.library("x", [bundle(code("gfx90a"), version=4)]))
    assert "new.so has GPU code that is not listed" in tool("kernels", "new.so").stderr
