"""The commands that work on a lock, at two sizes. Each should take about ten times as long for ten times the input."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from benches.harness import Command, Contender, Row, run
from support.debs import AptRepository
from support.elf_writer import NEEDED, Elf
from support.tool import TOOL

LOCK = ["lock", "--no-scan"]


def stanza(name: str, version: int = 1, **fields: str) -> str:
    filename = f"{name}_{version}_amd64.deb"
    lines = [f"Package: {name}", f"Version: {version}", f"Filename: {filename}"]
    lines += [f"SHA256: {hashlib.sha256(filename.encode()).hexdigest()}"]
    return "\n".join(lines + [f"{key.title()}: {value}" for key, value in fields.items() if value]) + "\n\n"


def chain(count: int, version: int = 1) -> list[str]:
    """Each library needs the next at its own version."""
    return [stanza(f"lib{n}", version, depends=f"lib{n + 1} (= {version})" * (n + 1 < count)) for n in range(count)]


@dataclass
class Work:
    """A command on a project. With `earlier`, the project is first locked against those stanzas."""

    command: list[str]
    roots: list[str]
    stanzas: list[str]
    # Whether the command did its job, from the locked versions and its stdout.
    is_right: Callable[[dict[str, str], str], bool]
    earlier: list[str] | None = None

    def contender(self, name: str, scratch: Path) -> Contender:
        env = os.environ | {"XDG_CACHE_HOME": str(scratch / "run/cache")}

        def publish(folder: Path, stanzas: Iterable[str]) -> None:
            (folder / "Packages").write_text("".join(stanzas))

        def before(folder: Path) -> None:
            source = f'[[source]]\nurls = ["{folder.as_uri()}"]\nsuite = "./"\ntrusted = true\n'
            (folder / "accel.toml").write_text(f"packages = {json.dumps(self.roots)}\n{source}")
            if self.earlier:
                publish(folder, self.earlier)
                run([TOOL, *LOCK], folder, env)
            publish(folder, self.stanzas)

        def outcome(folder: Path, stdout: str) -> object:
            packages = json.loads((folder / "accel.lock.json").read_text())["packages"]
            return self.is_right({package["name"]: package["version"] for package in packages}, stdout)

        return Contender(name, [TOOL, *self.command], outcome, before, env=env)


def relock(count: int) -> Work:
    return Work(LOCK, ["lib0"], chain(count), lambda pins, _: len(pins) == count, chain(count))


def many_roots(count: int) -> Work:
    roots = [f"lib{n}" for n in range(count)]
    return Work([*LOCK, "--check"], roots, chain(count), lambda pins, _: len(pins) == count, chain(count))


def cascade(count: int) -> Work:
    both = chain(count) + chain(count, 2)
    return Work([*LOCK, "--update", "lib0"], ["lib0"], both, lambda pins, _: set(pins.values()) == {"2"}, chain(count))


def providers(count: int) -> Work:
    """Only the provider that is tried last can be installed."""
    stanzas = [stanza(f"p{n}", provides="mta", conflicts="mta", depends="gone" * (n > 0)) for n in range(count)]
    return Work(LOCK, ["app"], [*stanzas, stanza("app", depends="mta")], lambda pins, _: set(pins) == {"app", "p0"})


def versions(count: int) -> Work:
    """Only the oldest version fits."""
    stanzas = [stanza("app", n, depends=f"lib (= {n})") + stanza("lib", n) for n in range(1, count + 1)]
    return Work(LOCK, ["app", "lib (= 1)"], stanzas, lambda pins, _: pins == {"app": "1", "lib": "1"})


def why(count: int) -> Work:
    return Work(["why", "lib*"], ["lib0"], chain(count), lambda _, out: out.count("(amd64)") == count, chain(count))


def sbom(count: int) -> Work:
    return Work(["sbom"], ["lib0"], chain(count), lambda _, out: out.count('"purl"') == count, chain(count))


def add_for(count: int, scratch: Path) -> Contender:
    """Each missing library has a package of its own, every second of which depends on the next. Every scan is cached."""
    home = scratch / f"add-{count}"
    apt, sonames = AptRepository(home / "apt"), [f"lib{name}.so.1" for name in map(letters, range(count))]
    for user, used in zip(sonames[::2], sonames[1::2], strict=True):
        name, dependency = (soname.replace(".so.", "") for soname in (user, used))
        apt.add(name, files={f"usr/lib/{user}": Elf(user, [(NEEDED, used)]).encode()}, depends=dependency)
        apt.add(dependency, files={f"usr/lib/{used}": Elf(used).encode()})
    (home / "libuser.so").write_bytes(Elf("libuser.so", [(NEEDED, soname) for soname in sonames]).encode())
    manifest, env = f"packages = []\n{apt.publish().source()}", os.environ | {"XDG_CACHE_HOME": str(home / "cache")}
    command: Command = [TOOL, "add", "--for", home / "libuser.so"]

    def before(folder: Path) -> None:
        (folder / "accel.toml").write_text(manifest)

    def outcome(folder: Path, _stdout: str) -> object:
        return len(json.loads((folder / "accel.lock.json").read_text())["packages"]) == count

    before(home)
    run(command, home, env)
    return Contender(f"{count:,}", command, outcome, before, env=env)


def letters(number: int) -> str:
    """Likeness goes by letters alone."""
    return hashlib.sha256(str(number).encode()).hexdigest()[:10].translate(str.maketrans("0123456789", "ghijklmnop"))


def row(name: str, text: str, work: Callable[[int], Work], count: int) -> Row:
    def contenders(scratch: Path) -> list[Contender]:
        return [work(size).contender(f"{size:,}", scratch) for size in (count, count // 10)]

    return Row(name, text.format(f"{count:,}"), contenders, is_scale=True)


ROWS = [
    row("relock", "Lock {} packages again, with nothing changed", relock, 10_000),
    row("validate", "`lock --check` with {} roots", many_roots, 10_000),
    row("cascade", "Update one package, which moves {} pins", cascade, 10_000),
    row("providers", "Choose among {} providers that conflict with each other", providers, 10_000),
    row("versions", "Go back through {} versions of a package", versions, 10_000),
    row("why", "`why 'lib*'` on a chain of {} packages", why, 2_000),
    row("sbom", "`sbom` for {} packages", sbom, 10_000),
    Row(
        "add-for",
        "`add --for` with 200 missing libraries",
        lambda at: [add_for(200, at), add_for(20, at)],
        is_scale=True,
    ),
]
