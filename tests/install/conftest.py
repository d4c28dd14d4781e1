import hashlib
import platform
import subprocess

import pytest

from support.inputs import ROOT
from support.server import Server
from support.tool import TOOL
from support.user import INSTALL, User


class Release:
    """What tools/release.sh makes of the binary under test, served on loopback."""

    host = f"linux-{platform.machine()}"

    def __init__(self, folder):
        self.dist, self.server = folder / "dist", Server(folder / "dist")
        # The other platforms' binaries say that they ran, and then do the work.
        self.binaries, self.log = {self.host: TOOL}, folder / "ran"
        for name in {"linux-x86_64", "linux-aarch64", "macos-x86_64", "macos-aarch64"} - {self.host}:
            self.binaries[name] = folder / name
            self.binaries[name].write_text(f'#!/bin/sh\necho {name} "$1" >> {self.log}\nexec {TOOL} "$@"\n')
        flags = [f"--binary={name}={file}" for name, file in self.binaries.items()]
        argv = [ROOT / "tools/release.sh", "--base-url", self.server.url, "--out", self.dist, *flags]
        self.module_lines = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout
        (self.archive,) = self.dist.glob("*.tar.gz")
        integrity = self.module_lines.split('integrity = "')[1].split('"')[0]
        self.placeholders = {"sha256-…": integrity, "https://downloads.example.com": self.server.url}

    def sha256(self, name):
        return hashlib.sha256(self.binaries[name].read_bytes()).hexdigest()


@pytest.fixture(scope="session")
def served_release(tmp_path_factory):
    release = Release(tmp_path_factory.mktemp("release"))
    yield release
    release.server.stop()


@pytest.fixture
def release(served_release):
    served_release.server.requests.clear()
    served_release.log.write_text("")
    return served_release


@pytest.fixture
def user(release, tmp_path_factory, serve):
    """`user(bazel)` is a project that has the release archive, and neither Cargo nor ACCEL_REPO_TOOL."""

    def start(bazel):
        folder = tmp_path_factory.mktemp("user")
        project = User(bazel, folder, serve)
        project.env |= {"ACCEL_REPO_TOOL": None, "CARGO_HOME": folder / "no-cargo"}
        bazel.write("MODULE.bazel", release.module_lines + INSTALL)
        return project

    return start
