"""Each pair of commands that write a manifest or a lock, at once. The result must be that of one after the other."""

import itertools
import shutil
import subprocess

import pytest

from support.tool import TOOL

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
