import json

import pytest

from support.debs import AptRepository


class Resolver:
    """A manifest and its lock, with one repository at hand in `repo`."""

    def __init__(self, tool):
        self.tool = tool
        self.lock_file = tool.folder / "accel.lock.json"
        self.repo = self.repository("repo")

    def repository(self, name, **options):
        return AptRepository(self.tool.folder / name, **options)

    def run(self, *roots, sources=None, flags=(), status=0, env=None, preexec_fn=None, **keys):
        """Locks `roots` and returns stderr. Further keywords are top-level keys of the manifest."""
        text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in {"packages": roots, **keys}.items())
        (self.tool.folder / "accel.toml").write_text(text + (sources or self.repo.publish().source()))
        return self.tool("lock", "--no-scan", *flags, status=status, env=env, preexec_fn=preexec_fn).stderr

    def fails(self, *roots, **options):
        return self.run(*roots, status=1, **options)

    def relock(self, *roots, **options):
        """The version of each package after locking over the last lock."""
        self.run(*roots, **options)
        return {package["name"]: package["version"] for package in self.packages}

    def solve(self, *roots, **options):
        """The version of each package in a fresh lock."""
        self.lock_file.unlink(missing_ok=True)
        return self.relock(*roots, **options)

    @property
    def packages(self):
        return json.loads(self.lock_file.read_text())["packages"]

    def __getitem__(self, name):
        (package,) = (package for package in self.packages if package["name"] == name)
        return package


@pytest.fixture
def project(tool):
    return Resolver(tool)
