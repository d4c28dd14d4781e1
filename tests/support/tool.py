"""Runs the binary under test."""

import os
import subprocess
from pathlib import Path

from support.inputs import ROOT

TOOL = Path(os.environ.get("ACCEL_REPO_TOOL") or ROOT / "target/debug/accel-repo")


class Tool:
    """`tool("unpack", …)` must exit 0 and `tool.fails(…)` must exit 1. Each has its own cache and home."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / ".cache"
        self.env = {"PATH": "", "HOME": str(folder), "XDG_CACHE_HOME": str(self.cache)}

    def __call__(self, *args, status=0, env=None, **options):
        options = {"cwd": self.folder, "timeout": 300, **options}
        argv = [TOOL, *map(str, args)]
        result = subprocess.run(
            argv, env=self.env | (env or {}), capture_output=True, text=True, check=False, **options
        )
        assert "panicked" not in result.stderr, result.stderr
        assert status is None or result.returncode == status, result.stdout + result.stderr
        return result

    def fails(self, *args, **options):
        return self(*args, status=1, **options).stderr
