"""Resolving against a real index."""

import hashlib
import itertools
import json
import os
import re
from functools import partial
from pathlib import Path

from benches import lock_growth_rows
from benches.harness import Contender, Row, run
from benches.inputs import derived, manifest
from support.inputs import DEBIAN_KEYRING, debian
from support.tool import TOOL

ROOTS = ["libamdhip64-5", "libhipblas0", "librccl1", "librocblas0", "librocfft0", "librocsparse0"]
INDEX = "main/binary-amd64/Packages"


def ours(name: str, text: str, scratch: Path) -> Contender:
    def pins(folder: Path, _stdout: str) -> object:
        packages = json.loads((folder / "accel.lock.json").read_text())["packages"]
        return sorted((package["name"], package["version"]) for package in packages)

    # The cache is in the folder that each run gets anew.
    env = os.environ | {"XDG_CACHE_HOME": str(scratch / "run/cache")}
    return Contender(name, [TOOL, "lock", "--no-scan"], pins, lambda at: (at / "accel.toml").write_text(text), env=env)


def against_apt(scratch: Path) -> list[Contender]:
    def plan(_folder: Path, stdout: str) -> object:
        return sorted(re.findall(r"^Inst (\S+) \((\S+)", stdout, re.MULTILINE))

    mirror, _ = debian("trixie")
    (scratch / "lists/partial").mkdir(parents=True)
    (scratch / "status").touch()
    options = f"arch=amd64 signed-by={DEBIAN_KEYRING} target=Packages"
    (scratch / "sources.list").write_text(f"deb [{options}] copy:{mirror} trixie main\n")
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": scratch / "lists",
        "Dir::State::status": scratch / "status",
        "Dir::Cache": scratch,
        "Dir::Cache::pkgcache": "",
        "Dir::Cache::srcpkgcache": "",
        "Acquire::GzipIndexes": "false",
    }
    apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
    run([*apt, "update", "--error-on=any"])
    return [
        ours("accel-repo", manifest(ROOTS, mirror, "trixie"), scratch),
        Contender("apt", [*apt, "-s", "--no-install-recommends", "install", *ROOTS], plan),
    ]


def padded_index(count: int, out: Path) -> None:
    """Trixie's index, followed by renamed copies of its stanzas until there are `count`."""
    real = (debian("trixie")[0] / "dists/trixie" / INDEX).read_text().strip().split("\n\n")
    plain = [re.sub(r"\nProvides:.*", "", stanza) for stanza in real]
    copies = (stanza.replace("\n", f"-copy{copy}\n", 1) for copy in itertools.count() for stanza in plain)
    index = out / "dists/big" / INDEX
    index.parent.mkdir(parents=True)
    with index.open("w") as file:
        file.writelines(stanza + "\n\n" for stanza in itertools.islice(itertools.chain(real, copies), count))
    run(["zstd", "--rm", index])
    data = index.with_suffix(".zst").read_bytes()
    listing = f" {hashlib.sha256(data).hexdigest()} {len(data)} {INDEX}.zst\n"
    (out / "dists/big/Release").write_text(f"Suite: big\nArchitectures: amd64\nComponents: main\nSHA256:\n{listing}")


def many_stanzas(scratch: Path) -> list[Contender]:
    def contender(count: int) -> Contender:
        mirror = derived(f"stanzas-{count}", partial(padded_index, count))
        return ours(f"{count:,} stanzas", manifest(ROOTS, mirror, "big", signed=False), scratch)

    return [contender(700_000), contender(70_000)]


ROWS = [
    Row("lock", "Lock six ROCm packages of Debian trixie, with `--no-scan`", against_apt),
    Row("stanzas", "Lock them in an index of 700,000 stanzas", many_stanzas, is_scale=True),
    *lock_growth_rows.ROWS,
]
