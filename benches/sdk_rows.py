"""The SDK folder with XLA's libraries of Debian's ROCm 7.2.4, beside the same packages as dpkg unpacks them."""

import json
from pathlib import Path
from urllib.parse import unquote, urlparse

from benches.bazel_rows import locked
from benches.harness import Contender, Row, digests, run, shell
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


ROWS = [
    Row("sdk", "Make the SDK folder of XLA's libraries for gfx942", first_run),
    Row("sdk-again", "Run that again, with nothing changed", second_run),
]
