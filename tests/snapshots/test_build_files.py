"""The generated BUILD files, whole. After an intended change, run with UPDATE_SNAPSHOTS=1 and read the diff."""

import json
import os
from pathlib import Path

from support.released import SCANNED

LABELS = {"hub": "hub", "canonical_hub": "canonical_hub"} | {
    name: f"@{name}" for name in ["rules_accel", "rules_cc", "rules_python", "platforms"]
}


def ask(tool, folder, kind, request):
    """Sends the request that a repository rule would, with `folder` as the repository."""
    folder.mkdir(exist_ok=True)
    file = tool.folder / "request.json"
    file.write_text(json.dumps({"protocol": 1, "request": {kind: request}}))
    tool("bazel", file, cwd=folder)


def assert_snapshot(name, folder):
    files = sorted(folder.rglob("*.bazel"))
    text = "".join(f"#### {file.relative_to(folder)}\n{file.read_text()}\n" for file in files)
    snapshot = Path(__file__).with_name(f"{name}.snap")
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(text)
    assert text == snapshot.read_text()


def write_hub(tool, lock):
    def describe(path):
        return {"path": str(path), "shown": path.name, "in_main_repository": True}

    files = {"manifest": describe(SCANNED / "accel.toml"), "lock": describe(lock)}
    ask(tool, tool.folder / "hub", "hub", {"labels": LABELS, "expose": ["libz++1"], **files})
    return tool.folder / "hub"


def test_a_hub(tool):
    assert_snapshot("hub", write_hub(tool, SCANNED / "accel.lock.json"))


def test_a_hub_with_no_lock(tool):
    assert_snapshot("hub_without_lock", write_hub(tool, tool.folder / "accel.lock.json"))


def test_a_package(tool):
    folder = tool.folder / "package"
    archive = SCANNED / "files/rocblas_1.0_amd64.deb"
    ask(tool, folder, "unpack", {"archive": str(archive), "strip_prefix": "opt/rocm-7.2.2", "gfx": ["gfx942"]})
    declared = json.loads((SCANNED / "accel.lock.json").read_text())["manifest"]["package"]["rocblas"]
    request = {"package": "rocblas", "cc_library_bzl": "@rules_cc//cc:cc_library.bzl", "declared": declared}
    ask(tool, folder, "targets", request)
    assert_snapshot("package", folder)
