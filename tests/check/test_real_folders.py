"""Compares `check` with the loader on folders that others made: installed wheels, a conda environment and Debian's packages."""

import os
import shutil
import sys
import sysconfig

import pytest

from support import inputs, libs
from support.bundles import brief, verdict
from support.elves import dynamic, output, write
from support.full_run import slow

# These say that a file could take something from outside, or lacks what it opens later. It may load all the same.
HARMLESS_TO_LOADING = {"escaping-path", "missing-dlopen", "dangling-link"}


def wheels(folder):
    found = [inputs.real_wheel("numpy", "==2.2.6"), inputs.real_wheel("pillow", "==11.3.0"), inputs.jax_wheel("plugin")]
    output(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-compile",
        "--python-version=3.11",
        "-t",
        folder,
        *found,
    )


def conda_environment(folder):
    shutil.copytree(inputs.CACHE / "cmake", folder, symlinks=True)


def debian_packages(folder):
    for deb in inputs.debian("bookworm", *inputs.HIP_PACKAGES)[1]:
        if "-dev_" not in deb.name and not deb.name.startswith("libc6"):
            output("dpkg-deb", "--extract", deb, folder)


def linked_files(folder):
    """Each library and dynamically linked program, and whether it is a program."""
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()):
        with path.open("rb") as file:
            start = file.read(20)
        if start[:4] == b"\x7fELF" and start[16:] in (b"\2\0>\0", b"\3\0>\0") and dynamic(path, "NEEDED"):
            yield path, ".so" not in path.name and "INTERP" in output("readelf", "-l", path)


@pytest.fixture(scope="module")
def python(systems):
    """Has what this Python exports and needs. The real one would bring its own zlib into the bare root."""
    library = os.path.join(*sysconfig.get_config_vars("LIBDIR", "LDLIBRARY"))
    real = library if library.endswith(".so") else sys.executable
    names = [line.split()[-1] for line in output("nm", "-D", "--defined-only", real).splitlines()]
    source = "".join(f"char {name}[8];" for name in names if name.startswith(("Py", "_Py")))
    return write(
        systems[0].root / "libpython.so", libs.library("libpython.so", source, flags=("-Wl,--no-as-needed", "-lm"))
    )


@pytest.mark.parametrize("fill", [wheels, pytest.param(conda_environment, marks=slow), debian_packages])
def test_each_file_gets_the_loaders_verdict(tool, systems, python, fill):
    system, refused, loaded, disagreements = systems[0], set(), set(), []
    root = system.root / "real"
    fill(root)
    for path, is_program in linked_files(root):
        outcome = system.trace(path) if is_program else system.open(path)
        if not is_program and "Py" in output("nm", "-Du", path):
            outcome = system.open(path, preload=python)
        is_sound = outcome.ok and not any(words in outcome.text for words in ("not found", "undefined symbol"))
        (loaded if is_sound else refused).add(str(path.relative_to(root)))
        found = [
            it for it in brief(verdict(tool, path, *system.ceilings)["findings"]) if it[1] not in HARMLESS_TO_LOADING
        ]
        if is_sound == bool(found):
            disagreements.append(f"{path.relative_to(root)}: {found or outcome.complaint}")
    assert not disagreements, "\n".join(disagreements)

    # The verdict on the whole folder blames only what was refused, and passes only if all loads somehow.
    whole = verdict(tool, root, *system.ceilings)
    files = [file for file, kind, _ in brief(whole["findings"]) if kind not in HARMLESS_TO_LOADING]
    blamed = {os.path.relpath((root / file).resolve(), root) for file in files}
    print(f"{len(loaded)} load, {len(refused)} are refused, {len(blamed)} are blamed")
    assert len(loaded) >= 10 and not blamed & loaded
    assert bool(refused) <= bool(blamed or any("alone" in hint["message"] for hint in whole["hints"]))
    shutil.rmtree(root)
