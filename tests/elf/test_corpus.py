"""The system's own libraries, against the loader, strip, patchelf and eu-elflint.

A sample by default; all of them under RULES_ACCEL_FULL=1. `-s` shows the counts.
"""

import collections
import platform
import shutil
from pathlib import Path

from support import inputs
from support.elves import Loader, complaints, dynamic, output, run, symbols
from support.full_run import FULL

FOLDER = Path(f"/usr/lib/{platform.machine()}-linux-gnu")
RPATH = f"$ORIGIN:{FOLDER}:/" + "long" * 100


def corpus():
    paths = sorted(path for path in FOLDER.glob("*.so*") if path.is_file() and not path.is_symlink())
    if FULL:
        return paths
    small = [path for path in paths if path.stat().st_size < 1 << 20]
    return small[:: max(1, len(small) // 12)]


def tables(path):
    found = {tag: dynamic(path, tag) for tag in ("SONAME", "NEEDED", "RPATH", "RUNPATH")}
    return (
        found,
        symbols(path),
        [line.split(":", 1)[1] for line in output("readelf", "-VW", path).splitlines() if "Name:" in line],
    )


def test_every_library_that_loaded_still_does(tool, tmp_path):
    loader, counts, faults = Loader(tmp_path), collections.Counter(), []
    ours, theirs, stripped = (tmp_path / name for name in ("ours", "theirs", "stripped"))
    for path in corpus():
        shutil.copy(path, theirs)
        if loader.attempt(theirs).returncode != 0:
            continue
        counts["load before"] += 1
        # A definition, so that the symbols are sorted anew and every relocation is renumbered.
        defined = [name.split("@")[0] for kind, _, undefined, name in symbols(path) if kind == "FUNC" and not undefined]
        renames = {name: name + "_renamed" for name in defined[:1]}
        added = "libanl.so.1" if path.name.startswith("libutil.") else "libutil.so.1"
        edits = ["--soname=libours.so", f"--set-rpath={RPATH}", f"--add-needed={added}"]
        tool("patch", path, "--out", ours, *edits, *(f"--rename-symbol={old}={new}" for old, new in renames.items()))

        patchelf = inputs.program("patchelf")
        (tmp_path / "map").write_text("".join(f"{old} {new}\n" for old, new in renames.items()))
        output(patchelf, "--set-soname", "libours.so", theirs)
        output(patchelf, "--force-rpath", "--set-rpath", RPATH, theirs)
        if added not in dynamic(path, "NEEDED"):
            output(patchelf, "--add-needed", added, theirs)
        if renames:
            output(patchelf, "--rename-dynamic-symbols", tmp_path / "map", theirs)

        def loads_after(strip):
            return run(strip, ours, "-o", stripped).returncode == 0 and loader.attempt(stripped).returncode == 0

        for claim, holds in {
            "load after": loader.attempt(ours).returncode == 0,
            "load after strip": loads_after("strip"),
            "load after llvm-strip": loads_after("llvm-strip"),
            "tables equal patchelf's": tables(ours) == tables(theirs),
            "nothing new from eu-elflint": complaints(ours) <= complaints(path),
        }.items():
            counts[claim] += holds
            faults += [] if holds else [f"{path.name}: {claim}"]
    print(dict(counts))
    assert counts["load before"] >= 8 and faults == []
