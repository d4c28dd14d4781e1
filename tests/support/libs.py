"""Compiles small real libraries and programs."""

import functools
import subprocess
import tempfile
from pathlib import Path


def _compile(source, flags, needs, cc):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in needs:
            Path(folder, name).write_bytes(content)
        links = ["-Wl,--no-as-needed", "-L.", *(f"-l:{name}" for name, _ in needs)] if needs else []
        argv = [cc, "-xc", "-", "-o", "out", *flags, *links]
        subprocess.run(argv, input=source, text=True, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


@functools.cache
def library(soname, source="", needed=(), flags=(), cc="gcc"):
    """The bytes of a shared library whose DT_NEEDED has the sonames in `needed`."""
    needs = [(name, library(name, cc=cc)) for name in needed]
    named = [f"-Wl,-soname,{soname}"] if soname else []
    return _compile(source, ["-shared", "-fPIC", *named, *flags], needs, cc)


@functools.cache
def executable(source, flags=(), cc="gcc"):
    return _compile(source, flags, [], cc)
