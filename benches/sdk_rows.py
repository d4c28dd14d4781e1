"""The SDK folder with XLA's libraries of Debian's ROCm 7.2.4, beside the same packages as dpkg unpacks them."""

import json
from pathlib import Path
from urllib.parse import unquote, urlparse

from benches.bazel_rows import locked
from benches.harness import Contender, Row, digests, run, shell
from support.debs import AptRepository
from support.elf_writer import NEEDED, Elf
from support.inputs import debian, debian_sources
from support.stacks import XLA
from support.tool import TOOL


def command(scratch: Path) -> list[str | Path]:
    debian("experimental", *XLA)
    files = locked(f'packages = {XLA}\n[rocm]\ngfx = ["gfx942"]\n{debian_sources("experimental")}', scratch)
    (scratch / "sdk.lock.json").write_text(files["accel.lock.json"])
    return [TOOL, "sdk", "usr", "--lock", scratch / "sdk.lock.json"]


def locked_debs(lock: str) -> list[str]:
    """The paths of a lock's packages, whose mirror is a folder."""
    return [unquote(urlparse(package["urls"][0]).path) for package in json.loads(lock)["packages"]]


def mebibytes(folder: Path) -> str:
    return f"{int(run(['du', '-s', '--apparent-size', '-BM', folder]).split('M')[0]):,} MiB"


def first_run(scratch: Path) -> list[Contender]:
    ours = command(scratch)
    debs = locked_debs((scratch / "sdk.lock.json").read_text())
    sizes = []

    def outcome(folder: Path, _stdout: str) -> object:
        """ROCm's headers and link names, which both must have."""
        sizes.append(mebibytes(folder))
        everyone[0].remark = " for ".join(sizes)
        headers = {
            path: digest for path, digest in digests(folder / "usr/include").items() if path.startswith(("hip", "roc"))
        }
        return headers, {link.name for link in folder.glob("usr/lib/**/librocblas.so*")}

    unpack = shell('for deb; do dpkg-deb -x "$deb" .; done', *debs)
    everyone = [Contender("accel-repo", ours, outcome), Contender("dpkg-deb", unpack, outcome)]
    return everyone


def second_run(scratch: Path) -> list[Contender]:
    ours = [scratch / "usr" if word == "usr" else word for word in command(scratch)]
    run(ours)
    return [Contender("accel-repo", ours)]


def many_packages(scratch: Path) -> list[Contender]:
    """Each has a library that needs the next one's, and a header."""

    def contender(count: int) -> Contender:
        apt = AptRepository(scratch / f"apt-{count}")
        for number in range(count):
            name, later = f"lib{number}x.so.1", range(number + 1, count)[:1]
            library = Elf(name, [(NEEDED, f"lib{other}x.so.1") for other in later]).encode()
            files = {f"usr/lib/{name}": library, f"usr/include/{number}.h": ""}
            apt.add(f"p{number}", files=files, depends="".join(f"p{other}" for other in later))
        lock = scratch / f"{count}.lock.json"
        lock.write_text(locked(f'packages = ["p0"]{apt.publish().source()}', scratch)["accel.lock.json"])

        def outcome(folder: Path, _stdout: str) -> object:
            return len(list(folder.glob("usr/**/lib*.so.1"))) == count

        return Contender(f"{count:,}", [TOOL, "sdk", "usr", "--lock", lock], outcome)

    return [contender(1000), contender(100)]


ROWS = [
    Row("sdk", "Make the SDK folder of XLA's libraries for gfx942", first_run),
    Row("sdk-again", "Run that again, with nothing changed", second_run),
    Row("sdk-many", "Make the SDK folder of 1,000 packages", many_packages, is_scale=True),
]
