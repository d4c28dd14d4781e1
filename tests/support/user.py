"""A user's project with a small locked runtime, driven through a shell as the manual shows."""

import os
import shlex
import shutil
import subprocess

from support.bazel import bazel_script
from support.debs import AptRepository
from support.libs import library
from support.tool import TOOL

INSTALL = """
rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
rocm.install(name = "rocm", manifest = "//:accel.toml", lock = "//:accel.lock.json")
use_repo(rocm, "rocm")
"""
BUILD = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle_test")

runtime_bundle_test(name = "check", bundle = "@rocm//:runtime")
"""
USED = ["/pool/answer_1.0_amd64.deb", "/pool/base_1.0_amd64.deb"]


def repository(folder):
    """`answer` needs the library in `base`, and depends on `unused`, which has none."""
    answer = library("libanswer.so.1", "int base(void); int answer(void) { return base() + 2; }", ("libbase.so.1",))
    base = library("libbase.so.1", "int base(void) { return 40; }")
    apt = AptRepository(folder).add("unused").add("base", files={"usr/lib/libbase.so.1": base})
    return apt.add("answer", files={"usr/lib/libanswer.so.1": answer}, depends="base, unused").publish()


def shell(script, folder, env, ok=True):
    """Runs a script as GitHub Actions would, and returns all that it printed."""
    env = {name: str(value) for name, value in (os.environ | env).items() if value is not None}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 3000}
    result = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=folder, env=env, check=False, **options)
    assert (result.returncode == 0) == ok, result.stdout
    return result.stdout


class User:
    """`user(script)` runs in the workspace, with `bazel` and `accel-repo` on PATH."""

    def __init__(self, bazel, folder, serve):
        self.bazel, self.root, self.bin = bazel, bazel.workspace, folder / "bin"
        self.apt = repository(folder / "apt")
        self.server = serve(self.apt.root)
        self.bin.mkdir()
        (self.bin / "accel-repo").symlink_to(TOOL)
        self.program("bazel", f'exec {shlex.join([bazel_script(bazel.version), *bazel.startup])} "$@"')
        self.env = bazel.env | {"PATH": f"{self.bin}:/usr/bin:/bin", "XDG_CACHE_HOME": folder / "cache"}
        bazel.write(".bazelrc", f"common --repository_cache={bazel.repository_cache}\n")
        bazel.write("accel.toml", 'packages = ["answer"]\n' + self.apt.source(self.server.url))
        bazel.write("BUILD.bazel", BUILD)
        bazel.module(INSTALL)

    def program(self, name, script):
        (self.bin / name).write_text(f"#!/bin/bash\n{script}\n")
        (self.bin / name).chmod(0o755)

    def __call__(self, script, ok=True, **env):
        return shell(script, self.root, self.env | env, ok)

    def append(self, path, text):
        with open(self.root / path, "a") as file:
            file.write(text)

    def lock(self, **env):
        """Locks as if on another machine, so that a build here finds no download to reuse."""
        self("accel-repo lock", **env)
        shutil.rmtree(self.env["XDG_CACHE_HOME"] / "accel-repo/downloads", ignore_errors=True)
        self.server.requests.clear()
