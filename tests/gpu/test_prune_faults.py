"""A shape that is not understood stays whole, and a damaged bundle is an error."""

import struct

import pytest

from support import fatbins
from support.elves import with_long_code_section, without_sections, write
from support.fatbins import bundle, code, compressed, library

CODE = code("gfx90a", "gfx942", "gfx1100")
PLAIN = bundle(CODE)
# Where the rows of gfx90a and gfx942 start in the table.
FIRST = 32 + 24 + len(fatbins.HOST)
SECOND = FIRST + 24 + len(fatbins.name("gfx90a"))


def changed(data, offset, layout, *values):
    return data[:offset] + struct.pack(layout, *values) + data[offset + struct.calcsize(layout) :]


UNKNOWN = {
    "another section overlaps": lambda: with_long_code_section(library("x", [PLAIN]), 20_000),
    "has version 4": lambda: library("x", [bundle(CODE, version=4)]),
    "and method 7": lambda: library("x", [changed(bundle(CODE, version=3), 6, "<H", 7)]),
    "holds an unknown format": lambda: library("x", [compressed(b"something else" * 10)]),
    "are no bundle": lambda: library("x", [PLAIN, b"\x7fELF" + bytes(100)]),
    "does not register": lambda: library("x", [PLAIN, PLAIN], records=["bundle0"]),
    "into the middle": lambda: library("x", [PLAIN], "const char *inside = bundle0 + 4096;"),
    "middle of a bundle": lambda: library(
        "x", [PLAIN], "const char *inside = bundle0 + 4096;", ("-Wl,-z,pack-relative-relocs",)
    ),
    "points into the middle": lambda: library("x", [PLAIN], "const char *inside = bundle0 + 8;", exported=True),
    "kpack archives": lambda: library("x", [PLAIN], magic=0x4B504948),
    "unknown record": lambda: library("x", [PLAIN], magic=0x466243B1),
    "code objects overlap": lambda: library("x", [changed(changed(PLAIN, FIRST, "<Q", 24576), SECOND, "<Q", 24576)]),
    "no section named .hip_fatbin": lambda: without_sections(library("x", [PLAIN])),
    "Android's packed": lambda: library("x", [PLAIN], flags=("-fuse-ld=lld", "-Wl,--pack-dyn-relocs=android")),
    "statically linked": lambda: fatbins.linked([PLAIN], "int main() {}", ("-static",)),
}


@pytest.mark.parametrize("reason", UNKNOWN)
def test_an_unknown_shape_stays_whole_with_a_warning(tool, tmp_path, reason):
    content = UNKNOWN[reason]()
    write(tmp_path / "x", content)
    warning = tool("patch", "x", "--out", "out", "--gfx=gfx90a,gfx942").stderr
    assert warning.startswith("warning: x keeps its code for every GPU, because ")
    assert reason in warning
    assert (tmp_path / "out").read_bytes() == content


def test_an_unknown_shape_with_nothing_to_save_is_no_warning(tool, tmp_path):
    write(tmp_path / "x", library("x", [bundle(code("gfx90a"))], records=[]))
    assert tool("patch", "x", "--out", "out", "--gfx=gfx90a").stderr == ""


def damaged_bundles():
    packed = bundle(CODE, version=3)
    yield "makes no sense", changed(PLAIN, 24, "<Q", 1 << 60)
    yield "makes no sense", changed(PLAIN, FIRST + 16, "<Q", 1 << 63)
    yield "beyond its end", changed(PLAIN, SECOND + 8, "<Q", 1 << 40)
    yield "beyond its end", changed(PLAIN, SECOND, "<Q", (1 << 64) - 1)
    yield "beyond its end", PLAIN[:-100]
    yield "within its table", changed(PLAIN, FIRST, "<Q", 8)
    yield "cut short", PLAIN[:40]
    yield "cut short", packed[:-100]
    yield "cut short", changed(packed[:-100], 8, "<Q", len(packed) - 100)
    yield "cut short", changed(packed, 16, "<Q", len(PLAIN) + 1)
    yield "shorter than its header", changed(packed, 8, "<Q", 0)
    yield "beyond its end", changed(packed, 16, "<Q", 5000)
    yield "more than its header says", changed(compressed(PLAIN + bytes(9)), 16, "<Q", len(PLAIN))
    yield "does not decompress", changed(packed, 32, "<I", 0)
    yield "does not decompress", changed(bundle(CODE, version=2, method="zlib"), 40_000, "<I", 0)


def test_a_damaged_bundle_is_an_error_and_nothing_is_written(tool, tmp_path):
    for cause, damaged in damaged_bundles():
        write(tmp_path / "x", library("x", [PLAIN, damaged]))
        error = tool.fails("patch", "x", "--out", "out", "--gfx=gfx90a")
        assert "cannot patch x\n  cannot read the GPU code at offset 0x" in error
        assert "the bundle is damaged: " in error and cause in error and "hint: " in error
        assert not (tmp_path / "out").exists()
    tool("patch", "x", "--out", "out", "--soname=y")


@pytest.mark.parametrize("variable", ["ACCEL_REPO_MAX_BUNDLE_SIZE", "ACCEL_REPO_MAX_DECODER_MEMORY"])
def test_a_compressed_bundle_has_limits(tool, tmp_path, variable):
    write(tmp_path / "x", library("x", [bundle(CODE, version=3)]))
    arguments = ("patch", "x", "--out", "out", "--gfx=gfx90a")
    assert variable in tool.fails(*arguments, env={variable: str(len(PLAIN) - 1)})
    tool(*arguments, env={variable: str(len(PLAIN))})
