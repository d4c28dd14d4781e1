"""Whatever linked a file, and whatever edits it next, an edited file loads."""

import re

import pytest

from support import inputs, libs
from support.elves import (
    AARCH64_CC,
    Loader,
    complaints,
    dynamic,
    loads,
    output,
    run,
    segments,
    stripped,
    without_sections,
    write,
)

SOURCE = """
int atoi(const char *);
static __thread int local = 1;
static char zeroed[100000];
int other(void) { return 1; }
int (*table[])(void) = {other, other};
int answer(void) { return atoi("40") + table[1]() + local + zeroed[99999]; }
"""
MAIN = SOURCE + "int main(void) { return answer(); }"
LONG = "$ORIGIN:/" + "long" * 1500
EXTRA = [f"libextra{number}.so" for number in range(8)]
EDITS = ["--set-rpath", LONG, "--soname=libnew.so.2", *(f"--add-needed={name}" for name in EXTRA)]
LAYOUTS = {
    "bfd": (),
    "gold": ("-fuse-ld=gold",),
    "lld": ("-fuse-ld=lld",),
    "mold": ("-fuse-ld=mold",),
    "relr": ("-Wl,-z,pack-relative-relocs",),
    "no-note": ("-Wl,--build-id=none",),
    "lld-no-note": ("-fuse-ld=lld", "-Wl,--build-id=none"),
    "sysv-hash": ("-Wl,--hash-style=sysv",),
    "both-hashes": ("-Wl,--hash-style=both", "-Wl,-z,now"),
    "one-code-segment": ("-Wl,-z,noseparate-code",),
    "huge-pages": ("-Wl,-z,max-page-size=0x200000", "-Wl,-z,noseparate-code"),
    "property-note": ("-fcf-protection", "-Wl,-z,ibt,-z,shstk"),
}


def add_extras(folder, cc="gcc"):
    for name in EXTRA:
        write(folder / name, libs.library(None, cc=cc))


def notes(path):
    return sorted(re.findall(r"Build ID: \w+|x86 feature: .*", output("readelf", "-nW", path)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_library_loads_after_the_edit_and_after_strip(tool, tmp_path, layout):
    add_extras(tmp_path)
    before = write(tmp_path / "before", libs.library("libx.so", SOURCE, flags=LAYOUTS[layout]))
    after = tmp_path / "after"
    assert tool("patch", before, "--out", after, *EDITS, "--rename-symbol=other=renamed").stderr == ""
    assert loads(after)[:-1] == loads(before)
    assert complaints(after) <= complaints(before)
    assert after.stat().st_size < before.stat().st_size + 8192
    for path in stripped(after):
        assert Loader(tmp_path).call(path, "answer", "renamed", "other") == ["42", "1", "absent"]
        assert dynamic(path, "RPATH") == [LONG]
    # With no sections, readelf finds notes as debuggers and the loader do.
    assert notes(write(tmp_path / "bare", without_sections(after.read_bytes()))) == notes(before)


@pytest.mark.parametrize("flags", [("-pie",), ("-no-pie",), ("-fuse-ld=lld",), ("-fuse-ld=gold", "-no-pie")], ids=str)
def test_a_program_runs(tool, tmp_path, flags):
    add_extras(tmp_path)
    before = write(tmp_path / "before", libs.executable(MAIN, (*flags, "-rdynamic")))
    tool("patch", before, "--out", "after", *EDITS, "--rename-symbol=other=renamed")
    assert complaints(tmp_path / "after") <= complaints(before)
    for path in stripped(tmp_path / "after"):
        assert run(path).returncode == 42


@pytest.mark.parametrize("layout", ["bfd", "lld", "mold", "no-note"])
@pytest.mark.parametrize("exports", [(), ("-fvisibility=hidden",)], ids=["exports", "no-exports"])
def test_a_library_without_section_headers(tool, tmp_path, layout, exports):
    add_extras(tmp_path)
    source = SOURCE + "int dprintf(int, const char *, ...);"
    source += '__attribute__((constructor)) void start(void) { dprintf(1, "%d", answer()); }'
    path = write(tmp_path / "x", without_sections(libs.library("libx.so", source, flags=LAYOUTS[layout] + exports)))
    tool("patch", path, "--out", path, *EDITS, "--rename-symbol=atoi=atol", "--strict")
    tool("patch", path, "--out", path, "--add-rpath=/again")
    assert Loader(tmp_path).call(path) == ["42"]


@pytest.mark.parametrize(("note", "data"), [("sha1", ""), ("none", ""), ("none", "char odd[3] = {1};")])
def test_code_that_directly_follows_the_program_headers_stays(tool, tmp_path, note, data):
    add_extras(tmp_path)
    script = output("ld", "-shared", "-z", "noseparate-code", "--verbose").split("=" * 50)[1]
    script = script.replace("+ SIZEOF_HEADERS;", "+ SIZEOF_HEADERS; .init : { KEEP (*(SORT_NONE(.init))) }")
    (tmp_path / "script").write_text(script)
    flags = (f"-Wl,-T,{tmp_path}/script,-z,noseparate-code,--build-id={note}", "-fno-toplevel-reorder")
    before = write(tmp_path / "before", libs.library("libx.so", SOURCE + data, flags=flags))
    start = 64 + 56 * len(segments(before))
    assert re.search(rf"\.init +PROGBITS +0*{start:x} ", output("readelf", "-SW", before))
    after = tmp_path / "after"
    assert tool("patch", before, "--out", after, *EDITS).stderr == ""
    assert after.read_bytes()[start : start + 23] == before.read_bytes()[start : start + 23]
    tool("patch", after, "--out", after, "--add-rpath=/again")
    for path in stripped(after):
        assert Loader(tmp_path).call(path, "answer") == ["42"]


@pytest.mark.parametrize("page", [0x1000, 0x10000])
def test_aarch64_is_edited_here_and_aligned_for_its_largest_page(tool, tmp_path, page):
    add_extras(tmp_path, AARCH64_CC)
    flags = (f"-Wl,-z,max-page-size={page}",)
    before = write(tmp_path / "before", libs.library("libx.so", SOURCE, flags=flags, cc=AARCH64_CC))
    after = tmp_path / "after"
    tool("patch", before, "--out", after, *EDITS, "--rename-symbol=other=renamed")
    added = loads(after)[-1]
    assert added["align"] == 0x10000 and (added["address"] - added["offset"]) % 0x10000 == 0
    assert complaints(after) <= complaints(before)
    for path in stripped(after, ("aarch64-linux-gnu-strip", "llvm-strip")):
        assert Loader(tmp_path, AARCH64_CC).call(path, "answer", "renamed") == ["42", "1"]


def test_the_new_segment_keeps_a_2_mib_alignment(tool, tmp_path):
    path = write(tmp_path / "x", libs.library("libx.so", SOURCE, flags=LAYOUTS["huge-pages"]))
    tool("patch", path, "--out", path, *EDITS)
    assert {(it["align"], (it["address"] - it["offset"]) % 0x200000) for it in loads(path)} == {(0x200000, 0)}


@pytest.mark.parametrize("layout", ["bfd", "lld"])
def test_edits_do_not_pile_up(tool, tmp_path, layout):
    add_extras(tmp_path)
    path = write(tmp_path / "x", libs.library("libx.so", SOURCE, flags=LAYOUTS[layout]))
    edits = [*EDITS, "--add-rpath=/more", "--rename-symbol=other=renamed"]
    tool("patch", path, "--out", path, *edits)
    once, count = path.read_bytes(), len(segments(path))
    tool("patch", path, "--out", path, *edits)
    assert path.read_bytes() == once
    for number in range(10):
        tool("patch", path, "--out", path, f"--soname=lib{number}.so")
    assert len(segments(path)) == count and path.stat().st_size < len(once) + 200
    assert Loader(tmp_path).call(path, "answer") == ["42"]


@pytest.mark.parametrize("kind", ["library", "program"])
def test_patchelf_and_strip_may_come_before_and_after(tool, tmp_path, kind):
    add_extras(tmp_path)
    content = libs.library("libx.so", SOURCE) if kind == "library" else libs.executable(MAIN)
    path = write(tmp_path / "x", content)
    steps = [
        lambda: output(inputs.program("patchelf"), "--set-rpath", "/by/patchelf" * 40, path),
        lambda: tool("patch", path, "--out", path, *EDITS),
        lambda: output(inputs.program("patchelf"), "--add-needed", "libm.so.6", path),
        lambda: tool("patch", path, "--out", path, "--add-rpath=/again"),
        lambda: output("llvm-strip", path),
        lambda: tool("patch", path, "--out", path, "--add-rpath=/and/again"),
    ]
    for step in steps:
        step()
        assert Loader(tmp_path).call(path, "answer") == ["42"] if kind == "library" else run(path).returncode == 42


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_a_library_of_constants_whose_last_segment_is_its_dynamic_section(tool, tmp_path, linker):
    add_extras(tmp_path)
    flags = ("-nostdlib", f"-fuse-ld={linker}")
    before = write(tmp_path / "before", libs.library("libx.so", "const int value = 1;", flags=flags))
    tool("patch", before, "--out", "after", *EDITS)
    # lld leaves an empty .data and .bss outside every segment, which eu-elflint notices only afterwards.
    assert linker == "lld" or complaints(tmp_path / "after") <= complaints(before)
    for path in (tmp_path / "after", tmp_path / "strip", tmp_path / "llvm-strip"):
        if path.name != "after":
            output(path.name, tmp_path / "after", "-o", path)
        assert Loader(tmp_path).call(path) == []
