import json
import subprocess
import tempfile
import tomllib

import pytest

from support.debs import AptRepository


class LockFolder:
    """A folder with a manifest and a lock."""

    def __init__(self, tool):
        self.tool = tool
        self.manifest = tool.folder / "accel.toml"
        self.path = tool.folder / "accel.lock.json"
        self.flags = []

    def write(self, packages, tables=""):
        self.manifest.write_text(f"packages = {json.dumps(packages)}\n{tables}")
        return self

    def lock(self, *flags, **options):
        """Returns what it said."""
        return self.tool("lock", *self.flags, *flags, **options).stderr

    def fails(self, *flags, **options):
        """Also checks that the lock is left as it was."""
        before = self.bytes
        message = self.lock(*flags, status=1, **options)
        assert self.bytes == before
        return message

    @property
    def bytes(self):
        return self.path.read_bytes() if self.path.exists() else None

    @property
    def json(self):
        return json.loads(self.bytes)

    @property
    def packages(self):
        return {package["name"]: package for package in self.json["packages"]}

    @property
    def versions(self):
        return {name: package["version"] for name, package in self.packages.items()}

    @property
    def listed(self):
        return tomllib.loads(self.manifest.read_text())["packages"]

    @property
    def roots(self):
        return {name for name, package in self.packages.items() if package.get("root")}


class Key:
    def __init__(self, home, name):
        self.gpg, self.name = ["gpg", "--homedir", home, "--batch", "--quiet", "--yes"], name
        self.run("--passphrase=", "--quick-generate-key", name, "ed25519", "sign", "never")
        self.public = self.run("--armor", "--export", name)
        listing = self.run("--with-colons", "--list-keys", name).decode()
        self.fingerprint = listing.split("\nfpr:")[1].split(":")[8]

    def run(self, *args):
        return subprocess.run([*self.gpg, *args], check=True, capture_output=True).stdout

    def sign(self, repository):
        release = repository.root / "dists" / repository.suite / "Release"
        self.run("--local-user", self.name, "--output", release.with_name("InRelease"), "--clearsign", release)


@pytest.fixture(scope="session")
def keys():
    # The agent's socket needs a shorter path than pytest's folders have.
    with tempfile.TemporaryDirectory() as home:
        yield Key(home, "first@example.com"), Key(home, "second@example.com")
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


@pytest.fixture
def project(tool):
    return LockFolder(tool)


@pytest.fixture
def repo(tmp_path):
    return AptRepository(tmp_path / "repo")


@pytest.fixture
def internet(internet, project):
    """The vendors' stand-ins, through which `project` then locks."""
    project.flags = internet.flags
    return internet
