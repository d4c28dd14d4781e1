"""Real Bazel on a scratch workspace that depends on this checkout."""

import functools
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

from support.full_run import FULL
from support.inputs import CACHE, ROOT, setup_script
from support.tool import TOOL

VERSIONS = ("7.7.1", "8.7.0", "9.0.0")
# On Bazel 9 the C++ rules are stand-ins, which compile nothing. From Bazel 8 on, the Python rules are small stand-ins
# that run the host's Python.
WITH_REAL_RULES = VERSIONS[:2]
MODULE_HEAD = f"""
bazel_dep(name = "rules_accel", version = "0.1.0")
local_path_override(module_name = "rules_accel", path = "{ROOT}")
bazel_dep(name = "platforms", version = "0.0.10")
bazel_dep(name = "rules_cc", version = "0.0.17")
bazel_dep(name = "rules_python", version = "1.3.0")
"""


def allowed(versions):
    """Those of the versions that RULES_ACCEL_BAZEL, such as `8` or `8.7`, leaves."""
    pin = os.environ.get("RULES_ACCEL_BAZEL", "")
    assert any(version.startswith(pin) for version in VERSIONS), f"RULES_ACCEL_BAZEL={pin} is none of {VERSIONS}"
    return [version for version in versions if version.startswith(pin)]


def chosen(major, versions):
    """The versions that a test runs on: all in a full run, and otherwise the one that its `bazel` marker names."""
    (marked,) = [version for version in versions if version.startswith(f"{major}.")]
    versions = allowed(versions)
    if FULL:
        return versions
    return [marked] if marked in versions else versions[:1]


@functools.cache
def bazel_script(version):
    return setup_script("bazel_rig.py", version, CACHE / "bazel")[-1]


class Bazel:
    """`bazel("build", …)` must succeed and `bazel.fails(…)` must not. One server lives until `stop`."""

    def __init__(self, version, folder):
        self.version, self.major, self.folder = version, int(version.split(".")[0]), Path(folder)
        self.has_real_rules = version in WITH_REAL_RULES
        self.workspace, self.output_base = self.folder / "workspace", self.folder / "output"
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.startup = [f"--output_base={self.output_base}", "--host_jvm_args=-XX:TieredStopAtLevel=1"]
        self.resets = 0
        self.reset()

    def reset(self):
        """Empties the workspace, and forgets downloads and variables, but keeps the server warm."""
        for entry in self.workspace.iterdir():
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
        shutil.rmtree(self.folder / "cache/accel-repo/downloads", ignore_errors=True)
        self.resets += 1
        self.repository_cache = self.folder / f"repository-cache-{self.resets}"
        self.env = {"ACCEL_REPO_TOOL": str(TOOL), "XDG_CACHE_HOME": str(self.folder / "cache")}

    def write(self, path, content):
        target = self.workspace / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        return target

    def module(self, text=""):
        self.write("MODULE.bazel", MODULE_HEAD + textwrap.dedent(text))
        if not any(self.workspace.glob("BUILD*")):
            self.write("BUILD.bazel", "")

    def __call__(self, command, *args, ok=True, env=None, cwd=None):
        """A variable set to `None` in `env` is removed."""
        flags = [f"--repository_cache={self.repository_cache}"] if command != "shutdown" else []
        argv = [bazel_script(self.version), *self.startup, command, *flags, *map(str, args)]
        env = {name: value for name, value in (os.environ | self.env | (env or {})).items() if value is not None}
        result = subprocess.run(
            argv, cwd=cwd or self.workspace, env=env, capture_output=True, text=True, timeout=1500, check=False
        )
        assert ok is None or (result.returncode == 0) == ok, result.stdout + result.stderr
        return result

    def fails(self, command, *args, **options):
        result = self(command, *args, ok=False, **options)
        return result.stdout + result.stderr

    def files(self, target, *flags):
        """Builds a target and returns its files."""
        self("build", target, *flags)
        paths = self("cquery", target, "--output=files", *flags).stdout.splitlines()
        return [self.output_base / ("" if path.startswith("external/") else "execroot/_main") / path for path in paths]

    def stop(self):
        if self.output_base.exists():
            (self.workspace / "MODULE.bazel").touch()
            self("shutdown", ok=None)
            subprocess.run(["chmod", "-R", "u+w", self.folder], check=False)
