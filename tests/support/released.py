"""The workspaces that earlier releases locked."""

from support.inputs import ROOT
from support.locks import stored

SCANNED = ROOT / "tests/released/scanned"
WITH_COMPILER = ROOT / "tests/released/with_compiler"


def check_out(bazel, folder, more_files=()):
    """With every file in its cache, Bazel never asks the lock's made-up server."""
    for file in folder.iterdir():
        if file.is_file():
            bazel.write(file.name, file.read_bytes())
    for file in [*(folder / "files").iterdir(), *more_files]:
        cached = stored(bazel.repository_cache, content := file.read_bytes())
        cached.parent.mkdir(parents=True)
        cached.write_bytes(content)
