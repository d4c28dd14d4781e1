#!/usr/bin/env python3
"""Prints the names that CPython exports to its extension modules.

    tools/python_table.py > src/runtime/host/python.txt

It reads conda-forge's interpreters, and Debian's debug build. Needs micromamba, apt-get, dpkg-deb and readelf.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from host_table import STAGE_DEBS, abbreviate, readelf

VERSIONS = ["2.7", *(f"3.{minor}" for minor in range(6, 16))]
FREE_THREADED = ["3.13", "3.14"]
HEADER = f"""\
# Written by tools/python_table.py from conda-forge's CPython {", ".join(VERSIONS)},
# its free-threaded {" and ".join(FREE_THREADED)}, and the debug build of Debian 13. Names are written as in libraries.txt."""


def exports(folder: Path) -> set[str]:
    """Those of the interpreter under a prefix, which may be a library."""
    files = [*folder.glob("bin/python[23].*"), *folder.glob("lib/libpython*.so*")]
    programs = [path for path in files if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    rows = [line.split() for path in programs for line in readelf("--dyn-syms", path).splitlines()]
    names = {row[7] for row in rows if len(row) == 8 and row[6] != "UND" and re.match(r"_?Py", row[7])}
    if not names:
        sys.exit(f"python_table.py: no interpreter in {folder} exports anything")
    return names


def main() -> None:
    names: set[str] = set()
    specs = [f"python={version}=*_cp*" for version in VERSIONS]
    specs += [f"python={version}=*_cp{version.replace('.', '')}t" for version in FREE_THREADED]
    with tempfile.TemporaryDirectory() as scratch:
        for index, spec in enumerate(specs):
            prefix = Path(scratch, str(index))
            create = ["micromamba", "create", "-q", "-y", "--no-deps", "-r", scratch, "-c", "conda-forge"]
            subprocess.run([*create, "-p", str(prefix), spec], check=True, stdout=sys.stderr)
            names |= exports(prefix)
        stage = [sys.executable, str(STAGE_DEBS), "--no-deps", "trixie", f"{scratch}/mirror", "python3.13-dbg"]
        subprocess.run(
            ["dpkg-deb", "--extract", subprocess.check_output(stage, text=True).strip(), scratch], check=True
        )
        names |= exports(Path(scratch, "usr"))
    print(HEADER, abbreviate(sorted(names)), sep="\n")


if __name__ == "__main__":
    main()
