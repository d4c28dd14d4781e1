import os

import pytest


def snapshot(root):
    """Every file's bytes and every link's target, by path."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in folders + files):
            if os.path.islink(path):
                found[os.path.relpath(path, root)] = "-> " + os.readlink(path)
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, root)] = file.read()
    return found


class Unpack:
    """`unpack(data, *flags)` returns what is then in `out`. `unpack.fails` also checks that nothing changed."""

    def __init__(self, tool):
        self.tool, self.out = tool, tool.folder / "out"

    snapshot = staticmethod(snapshot)

    def save(self, data, name):
        (self.tool.folder / name).write_bytes(data)
        return name

    def __call__(self, data, *flags, name="archive", **options):
        self.stderr = self.tool("unpack", self.save(data, name), "--out", self.out, *flags, **options).stderr
        return snapshot(self.out)

    def fails(self, data, *flags, name="archive", **options):
        self.save(data, name)
        before = sorted(self.tool.folder.rglob("*")), snapshot(self.out)
        message = self.tool.fails("unpack", name, "--out", self.out, *flags, **options)
        assert (sorted(self.tool.folder.rglob("*")), snapshot(self.out)) == before
        return message


@pytest.fixture
def unpack(tool):
    return Unpack(tool)
