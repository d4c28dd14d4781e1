"""Bad input, huge input, a full disk and a kill: the output is whole or absent."""

import contextlib
import os
import re
import resource
import struct
import subprocess
import time
from pathlib import Path

import pytest

from support import libs
from support.elves import Loader, dynamic, with_long_code_section, write
from support.tool import TOOL

ANSWER = "int answer(void) { return 42; }"
EDITS = ("--set-rpath=$ORIGIN/somewhere", "--add-needed=libm.so.6", "--rename-symbol=answer=reply")


def library():
    return libs.library("libx.so", ANSWER)


def with_byte(offset, value):
    return library()[:offset] + bytes([value]) + library()[offset + 1 :]


def with_long_string_table():
    """Its stated size takes in the code that follows it, up to a NUL."""
    content = libs.library("libx.so", ANSWER, flags=("-nostdlib", "-Wl,-z,noseparate-code"))
    size = re.search(rb"\x0a\0{7}(.)\0{7}\x0b\0{7}", content, re.DOTALL)
    return content[: size.start(1)] + bytes([size[1][0] + 4]) + content[size.end(1) :]


def with_long_dynamic_segment():
    """Its stated size takes in the start of the GOT."""
    content = bytearray(library())
    size = next(at for at in range(64, 1000, 56) if content[at] == 2) + 32
    content[size] += 6
    return bytes(content)


BAD = {
    "code or data overlaps": with_long_dynamic_segment,
    "overlaps a dynamic table": with_long_string_table,
    "ends past the file": lambda: with_long_code_section(library(), 1 << 32),
    "not an ELF file: it is empty": lambda: b"",
    "not an ELF file but a linker script": lambda: b"/* GNU ld script */ GROUP ( libx.so.1 )",
    "not an ELF file\n": lambda: b"hello",
    "ends inside the ELF header": lambda: library()[:40],
    "cut short at 5000 bytes": lambda: library()[:5000],
    "before the end of the section headers": lambda: library()[:-1],
    "built for 32-bit x86_64": lambda: with_byte(4, 1),
    "built for big-endian": lambda: with_byte(5, 2),
    "built for riscv": lambda: with_byte(18, 243),
    "built for an AMD GPU": lambda: with_byte(18, 224),
    "a relocatable object file": lambda: libs.executable(ANSWER, ("-c",)),
    "statically linked, so": lambda: libs.executable("int main() {}", ("-static",)),
    "it is statically linked": lambda: libs.executable("int main() {}", ("-static-pie",)),
}


@pytest.mark.parametrize("message", BAD)
def test_what_cannot_be_edited_is_refused_by_name(tool, tmp_path, message):
    write(tmp_path / "libbad.so", BAD[message]())
    error = tool.fails("patch", "libbad.so", "--out", "out/x", *EDITS)
    assert "cannot patch libbad.so" in error and message in error and "hint:" in error
    assert os.listdir(tmp_path) == ["libbad.so"]


def test_version_needs_without_a_version_table(tool, tmp_path):
    content = libs.library("libx.so", "int puts(const char*); int f(char* s) { return puts(s); }")
    versym, debug = struct.pack("<Q", 0x6FFFFFF0), struct.pack("<Q", 21)
    # The need of GLIBC_2.2.5, by its hash, gets the index that means "no version".
    need, unversioned = (struct.pack("<IHH", 0x09691A75, 0, index) for index in (2, 1))
    assert content.count(versym) == content.count(need) == 1
    write(tmp_path / "in", content.replace(versym, debug).replace(need, unversioned))
    tool("patch", "in", "--out", "out", "--rename-symbol=puts=shim_puts", "--strict")
    assert b"shim_puts\0" in (tmp_path / "out").read_bytes()


def test_only_regular_files_are_read_or_replaced(tool, tmp_path):
    write(tmp_path / "in", library())
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in tool.fails("patch", "pipe", "--out", "out")
    assert "not a regular file" in tool.fails("patch", "in", "--out", "pipe")
    assert "No such file" in tool.fails("patch", "absent", "--out", "out")
    assert (tmp_path / "pipe").is_fifo()


def test_the_table_limit_is_adjustable(tool, tmp_path):
    write(tmp_path / "in", library())
    error = tool.fails("patch", "in", "--out", "out", env={"ACCEL_REPO_MAX_ELF_TABLE_SIZE": "100"})
    assert "more than 100 bytes" in error and "ACCEL_REPO_MAX_ELF_TABLE_SIZE" in error


def test_a_sparse_4_gib_library_stays_sparse_in_flat_memory(tool, tmp_path):
    end = 4200 << 20
    with write(tmp_path / "in", library()).open("r+b") as file:
        file.seek(end)
        file.write(b"marker")
    cap = (32 << 20, 32 << 20)
    tool("patch", "in", "--out", "out", *EDITS, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, cap))
    with (tmp_path / "out").open("rb") as file:
        file.seek(end)
        assert file.read(6) == b"marker"
    assert (tmp_path / "out").stat().st_blocks < 2048
    assert Loader(tmp_path).call(tmp_path / "out", "reply") == ["42"]


@pytest.mark.parametrize("room", [0, 5000, None], ids=["at once", "in the copy", "in the new segment"])
def test_a_full_disk_leaves_the_old_output(tool, tmp_path, room):
    write(tmp_path / "in", library())
    write(tmp_path / "out", b"old")
    room = len(library()) + 8 if room is None else room
    # Python ignores SIGXFSZ, and so then does the child, whose writes fail as on a full disk.
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)), "restore_signals": False}
    assert "cannot write out" in tool.fails("patch", "in", "--out", "out", *EDITS, **limit)
    assert sorted(os.listdir(tmp_path)) == ["in", "out"] and (tmp_path / "out").read_bytes() == b"old"
    tool("patch", "in", "--out", "out", *EDITS)
    assert Loader(tmp_path).call(tmp_path / "out", "reply") == ["42"]


def is_writing(process, folder):
    with contextlib.suppress(OSError):
        return any(os.readlink(it).startswith(f"{folder}/") for it in Path(f"/proc/{process.pid}/fd").iterdir())


def test_a_kill_leaves_the_whole_file_or_nothing(tool, tmp_path):
    write(tmp_path / "in", library() + b"x" * (48 << 20))
    tool("patch", "in", "--out", "whole", *EDITS)
    assert dynamic(tmp_path / "whole", "RPATH")
    outcomes = []
    for delay in (0, 0, 0, 0.001, 0.003, 0.01, 0.03, 0.1):
        folder = tmp_path / f"out{len(outcomes)}"
        process = subprocess.Popen([TOOL, "patch", "in", "--out", folder / "x", *EDITS], cwd=tmp_path)
        while process.poll() is None and not is_writing(process, folder):
            time.sleep(0.0002)
        time.sleep(delay)
        process.kill()
        process.wait()
        outcomes.append(os.listdir(folder))
        if outcomes[-1]:
            assert outcomes[-1] == ["x"] and (folder / "x").read_bytes() == (tmp_path / "whole").read_bytes()
            (folder / "x").unlink()
    assert [] in outcomes
    tool("patch", "in", "--out", "out0/x", *EDITS)


def test_an_empty_segments_offset_does_not_stretch_the_file(tool, tmp_path):
    """It takes the place of the note's header. The note then cannot give way, so the program headers move."""
    content = bytearray(libs.library("libx.so", ANSWER, flags=("-nostdlib", "-Wl,-z,noseparate-code,--build-id")))
    note = next(at for at in range(64, 1000, 56) if content[at : at + 4] == b"\4\0\0\0")
    struct.pack_into("<II6Q", content, note, 1, 6, 1 << 36, 1 << 20, 0, 0, 0, 4096)
    write(tmp_path / "x", content)
    tool("patch", "x", "--out", "out", *EDITS)
    assert (tmp_path / "out").stat().st_size < 2 * len(content) + 4096


def with_no_sections_at(offset):
    """With `e_shnum` 0, the number of sections is the size in the section header at `e_shoff`."""
    content = bytearray(library())
    struct.pack_into("<Q", content, 40, offset)
    struct.pack_into("<H", content, 60, 0)
    return bytes(content)


def test_an_edit_that_would_overwrite_the_number_of_sections_is_refused(tool, tmp_path):
    (headers,), (count,) = struct.unpack_from("<Q", library(), 32), struct.unpack_from("<H", library(), 56)
    empty = next(at for at in range(headers, headers + 56 * count, 56) if library()[at + 32 : at + 40] == bytes(8))
    write(tmp_path / "libbad.so", with_no_sections_at(empty))
    assert "it is damaged" in tool.fails("patch", "libbad.so", "--out", "out.so", *EDITS)
    assert os.listdir(tmp_path) == ["libbad.so"]

    write(tmp_path / "libx.so", with_no_sections_at(*struct.unpack_from("<Q", library(), 40)))
    tool("patch", "libx.so", "--out", "once.so", *EDITS)
    tool("patch", "once.so", "--out", "twice.so", "--soname=liby.so")


def test_an_edit_that_would_overwrite_a_note_is_refused(tool, tmp_path):
    """The note reaches into the next table, so it cannot move, and no section header says that it is there."""
    content = bytearray(libs.library("libx.so", ANSWER, flags=("-nostdlib", "-Wl,-z,noseparate-code,--build-id")))
    note = next(at for at in range(64, 1000, 56) if content[at : at + 4] == b"\4\0\0\0")
    content[note + 32] += 8
    (sections,) = struct.unpack_from("<Q", content, 40)
    content[sections + 64 : sections + 128] = bytes(64)
    write(tmp_path / "libbad.so", content)
    assert "it is damaged" in tool.fails("patch", "libbad.so", "--out", "out.so", *EDITS)
    assert os.listdir(tmp_path) == ["libbad.so"]
