"""Each pair of commands that write a manifest, a lock or a folder, at once. The result must be that of one after the other."""

import itertools
import json
import shutil
import subprocess
import tomllib

import pytest

from support.tool import TOOL
from wheels.builders import wheel, write_all

COMMANDS = {
    "add": ["add", "c"],
    "add another": ["add", "d"],
    "remove": ["remove", "b"],
    "update": ["lock", "--update"],
    "check": ["lock", "--check"],
    "mirror": ["mirror", "mirrored"],
    "sdk": ["sdk", "folder"],
}


@pytest.mark.parametrize("pair", list(itertools.combinations(COMMANDS, 2)), ids=" and ".join)
def test_nothing_is_lost(project, repo, pair):
    for name in "abcd":
        repo.add(name, files={f"usr/include/{name}.h": ""})
    project.write(["a", "b"], repo.publish().source()).lock()
    repo.add("a", "2.0", files={"usr/include/a.h": ""}).publish()
    start, folder = {path: path.read_bytes() for path in [project.manifest, project.path]}, project.tool.folder

    def outcome(run):
        for path, content in start.items():
            path.write_bytes(content)
        shutil.rmtree(folder / "folder", ignore_errors=True)
        run()
        return project.manifest.read_bytes(), project.bytes

    def together():
        options = {"cwd": folder, "env": project.tool.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        for process in [subprocess.Popen([TOOL, *COMMANDS[name]], **options) for name in pair]:
            _, said = process.communicate()
            assert process.returncode == 0, said

    in_turn = outcome(lambda: [project.tool(*COMMANDS[name]) for name in pair])
    assert [outcome(together) for _ in range(3)] == [in_turn] * 3


def at_once(tool, *commands):
    """Each command's exit status."""
    options = {"cwd": tool.folder, "env": tool.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return [process.wait() for process in [subprocess.Popen([TOOL, *command], **options) for command in commands]]


@pytest.mark.parametrize("pair", list(itertools.combinations_with_replacement(["init", "import"], 2)), ids=" and ".join)
def test_one_command_starts_a_manifest_and_the_other_fails(tool, repo, pair):
    repo.add("aa").add("bb").publish()
    url, commands = repo.root.as_uri(), []
    for kind, name in zip(pair, ["aa", "bb"], strict=True):
        source = {"channel": "stable main", "url": url}
        old = {"version": 1, "sources": [source], "archs": ["amd64"], "packages": [name]}
        (tool.folder / f"{name}.yaml").write_text(json.dumps(old))
        words = [f"{name}.yaml"] if kind == "import" else ["--source", url, "--suite=stable", "--trusted", name]
        commands.append([kind, *words, "--manifest=new/accel.toml"])
    for _ in range(10):
        statuses = at_once(tool, *commands)
        listed = tomllib.loads((tool.folder / "new/accel.toml").read_text())["packages"]
        assert sorted(statuses) == [0, 1] and listed == [["aa", "bb"][statuses.index(0)]]
        shutil.rmtree(tool.folder / "new")


FOLDER_WRITERS = {
    "deb": (["unpack", "repo/pool/b_1.0_amd64.deb", "--out", "folder"], "usr/include/b.h"),
    "another deb": (["unpack", "repo/pool/c_1.0_amd64.deb", "--out", "folder"], "usr/include/c.h"),
    "inside": (["unpack", "repo/pool/d_1.0_amd64.deb", "--out", "folder/usr"], "usr/usr/include/d.h"),
    "wheel": (["unpack", "w-1-py3-none-any.whl", "--out", "folder"], "w/__init__.py"),
    "mirror": (["mirror", "folder"], "content_addressable/sha256/*/file"),
    "sdk": (["sdk", "folder"], "include/a.h"),
}


@pytest.mark.parametrize("pair", list(itertools.combinations(FOLDER_WRITERS, 2)), ids=" and ".join)
def test_a_folder_has_the_files_of_each_command_that_succeeded(project, repo, tool, pair):
    for name in "abcd":
        repo.add(name, files={f"usr/include/{name}.h": ""})
    write_all(tool.folder, wheel("w-1-py3-none-any.whl"))
    project.write(["a"], repo.publish().source()).lock()
    for _ in range(5):
        statuses = at_once(tool, *(FOLDER_WRITERS[name][0] for name in pair))
        written = [any((tool.folder / "folder").glob(FOLDER_WRITERS[name][1])) for name in pair]
        assert written == [status == 0 for status in statuses] and any(written)
        assert not list(tool.folder.rglob("*.accel-unpack"))
        shutil.rmtree(tool.folder / "folder")
