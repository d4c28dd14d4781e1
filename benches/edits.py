"""The edits that every patching row makes, as patchelf makes them, and a way to compare the results."""

import re
from pathlib import Path

from benches.harness import BenchError, run
from support.inputs import program

NEEDED, RPATH, OLD, NEW = "libshim.so.0", "$ORIGIN", "hipMalloc", "shim_hipMalloc"

# Copies $1 to $2 and edits the copy, one run an edit, as hand-written rules do.
PATCHELF = f"""
cp "$1" "$2"; chmod u+w "$2"
{program("patchelf")} --add-needed {NEEDED} "$2"
{program("patchelf")} --force-rpath --set-rpath '{RPATH}' "$2"
{program("patchelf")} --rename-dynamic-symbols <(echo {OLD} {NEW}) "$2"
"""


def dynamic_view(library: Path) -> object:
    """The needed libraries, search path, soname and dynamic symbols, as binutils reads them."""
    tags = sorted(re.findall(r"\((NEEDED|RPATH|RUNPATH|SONAME)\).*\[(.*)\]", run(["readelf", "-dW", library])))
    symbols = sorted(run(["nm", "-D", "--just-symbols", "--without-symbol-versions", library]).split())
    if ("NEEDED", NEEDED) not in tags or ("RPATH", RPATH) not in tags or NEW not in symbols:
        raise BenchError(f"{library} lacks an edit")
    return tags, symbols
