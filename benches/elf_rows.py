"""Editing and checking libraries."""

from pathlib import Path

from benches import bazel_rows, edits
from benches.harness import Contender, Row, shell
from benches.inputs import library
from support.tool import TOOL


def patch(_scratch: Path) -> list[Contender]:
    def edited(folder: Path, _stdout: str) -> object:
        return edits.dynamic_view(folder / "out.so")

    source = library("librocsparse0")
    flags = ["--add-needed", edits.NEEDED, "--set-rpath", edits.RPATH, "--rename-symbol", f"{edits.OLD}={edits.NEW}"]
    return [
        Contender("accel-repo", [TOOL, "patch", source, "--out", "out.so", *flags], edited),
        Contender("patchelf", shell(edits.PATCHELF, source, "out.so"), edited),
        Contender("cp", ["cp", source, "out.so"]),
    ]


def check(scratch: Path) -> list[Contender]:
    def resolves(_folder: Path, stdout: str) -> bool:
        return "libamd_comgr" in stdout and "not found" not in stdout and "undefined symbol" not in stdout

    # Our verdict is the exit status, which the harness requires to be 0.
    bundle = bazel_rows.hip_bundle(scratch)
    libraries = sorted(path for path in bundle.rglob("*.so*") if path.is_file() and not path.is_symlink())
    return [
        Contender("accel-repo", [TOOL, "check", bundle]),
        Contender("ldd -r", shell('ldd -r "$@" 2>&1', *libraries), resolves),
    ]


ROWS = [
    Row("patch", "Make three edits to the 1.2 GB `librocsparse`", patch),
    Row("check", "Check the HIP bundle", check),
]
