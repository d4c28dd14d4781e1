"""Real inputs, and those made from them, which are kept in the cache."""

from collections.abc import Callable
from pathlib import Path

from benches.harness import remove, run
from support.inputs import CACHE, DEBIAN_KEYRING, debian
from support.tool import TOOL

LIBRARIES = "usr/lib/x86_64-linux-gnu"


def package(name: str, suite: str = "trixie") -> Path:
    """One of Debian's packages."""
    return Path(debian(suite, name, deps=False)[1][0])


def derived(name: str, make: Callable[[Path], object]) -> Path:
    """A folder in the cache, which `make` fills the first time."""
    folder, partial = Path(CACHE, "bench", name), Path(CACHE, "bench", f"{name}.partial")
    if not folder.exists():
        remove(partial)
        partial.mkdir(parents=True)
        make(partial)
        partial.rename(folder)
    return folder


def library(name: str, suite: str = "trixie") -> Path:
    """The largest library of a package."""
    deb = package(name, suite)
    folder = derived(deb.stem, lambda out: run([TOOL, "unpack", deb, "--out", out, "--include", "**/*.so*"]))
    return max((folder / LIBRARIES).glob("*.so*"), key=lambda path: path.lstat().st_size)


def manifest(packages: list[str], mirror: Path, suite: str, signed: bool = True, tables: str = "") -> str:
    trust = f'keyring = "{DEBIAN_KEYRING}"' if signed else "trusted = true"
    source = f'urls = ["{mirror.as_uri()}"]\nsuite = "{suite}"\ncomponents = ["main"]\n{trust}\n'
    return f"packages = {packages}\n{tables}\n[[source]]\n{source}"
