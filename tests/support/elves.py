"""Looks at ELF files through other programs: the loader, readelf and eu-elflint."""

import re
import struct
import subprocess
from pathlib import Path

from support import libs

AARCH64_CC = "aarch64-linux-gnu-gcc"
QEMU = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")

LOADER = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_NOW);
    for (int i = 2; library && i < count; i++) {
        int (*function)(void) = dlsym(library, words[i]);
        function ? printf("%d ", function()) : printf("absent ");
    }
    if (!library) fputs(dlerror(), stderr);
    fflush(stdout);
    _exit(!library);
}
"""


def run(*argv, **options):
    return subprocess.run(
        list(map(str, argv)), capture_output=True, text=True, errors="replace", check=False, **options
    )


def output(*argv, **options):
    result = run(*argv, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(0o755)
    return path


class Loader:
    """Opens a library with the real loader, binding everything at once, in a fresh process."""

    def __init__(self, folder, cc="gcc"):
        program = write(folder / f"load-{cc}", libs.executable(LOADER, ("-ldl",), cc))
        self.argv = [*QEMU, program] if cc == AARCH64_CC else [program]

    def attempt(self, library, *functions, **options):
        return run(*self.argv, library, *functions, timeout=120, **options)

    def call(self, library, *functions):
        """What each function returns, as text, or `absent`."""
        return output(*self.argv, library, *functions).split()


def dynamic(path, tag):
    """The strings of one kind of dynamic entry, such as `NEEDED`."""
    return re.findall(rf"\({tag}\).*?\[(.*)\]", output("readelf", "-dW", path))


def symbols(path):
    """Each dynamic symbol's type, binding, definedness and versioned name, sorted."""
    rows = (line.split() for line in output("readelf", "--dyn-syms", "-W", path).splitlines())
    return sorted((r[3], r[4], r[6] == "UND", r[7]) for r in rows if len(r) > 7 and r[0][:-1].isdigit())


def complaints(path):
    """What eu-elflint says, without the indexes, which stripping and sorting change."""
    result = run("eu-elflint", "--gnu-ld", "--quiet", path)
    return set(re.sub(r" *\d+", "", result.stdout + result.stderr).splitlines())


def segments(path):
    """The program headers, as dictionaries."""
    with Path(path).open("rb") as file:
        start, count = struct.unpack("<32xQ16xH6x", file.read(64))
        file.seek(start)
        rows = struct.iter_unpack("<IIQQQQQQ", file.read(56 * count))
    keys = ("type", "flags", "offset", "address", "physical", "file_size", "memory_size", "align")
    return [dict(zip(keys, row, strict=True)) for row in rows]


def loads(path):
    return [segment for segment in segments(path) if segment["type"] == 1]


def without_sections(content):
    return content[:40] + bytes(8) + content[48:60] + bytes(4) + content[64:]


def with_long_code_section(content, size):
    """The header of the last section of code claims that size."""
    start, count = struct.unpack_from("<Q12xH", content, 40)
    header = max(at for at in range(start, start + 64 * count, 64) if content[at + 8] & 4)
    return content[: header + 32] + struct.pack("<Q", size) + content[header + 40 :]


def stripped(path, programs=("strip", "llvm-strip")):
    """The file itself, and a copy from each of the strip programs."""
    yield path
    for program in programs:
        result = run(program, path, "-o", path.with_name(program))
        assert (result.returncode, result.stderr) == (0, "")
        yield path.with_name(program)
