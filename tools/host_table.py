#!/usr/bin/env python3
"""Prints the table of what the host supplies, from Debian's newest glibc, libstdc++ and libgcc.

    tools/host_table.py > src/runtime/host/libraries.txt

These libraries keep every symbol version that they ever had, so the newest describe all older ones.
Debian's cross packages supply the aarch64 files. Needs apt-get, dpkg-deb and readelf.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from collections import defaultdict
from pathlib import Path

STAGE_DEBS = Path(__file__).resolve().parents[1] / "tests/setup/stage_debs.py"
PACKAGES = {
    "x86_64": ["libc6", "libstdc++6", "libgcc-s1"],
    "aarch64": ["libc6-arm64-cross", "libstdc++6-arm64-cross", "libgcc-s1-arm64-cross"],
}
HEADER = """\
# Written by tools/host_table.py from these packages of Debian:
{packages}
#
# `+ CPU SONAME NEEDED… : VERSION…` is a library, with its versions in the order of its own table.
# `= CPU:SONAME@VERSION…` starts the symbols that have just these definitions; `@@` marks a default,
# and `<SONAME` names the library that has that version in Debian 11, before glibc moved it into libc.
# A symbol is written as `N:REST`: the first N characters of the symbol before it, and then REST."""


def readelf(flag: str, path: Path) -> str:
    return subprocess.check_output(["readelf", "-W", flag, path], text=True, env={**os.environ, "LC_ALL": "C"})


def libraries(folder: Path) -> list[Path]:
    """The numbered libraries, which leaves out iconv's modules and the profilers that are only preloaded."""
    names = (path for path in folder.rglob("*.so.*") if re.search(r"\.so(\.\d+)+$", path.name))
    # An absolute link would lead to this machine's file.
    files = {path.resolve() for path in names if path.is_file() and path.resolve().is_relative_to(folder.resolve())}
    return sorted(files, key=lambda path: path.name)


def describe(cpu: str, path: Path, definitions: dict[str, list[str]]) -> str:
    """Returns the library's line, and adds its symbols to `definitions`."""
    dynamic = readelf("--dynamic", path)
    [soname] = re.findall(r"\(SONAME\).*\[(.*)\]", dynamic)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    versions = re.findall(r"Flags: (?!BASE).* Index: .* Name: (\S+)", readelf("--version-info", path))
    for row in map(str.split, readelf("--dyn-syms", path).splitlines()):
        if len(row) > 7 and row[0][:-1].isdigit() and "UND" not in row and "@" in row[-1]:
            name, _, version = row[-1].partition("@")
            definitions[name].append(f"{cpu}:{soname}@{version}")
    return " ".join(["+", cpu, soname, *needed, ":", *versions])


def abbreviate(names: list[str]) -> str:
    words = []
    for before, name in zip(["", *names], names, strict=False):
        shared = len(os.path.commonprefix([before, name]))
        words.append(f"{shared}:{name[shared:]}")
    return textwrap.fill(" ".join(words), 160, break_long_words=False)


def read_suite(suite: str, mirror: Path | None) -> tuple[list[str], list[str], dict[str, list[str]]]:
    """The header's lines on the packages, the libraries' lines, and each symbol's definitions."""
    packages, lines = [], []
    definitions: dict[str, list[str]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for cpu, names in PACKAGES.items():
            stage = [sys.executable, str(STAGE_DEBS), "--no-deps", suite, f"{mirror or scratch}/{suite}"]
            for deb in sorted(subprocess.check_output([*stage, *names], text=True).splitlines()):
                subprocess.run(["dpkg-deb", "--extract", deb, Path(scratch, cpu)], check=True)
                packages.append(f"#   {Path(deb).stem}")
            lines += [describe(cpu, path, definitions) for path in libraries(Path(scratch, cpu))]
    return packages, lines, definitions


def with_old_home(place: str, old_places: list[str]) -> str:
    cpu, soname, version = re.split(":|@+", place)
    old = [re.split(":|@+", old_place) for old_place in old_places]
    homes = sorted(home for old_cpu, home, old_version in old if (old_cpu, old_version) == (cpu, version))
    is_moved = soname == "libc.so.6" and homes and soname not in homes and version != "GLIBC_PRIVATE"
    return f"{place}<{homes[0]}" if is_moved else place


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--suite", default="sid")
    parser.add_argument("--mirror", type=Path, help="a folder that keeps the downloads")
    args = parser.parse_args()

    packages, lines, definitions = read_suite(args.suite, args.mirror)
    *_, old = read_suite("bullseye", args.mirror)
    groups = defaultdict(list)
    for name, places in sorted(definitions.items()):
        groups[" ".join(with_old_home(place, old[name]) for place in sorted(places))].append(name)
    lines += [f"= {places}\n{abbreviate(names)}" for places, names in sorted(groups.items())]
    print(HEADER.format(packages="\n".join(packages)), *lines, sep="\n")


if __name__ == "__main__":
    main()
