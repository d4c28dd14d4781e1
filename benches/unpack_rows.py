"""Unpacking packages and installing wheels."""

import sys
import tarfile
from functools import partial
from io import BytesIO
from pathlib import Path

from benches import bazel_rows
from benches.harness import BenchError, Contender, Row, digests, run, shell
from benches.inputs import derived, package
from support.inputs import jax_wheel
from support.tool import TOOL

COMPRESSORS = {"xz": "xz -6 -T1", "gz": "gzip -6", "zst": "zstd -3"}


def files(folder: Path, _stdout: str) -> object:
    return digests(folder / "out")


def ours(archive: Path, *flags: str) -> Contender:
    return Contender("accel-repo", [TOOL, "unpack", archive, "--out", "out", *flags], files)


def bsdtar(deb: Path) -> Contender:
    return Contender("bsdtar", shell('bsdtar -xf "$1"; mkdir out; bsdtar -xf data.tar.* -C out', deb), files)


def debian_package(name: str, _scratch: Path) -> list[Contender]:
    deb = package(name)
    dpkg = Contender("dpkg-deb", ["dpkg-deb", "-x", deb, "out"], files)
    return [ours(deb), bsdtar(deb), dpkg, bazel_rows.extract(deb)]


def one_gpu(_scratch: Path) -> list[Contender]:
    def for_gfx1100(folder: Path, _stdout: str) -> object:
        return {
            path: digest for path, digest in digests(folder / "out").items() if "gfx1100" in path or "gfx" not in path
        }

    pruned, whole = ours(package("librocblas0"), "--gfx", "gfx1100"), ours(package("librocblas0"))
    whole.name, whole.outcome = "all targets", for_gfx1100
    return [pruned, whole]


def repacked(suffix: str, _scratch: Path) -> list[Contender]:
    deb = package("librccl1")
    script = f"""
        ar x "$1"; xz -dc data.tar.xz | {COMPRESSORS[suffix]} > payload; rm data.tar.xz; mv payload data.tar.{suffix}
        ar rc repacked.deb debian-binary control.tar.* data.tar.*; rm data.tar.*
    """
    folder = derived(f"{deb.stem}.{suffix}", lambda out: run(shell(script, deb), out))
    return [ours(folder / "repacked.deb"), bsdtar(folder / "repacked.deb")]


def wheel(_scratch: Path) -> list[Contender]:
    def contents(folder: Path, _stdout: str) -> object:
        # Only an installer writes these two, and zipfile drops the run bit.
        found = digests(folder / "out").items()
        return {path: digest.rstrip("x") for path, digest in found if not path.endswith(("/RECORD", "/INSTALLER"))}

    path = jax_wheel("pjrt")
    return [
        Contender("accel-repo", ours(path).command, contents),
        Contender("zipfile", [sys.executable, "-m", "zipfile", "-e", path, "out"], contents),
        Contender("unzip", ["unzip", "-q", path, "-d", "out"], contents),
    ]


def eight(_scratch: Path) -> list[Contender]:
    script = 'seq 8 | xargs -P "$1" -I{} "$2" unpack "$3" --out out/{}'
    deb = package("librccl1")
    return [
        Contender(name, shell(script, jobs, TOOL, deb), files) for name, jobs in [("at once", "8"), ("in turn", "1")]
    ]


def many_members(_scratch: Path) -> list[Contender]:
    def pack(count: int, folder: Path) -> None:
        with tarfile.open(folder / "members.tar.gz", "w:gz", compresslevel=1) as tar:
            for number in range(count):
                content = b"#define MEMBER %d\n" % number * 20
                member = tarfile.TarInfo(f"./opt/sdk/include/group{number // 500}/generated_header_{number}.h")
                member.size = len(content)
                tar.addfile(member, BytesIO(content))

    def contender(count: int) -> Contender:
        def all_there(folder: Path, _stdout: str) -> bool:
            if sum(1 for _ in folder.rglob("*.h")) != count:
                raise BenchError(f"not all of {count} members were written")
            return True

        archive = derived(f"members-{count}", partial(pack, count)) / "members.tar.gz"
        return Contender(f"{count:,} members", ours(archive).command, all_there)

    return [contender(200_000), contender(20_000)]


ROWS = [
    Row("rocblas", "Unpack `librocblas0` (xz, 92 blocks, 2.2 GiB)", partial(debian_package, "librocblas0")),
    Row("rccl", "Unpack `librccl1` (xz, 12 blocks, 279 MiB)", partial(debian_package, "librccl1")),
    Row("gfx", "Unpack `librocblas0` for gfx1100", one_gpu),
    Row("xz", "Unpack `librccl1` as one xz block", partial(repacked, "xz")),
    Row("gzip", "Unpack `librccl1` as gzip", partial(repacked, "gz")),
    Row("zstd", "Unpack `librccl1` as zstd", partial(repacked, "zst")),
    Row("wheel", "Install JAX's pjrt wheel, comparing it with RECORD", wheel),
    Row("eight", "Unpack `librccl1` eight times at once", eight, is_scale=True, runs_once=True),
    Row("members", "Unpack 200,000 members", many_members, is_scale=True),
]
