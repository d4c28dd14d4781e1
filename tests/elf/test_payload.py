"""A file that carries a payload after its ELF image still finds it after an edit."""

import random
import struct
import zipfile

import pytest

from support import fatbins, libs
from support.debs import zipped
from support.elves import output, without_sections, write

# As SBCL does, it reads an offset from the file's end. As Bun does, it also counts back from there.
READER = r"""
#include <stdio.h>
int main(void) {
  long trailer[2];
  FILE* self = fopen("/proc/self/exe", "r");
  fseek(self, -16, SEEK_END), fread(trailer, 8, 2, self);
  for (int way = 0; way < 2; way++) {
    if (way ? fseek(self, -16 - trailer[1], SEEK_END) : fseek(self, trailer[0], SEEK_SET)) return 1;
    for (long left = trailer[1]; left--;) putchar(getc(self));
  }
}
"""
TEXT = random.Random(0).randbytes(5000).hex()
LONG = "$ORIGIN/" + "long" * 100


def with_payload(program):
    return program + TEXT.encode() + struct.pack("<qq", len(program), len(TEXT))


@pytest.mark.parametrize("change", [bytes, without_sections])
@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-fuse-ld=lld",)])
def test_a_program_reads_its_payload_after_each_edit(tool, tmp_path, flags, change):
    program = write(tmp_path / "program", with_payload(change(libs.executable(READER, ("-w", *flags)))))
    for rpath in [LONG, LONG + LONG]:
        tool("patch", program, "--out", program, "--set-rpath", rpath)
        assert output(program) == 2 * TEXT
    tool("patch", program, "--out", "again", "--set-rpath", rpath)
    assert (tmp_path / "again").read_bytes() == program.read_bytes()


def test_pruning_does_not_move_a_payload(tool, tmp_path):
    fat = fatbins.linked([fatbins.bundle(fatbins.code("gfx90a", "gfx942", size=100_000))], READER, ("-w",))
    program = write(tmp_path / "program", with_payload(fat))
    tool("patch", program, "--out", program, "--gfx", "gfx942")
    assert output(program) == 2 * TEXT and "gfx90a" not in tool("kernels", program).stdout


def test_a_library_that_is_also_a_zip_stays_one(tool, tmp_path):
    write(tmp_path / "liba.so", libs.library("liba.so") + zipped({"a.txt": TEXT}))
    tool("patch", "liba.so", "--out", "out.so", "--set-rpath", ":".join(f"{LONG}{n}" for n in range(200)))
    assert zipfile.ZipFile(tmp_path / "out.so").read("a.txt") == TEXT.encode()
