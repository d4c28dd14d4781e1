"""Runs contenders in turn, checks that they agree, and takes medians."""

import hashlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Command = Sequence[str | Path]


class BenchError(Exception):
    """A row has no honest figure."""


def run(command: Command, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        raise BenchError(f"{' '.join(map(str, command))} failed:\n{result.stdout[-2000:]}{result.stderr[-4000:]}")
    return result.stdout


def shell(script: str, *arguments: str | Path) -> Command:
    return ["bash", "-euo", "pipefail", "-c", script, "bash", *arguments]


def remove(folder: Path) -> None:
    if folder.exists():
        run(["chmod", "-R", "u+w", folder])
        shutil.rmtree(folder)


def digests(folder: Path) -> dict[str, str]:
    """The hash and run bit of every regular file."""
    found = {}
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            found[str(path.relative_to(folder))] = digest + "x" * os.access(path, os.X_OK)
    return found


@dataclass
class Contender:
    """A command that is timed in an empty folder. The steps around it are not timed."""

    name: str
    command: Command
    # What it made, from its folder and its stdout. Contenders that have one must all give the same.
    outcome: Callable[[Path, str], object] | None = None
    before: Callable[[Path], object] = lambda folder: None
    after: Callable[[Path], object] = lambda folder: None
    env: dict[str, str] | None = None
    # False where the work happens in a server, whose memory is not the command's.
    has_memory: bool = True
    # A further result, such as a size, to print after the row's work.
    remark: str = ""
    # Ends what all its runs share, such as a server.
    finish: Callable[[], object] = lambda: None
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def run_once(self, folder: Path, inspect: bool) -> object:
        folder.mkdir()
        try:
            self.before(folder)
            os.sync()
            # A child of this process would start with this process's peak memory; a child of GNU time does not.
            with tempfile.NamedTemporaryFile("r") as usage:
                start = time.perf_counter()
                stdout = run(["/usr/bin/time", "-f%M", "-o", usage.name, *self.command], folder, self.env)
                self.seconds.append(time.perf_counter() - start)
                self.peak_bytes = max(self.peak_bytes, int(usage.read()) * 1024 * self.has_memory)
            return self.outcome(folder, stdout) if self.outcome and inspect else None
        finally:
            self.after(folder)
            remove(folder)


@dataclass
class Row:
    """`contenders` gets a scratch folder, stages the inputs, and returns us followed by what we are compared with."""

    name: str
    work: str
    contenders: Callable[[Path], list[Contender]]
    # Whether the others are ourselves on other input, and not peers.
    is_scale: bool = False
    runs_once: bool = False

    def measure(self, scratch: Path, repetitions: int, patience: float) -> list[Contender]:
        everyone = self.contenders(scratch)
        try:
            self.repeat(everyone, scratch, repetitions, patience)
        finally:
            for contender in everyone:
                contender.finish()
        return everyone

    def repeat(self, everyone: list[Contender], scratch: Path, repetitions: int, patience: float) -> None:
        outcomes = {}
        for repetition in range(1 if self.runs_once else repetitions):
            for contender in everyone:
                if repetition and contender is not everyone[0] and contender.seconds[0] > patience:
                    continue
                outcome = contender.run_once(scratch / "run", inspect=not repetition)
                if contender.outcome and not repetition:
                    outcomes[contender.name] = outcome
            ensure_agreement(outcomes)


def ensure_agreement(outcomes: dict[str, object]) -> None:
    first = next(iter(outcomes), "")
    for name, outcome in outcomes.items():
        if not outcome:
            raise BenchError(f"{name} made nothing")
        if outcome != outcomes[first]:
            raise BenchError(f"{first} and {name} disagree:\n{outcomes[first]!s:.3000}\n{outcome!s:.3000}")
