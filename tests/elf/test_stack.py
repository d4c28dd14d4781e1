"""`--clear-execstack`, judged by the stack that the loader and the kernel really give."""

import struct

import pytest

from support import libs
from support.elves import Loader, complaints, output, segments, write

SOURCE = """
#include <stdio.h>
#include <string.h>
int is_executable(void) {
    char line[500];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps) && !strstr(line, "[stack]"));
    return !!strstr(line, " rwxp ");
}
"""
GNU_STACK = 0x6474E551


def asks_for_one(path):
    return all(segment["flags"] & 1 for segment in segments(path) if segment["type"] == GNU_STACK)


@pytest.mark.parametrize(
    "flags", [("-Wl,-z,execstack",), ("-fuse-ld=lld", "-Wl,-z,nognustack")], ids=["flag", "no-header"]
)
@pytest.mark.parametrize("edits", [(), ("--set-rpath", "/long" * 100)], ids=["alone", "with-edits"])
def test_a_library_no_longer_makes_the_stack_executable(tool, tmp_path, flags, edits):
    before, after = write(tmp_path / "before", libs.library("libx.so", SOURCE, flags=flags)), tmp_path / "after"
    # A glibc older than 2.41 obliges, and a newer one refuses.
    attempt = Loader(tmp_path).attempt(before, "is_executable")
    assert attempt.stdout == "1 " or "executable stack" in attempt.stderr
    tool("patch", before, "--out", after, *edits)
    assert asks_for_one(after)
    tool("patch", before, "--out", after, "--clear-execstack", "--strict", *edits)
    assert complaints(after) <= complaints(before)
    output("strip", after, "-o", tmp_path / "stripped")
    for path in (after, tmp_path / "stripped"):
        assert Loader(tmp_path).call(path, "is_executable") == ["0"]
    assert tool("patch", after, "--out", "again", "--clear-execstack", "--strict").stderr == ""
    assert (tmp_path / "again").read_bytes() == after.read_bytes()


@pytest.mark.parametrize("kind", ["-pie", "-static"])
def test_a_program_changes_in_one_bit(tool, tmp_path, kind):
    source = SOURCE + 'int main(void) { printf("%d", is_executable()); }'
    before = write(tmp_path / "before", libs.executable(source, (kind, "-Wl,-z,execstack")))
    tool("patch", before, "--out", "after", "--clear-execstack")
    assert (output(before), output(tmp_path / "after")) == ("1", "0")
    index = [segment["type"] for segment in segments(before)].index(GNU_STACK)
    expected = bytearray(before.read_bytes())
    struct.pack_into("<I", expected, 64 + 56 * index + 4, 6)
    assert (tmp_path / "after").read_bytes() == expected
