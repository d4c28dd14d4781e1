"""Editing and checking libraries."""

import json
import mmap
import os
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benches import bazel_rows, edits
from benches.harness import BenchError, Contender, Row, run, shell
from benches.inputs import derived, library
from support import libs
from support.elf_writer import NEEDED, R_64, Elf, Symbol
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


def pruning(source: Path, gpu: str) -> Contender:
    def shrunk(folder: Path, _stdout: str) -> bool:
        (file,) = json.loads(run([TOOL, "kernels", folder / "out.so", "--json"]))["files"]
        if list(file["targets"]) != [gpu]:
            raise BenchError(f"the pruned library has code for {list(file['targets'])}")
        before, after = source.stat().st_size, file["size"]
        ours.remark = f"{before / 1e6:,.0f} MB to {after / 1e6:,.0f} MB, {before / after:.1f}× smaller"
        return True

    ours = Contender("accel-repo", [TOOL, "patch", source, "--out", "out.so", "--gfx", gpu], shrunk)
    return ours


def prune(_scratch: Path) -> list[Contender]:
    source = library("librocsparse0")
    return [pruning(source, "gfx90a"), Contender("cp", ["cp", source, "out.so"])]


def write_frames(source: Path, out: Path) -> None:
    """Writes the zstd frame of each of a library's bundles, which have format version 3."""
    rows = (line.partition("]")[2].split() for line in run(["readelf", "-SW", source]).splitlines())
    start, size = next((int(row[3], 16), int(row[4], 16)) for row in rows if row[:1] == [".hip_fatbin"])
    with source.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        offset = start
        while offset < start + size:
            magic, version, total = struct.unpack_from("<4sH2xQ", data, offset)
            if (magic, version) != (b"CCOB", 3):
                raise BenchError(f"{source} has another kind of bundle at {offset:#x}")
            (out / f"{offset}.zst").write_bytes(data[offset + 32 : offset + total])
            offset += total + -total % 4096


def prune_compressed(_scratch: Path) -> list[Contender]:
    source = library("librocsparse1", "experimental")
    folder = derived(f"{source.parents[3].name}.frames", partial(write_frames, source))
    # One zstd for each core, each with an equal share of the bytes.
    frames, cores = sorted(folder.iterdir(), key=lambda path: -path.stat().st_size), len(os.sched_getaffinity(0))
    shares: list[list[Path]] = [[] for _ in range(cores)]
    for frame in frames:
        min(shares, key=lambda share: sum(path.stat().st_size for path in share)).append(frame)
    lines = [" ".join(path.name for path in share) for share in shares if share]
    script = 'cd "$1"; printf "%s\\n" "${@:2}" | xargs -L1 -P0 zstd --quiet --test'
    return [pruning(source, "gfx942"), Contender("decompressing its bundles", shell(script, folder, *lines))]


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


def chain(count: int, out: Path) -> None:
    """Each library needs the next and calls it, and has an unversioned stub, as in a runtime."""
    for number in range(count):
        name, later = f"lib{number}.so.1", range(number + 1, count)[:1]
        needed = [(NEEDED, f"lib{other}.so.1") for other in later]
        imports = [Symbol(f"f{other}", relocation=R_64) for other in later]
        (out / name).write_bytes(Elf(name, needed, "$ORIGIN", exports=[Symbol(f"f{number}")], imports=imports).encode())
        (out / f"lib{number}.so").write_bytes(Elf(f"lib{number}.so", [(NEEDED, name)], "$ORIGIN").encode())


def namesakes(count: int, out: Path) -> None:
    """Each folder has its own copy of the same two libraries."""
    user = Elf("liba.so", [(NEEDED, "libb.so")], "$ORIGIN", imports=[Symbol("f", relocation=R_64)]).encode()
    used = Elf("libb.so", exports=[Symbol("f")]).encode()
    for number in range(count):
        (out / str(number)).mkdir()
        (out / f"{number}/liba.so").write_bytes(user)
        (out / f"{number}/libb.so").write_bytes(used)


def users_of_chain(count: int, out: Path) -> None:
    """As many programs and Python modules as the chain has libraries, each of which needs its first."""
    chain(count, out)
    needed = [(NEEDED, "lib0.so.1"), (NEEDED, "libc.so.6")]
    program = Elf(None, needed, "$ORIGIN", interpreter="/lib64/ld-linux-x86-64.so.2").encode()
    module = Elf(None, [(NEEDED, "lib0.so.1")], "$ORIGIN", imports=[Symbol("PyLong_Type", relocation=R_64)]).encode()
    for number in range(count):
        (out / f"module{number}.so").write_bytes(module)
        (out / f"program{number}").write_bytes(program)
        (out / f"program{number}").chmod(0o755)


def chain_for_a_program(count: int, out: Path) -> None:
    """The last library has too much thread-local storage for `dlopen`, so none of them loads alone."""
    chain(count, out)
    for link in out.glob("*.so"):
        link.unlink()
    last = Elf(f"lib{count - 1}.so.1", exports=[Symbol(f"f{count - 1}")], tls_size=4096, uses_static_tls=True)
    (out / last.soname).write_bytes(last.encode())
    needed = [(NEEDED, "lib0.so.1"), (NEEDED, "libc.so.6")]
    (out / "program").write_bytes(Elf(None, needed, "$ORIGIN", interpreter="/lib64/ld-linux-x86-64.so.2").encode())
    (out / "program").chmod(0o755)


def checks(write: Callable[[int, Path], None], noun: str, counts: tuple[int, int], _scratch: Path) -> list[Contender]:
    return [
        Contender(f"{count:,} {noun}", [TOOL, "check", derived(f"{write.__name__}-{count}", partial(write, count))])
        for count in counts
    ]


def rename(scratch: Path) -> list[Contender]:
    def contender(count: int) -> Contender:
        path = scratch / f"lib{count}.so"
        path.write_bytes(libs.library(path.name, "".join(f"char symbol_{number};" for number in range(count))))
        flags = [f"--rename-dynamic-symbols=symbol_{number}=new_{number}" for number in range(0, count, 10)]
        return Contender(f"{count:,} symbols", [TOOL, "patch", path, "--out", "out.so", *flags])

    return [contender(60_000), contender(6000)]


ROWS = [
    Row("patch", "Make three edits to the 1.2 GB `librocsparse`", patch),
    Row("prune", "Prune that `librocsparse` for gfx90a", prune),
    Row("prune-zstd", "Prune the compressed `librocsparse` of ROCm 7 for gfx942", prune_compressed),
    Row("check", "Check the HIP bundle", check),
    Row(
        "check-chain",
        "Check a chain of 2,000 libraries",
        partial(checks, chain, "libraries", (2000, 500)),
        is_scale=True,
    ),
    Row(
        "check-names",
        "Check 5,000 folders that hold the same two names",
        partial(checks, namesakes, "folders", (5000, 500)),
        is_scale=True,
    ),
    Row(
        "check-users",
        "Check 1,000 programs and 1,000 Python modules over a chain of 1,000 libraries",
        partial(checks, users_of_chain, "of each", (1000, 100)),
        is_scale=True,
    ),
    Row(
        "check-alone",
        "Check a chain of 2,000 libraries that load only through a program",
        partial(checks, chain_for_a_program, "libraries", (2000, 200)),
        is_scale=True,
    ),
    Row("rename", "Rename a tenth of 60,000 symbols", rename, is_scale=True),
]
