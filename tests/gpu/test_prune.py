"""`patch --gfx` keeps what the GPUs would load, as the real loader then hands it to HIP."""

import re
import struct

import pytest

from support import fatbins, libs
from support.elves import AARCH64_CC, complaints, dynamic, loads, output, segments, stripped, write
from support.fatbins import bundle, code
from support.hip_probe import Recorder

TARGETS = ("gfx803", "gfx906", "gfx90a:xnack+", "gfx90a:xnack-", "gfx942", "gfx1030", "gfx1100")
KEPT = ("gfx90a:xnack+", "gfx90a:xnack-")
# The unwinder reads tables that lie after the bundles.
SOURCE = """
int atoi(const char *), backtrace(void **, int);
static __thread int local = 1;
static char zeroed[100000];
int other(void) { void *frames[3]; return backtrace(frames, 3) == 3; }
int (*table[])(void) = {other, other};
int answer(void) { return atoi("40") + table[1]() + local + zeroed[99999]; }
"""
MAIN = SOURCE + 'int printf(const char *, ...); int main(void) { printf("%d ", answer()); }'
EDITS = ("--set-rpath", "$ORIGIN:/" + "long" * 50, "--add-needed=libm.so.6", "--rename-symbol=other=renamed")
LAYOUTS = {
    "bfd": (),
    "gold": ("-fuse-ld=gold",),
    "lld": ("-fuse-ld=lld",),
    "mold": ("-fuse-ld=mold",),
    "bfd-relr": ("-Wl,-z,pack-relative-relocs",),
    "lld-relr": ("-fuse-ld=lld", "-Wl,--pack-dyn-relocs=relr", "-nostdlib"),
    "no-note": ("-Wl,--build-id=none",),
    "one-code-segment": ("-Wl,-z,noseparate-code",),
    "last-in-segment": ("-fuse-ld=lld", "-Wl,--section-start=.eh_frame_hdr=0x800000"),
}


def three_bundles(size=20_000):
    versions = (None, 3, None)
    return [bundle(code(*TARGETS, size=size, seed=seed), version) for seed, version in enumerate(versions)]


def kept_code(size=20_000):
    return [code(*KEPT, size=size, seed=seed) for seed in range(3)]


def functions(path):
    return sorted(re.findall(r"^(\w+) [TtDdBb] (?:answer|table|zeroed)$", output("nm", path), re.MULTILINE))


@pytest.mark.parametrize("exported", [False, True], ids=["relative", "symbolic"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_library_shrinks_and_survives_strip_and_further_edits(tool, tmp_path, layout, exported):
    content = fatbins.library("libx.so", three_bundles(), SOURCE, LAYOUTS[layout], exported=exported)
    before, after, recorder = write(tmp_path / "before", content), tmp_path / "after", Recorder(tmp_path)
    assert tool("patch", before, "--out", after, "--gfx", "gfx90a").stderr == ""
    assert before.stat().st_size - after.stat().st_size > 3 * 5 * 19_000
    assert functions(after) == functions(before) != []
    assert complaints(after) <= complaints(before)
    for path in stripped(after):
        assert (recorder.load(path, "answer"), recorder.stdout) == (kept_code(), "42 ")
        tool("patch", path, "--out", "edited", *EDITS, "--strict")
        assert (recorder.load("./edited", "answer", "renamed"), recorder.stdout) == (kept_code(), "42 1 ")


@pytest.mark.parametrize("layout", ["bfd", "lld", "mold", "bfd-relr"])
def test_pruning_and_other_edits_happen_at_once(tool, tmp_path, layout):
    flags = (*LAYOUTS[layout], "-Wl,-z,execstack")
    before = write(tmp_path / "before", fatbins.library("libx.so", three_bundles(), SOURCE, flags, exported=True))
    after, recorder = tmp_path / "after", Recorder(tmp_path)
    edits = ("--gfx=gfx90a", *EDITS, "--rename-symbol=bundle2=moved", "--clear-execstack")
    tool("patch", before, "--out", after, *edits, "--strict")
    assert complaints(after) <= complaints(before)
    assert after.stat().st_size < before.stat().st_size / 2
    for path in stripped(after):
        assert (recorder.load(path, "answer", "renamed"), recorder.stdout) == (kept_code(), "42 1 ")
        assert dynamic(path, "NEEDED")[0] == "libm.so.6"
    tool("patch", after, "--out", "again", *edits)
    assert (tmp_path / "again").read_bytes() == after.read_bytes()


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
def test_a_program_runs(tool, tmp_path, linker, kind):
    recorder = Recorder(tmp_path)
    flags = (kind, f"-fuse-ld={linker}", "-xnone", "-Wl,--no-as-needed", recorder.path)
    before, after = write(tmp_path / "before", fatbins.linked(three_bundles(), MAIN, flags)), tmp_path / "after"
    assert tool("patch", before, "--out", after, "--gfx=gfx90a").stderr == ""
    assert after.stat().st_size < before.stat().st_size / 2
    assert complaints(after) <= complaints(before)
    for path in stripped(after):
        assert (recorder.run(path), recorder.stdout) == (kept_code(), "42 ")


@pytest.mark.parametrize(("exported", "page"), [(False, 0x1000), (True, 0x10000)])
def test_aarch64_is_cut_by_its_largest_page(tool, tmp_path, exported, page):
    flags = (f"-Wl,-z,max-page-size={page}",)
    content = fatbins.library("libx.so", three_bundles(), SOURCE, flags, cc=AARCH64_CC, exported=exported)
    before, after = write(tmp_path / "before", content), tmp_path / "after"
    assert tool("patch", before, "--out", after, "--gfx=gfx90a").stderr == ""
    assert before.stat().st_size - after.stat().st_size > 3 * 0x10000
    old_shifts = {(load["address"] - load["offset"]) % 0x10000 for load in loads(before)}
    assert {(load["address"] - load["offset"]) % 0x10000 for load in loads(after)} == old_shifts
    assert complaints(after) <= complaints(before)
    recorder = Recorder(tmp_path, AARCH64_CC)
    for path in stripped(after, ("aarch64-linux-gnu-strip", "llvm-strip")):
        assert (recorder.load(path, "answer"), recorder.stdout) == (kept_code(), "42 ")


def with_headers_last(path, is_loaded):
    """Moves the program headers to the end of the file, as kpack does, with or without a segment for them."""
    rows, content = segments(path), bytearray(path.read_bytes())
    content += bytes(-len(content) % 4096)
    if is_loaded:
        top = max(load["address"] + load["memory_size"] for load in loads(path))
        address, size = top + -top % 4096, 56 * (len(rows) + 1)
        rows.append(dict(zip(rows[0], (1, 4, len(content), address, address, size, size, 4096), strict=True)))
    struct.pack_into("<Q", content, 32, len(content))
    struct.pack_into("<H", content, 56, len(rows))
    write(path, content + b"".join(struct.pack("<IIQQQQQQ", *row.values()) for row in rows))


@pytest.mark.parametrize("note", ["sha1", "none"])
@pytest.mark.parametrize("is_loaded", [False, True], ids=["unloaded", "loaded"])
@pytest.mark.parametrize("edits", [("--gfx=gfx90a",), EDITS, ("--gfx=gfx90a", *EDITS)], ids=["prune", "edit", "both"])
def test_program_headers_at_the_end_of_the_file(tool, tmp_path, edits, is_loaded, note):
    path = write(tmp_path / "x", fatbins.library("libx.so", three_bundles(), SOURCE, (f"-Wl,--build-id={note}",)))
    with_headers_last(path, is_loaded)
    recorder, size = Recorder(tmp_path), path.stat().st_size
    expected = kept_code() if "--gfx=gfx90a" in edits else recorder.load(path)
    assert tool("patch", path, "--out", path, *edits).stderr == ""
    assert (path.stat().st_size < size / 2) == ("--gfx=gfx90a" in edits)
    tool("patch", path, "--out", path, "--add-rpath=/again")
    assert (recorder.load(path, "answer"), recorder.stdout) == (expected, "42 ")


def test_a_kpack_library_keeps_its_records_and_can_be_edited(tool, tmp_path):
    source = SOURCE + '__attribute__((section(".rocm_kpack_ref"))) const char reference[] = "blas_lib.kpack";'
    source += '__asm__(".section .hip_fatbin, \\"aw\\", @nobits\\n.zero 100000\\n.text");'
    path = write(tmp_path / "x", fatbins.library("libx.so", [], source, records=["0"], magic=0x4B504948))
    with_headers_last(path, is_loaded=True)
    assert tool("patch", path, "--out", "same", "--gfx=gfx90a", "--strict").stderr == ""
    assert (tmp_path / "same").read_bytes() == path.read_bytes()
    assert tool("patch", path, "--out", path, "--gfx=gfx90a", *EDITS).stderr == ""
    assert output(*Recorder(tmp_path).loader.argv, path, "answer", "renamed") == "42 1 "


@pytest.mark.parametrize(
    ("present", "chosen", "kept"),
    [
        ("gfx90a gfx90c gfx942", "gfx90a gfx942", "gfx90a gfx942"),
        (
            "gfx90a:sramecc+:xnack- gfx90a:sramecc-:xnack+ gfx900",
            "GFX90A",
            "gfx90a:sramecc+:xnack- gfx90a:sramecc-:xnack+",
        ),
        ("gfx942 gfx9-4-generic gfx9-generic amdgcnspirv", "gfx942", "gfx942"),
        ("gfx942 gfx9-4-generic gfx9-generic amdgcnspirv", "gfx950", "gfx9-4-generic"),
        ("gfx942 gfx9-4-generic gfx9-generic amdgcnspirv", "gfx90a", "amdgcnspirv"),
        ("gfx942:xnack+ gfx9-4-generic amdgcnspirv", "gfx942", "gfx942:xnack+ gfx9-4-generic"),
        ("gfx942:xnack+ gfx942:xnack- gfx9-4-generic", "gfx942", "gfx942:xnack+ gfx942:xnack-"),
        ("gfx9-4-generic:xnack- gfx900 amdgcnspirv", "gfx942", "gfx9-4-generic:xnack- amdgcnspirv"),
        ("gfx12-generic gfx12-5-generic", "gfx1250", "gfx12-5-generic"),
        ("gfx1030 gfx10-3-generic", "gfx1031", "gfx10-3-generic"),
        ("gfx1030 gfx1100 gfx90a", "gfx1031 gfx90a", "gfx1030 gfx90a"),
    ],
)
def test_a_fallback_stays_only_where_it_would_be_chosen(tool, tmp_path, present, chosen, kept):
    foreign = {"openmp-nvptx64-nvidia-cuda--sm_80": b"not HIP's"}
    path = write(tmp_path / "x", fatbins.library("libx.so", [bundle(code(*present.split()) | foreign)]))
    assert tool("patch", path, "--out", path, "--gfx", *chosen.split()).stderr == ""
    assert Recorder(tmp_path).load(path) == [code(*kept.split()) | foreign]


def test_each_bundle_is_judged_alone_and_keeps_its_format(tool, tmp_path):
    old_names = {"hcc-amdgcn-amd-amdhsa-gfx942": b"old", "hip-amdgcn-amd-amdhsa-gfx906": b"other"}
    bundles = [
        bundle(code("gfx90a", "gfx942"), version=2),
        bundle(code("gfx9-4-generic", "gfx1030"), version=3, method="zlib"),
        bundle(code("gfx942")),
        bundle(old_names, align=1),
        bundle(code("gfx1100"), version=3),
        bundle(code("gfx1100")),
    ]
    records = [f"bundle{index}" for index in (5, 4, 3, 2, 1, 0, 0)]
    path = write(tmp_path / "x", fatbins.library("libx.so", bundles, records=records))
    assert tool("patch", path, "--out", path, "--gfx=gfx942").stderr == ""
    recorder, exact = Recorder(tmp_path), code("gfx942")
    old = {"hcc-amdgcn-amd-amdhsa-gfx942": b"old"}
    assert recorder.load(path) == [{}, {}, old, exact, code("gfx9-4-generic"), exact, exact]
    assert [found[:8] for found in recorder.bundles[:6]] == [given[:8] for given in reversed(bundles)]


def test_code_too_small_to_free_a_page_is_still_removed(tool, tmp_path):
    content = fatbins.library("libx.so", [bundle(code("gfx90a", "gfx942", size=300), version=3)])
    path = write(tmp_path / "x", content)
    tool("patch", path, "--out", path, "--gfx=gfx942")
    assert path.stat().st_size == len(content)
    assert Recorder(tmp_path).load(path) == [code("gfx942", size=300)]


def test_the_result_is_repeatable_and_can_be_pruned_further(tool, tmp_path):
    write(tmp_path / "x", fatbins.library("libx.so", three_bundles(), SOURCE))
    assert "no file is named" in tool.fails("patch", "--out", "one", "--gfx", "gfx90a")
    tool("patch", "--gfx", "gfx90a", "gfx942", "x", "--out", "one")
    tool("patch", "x", "--out", "two", "--gfx=gfx942,gfx90a", "--gfx=gfx942")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
    tool("patch", "one", "--out", "two", "--gfx=gfx90a")
    assert (tmp_path / "two").stat().st_size < (tmp_path / "one").stat().st_size - 50_000
    assert len(segments(tmp_path / "two")) == len(segments(tmp_path / "one"))
    assert Recorder(tmp_path).load(tmp_path / "two") == kept_code()


def test_a_gpu_with_no_code_is_a_warning_or_with_strict_an_error(tool, tmp_path):
    content = fatbins.library("libx.so", [bundle(code("gfx90a", "gfx1030"))])
    write(tmp_path / "x", content)
    missing = "has no code for gfx942, only for gfx1030, gfx90a"
    assert missing in tool.fails("patch", "x", "--out", "out", "--gfx=gfx942", "--strict")
    assert f"x {missing}; it keeps all" in tool("patch", "x", "--out", "out", "--gfx=gfx942").stderr
    assert (tmp_path / "out").read_bytes() == content
    assert missing in tool("patch", "x", "--out", "out", "--gfx=gfx942,gfx90a").stderr
    assert Recorder(tmp_path).load(tmp_path / "out") == [code("gfx90a")]
    assert "not a known GPU target" in tool.fails("patch", "x", "--out", "out", "--gfx=mi300")


def test_a_file_with_no_gpu_code_is_copied_in_silence(tool, tmp_path):
    for content in (libs.library("libx.so", SOURCE), libs.executable("int main() {}", ("-static",))):
        write(tmp_path / "x", content)
        assert tool("patch", "x", "--out", "out", "--gfx=gfx942", "--strict").stderr == ""
        assert (tmp_path / "out").read_bytes() == content
