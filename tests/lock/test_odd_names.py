"""Names that are not UTF-8, or that hold a newline or a colon, stay text and stop no command."""

import json
import os
import tarfile

import pytest

from ship.test_tar import write_layers
from support import fatbins, libs
from support.bundles import RPATH, findings, put, verdict
from support.debs import tarball
from support.elves import Loader, write

FORGED = "error: forged"
ODD = pytest.mark.parametrize(
    "odd", [os.fsdecode(b"caf\xe9"), f"a\n{FORGED}", "a:b"], ids=["bytes", "newline", "colon"]
)


def assert_no_forged_line(*results):
    lines = [line for result in results for line in (result.stdout + result.stderr).splitlines()]
    assert lines and not any(line.startswith(FORGED) for line in lines)


@ODD
def test_reading_a_folder(project, repo, tool, tmp_path, odd):
    top = tmp_path / odd / odd
    write(top / f"lib{odd}.so", libs.library("liba.so", needed=("libb.so.1",)))
    write(top / f"{odd}.so", fatbins.library("libk.so", [fatbins.bundle(fatbins.code("gfx90a", size=40))]))
    (top / f"{odd}-link").symlink_to(write(top / odd, libs.executable("int main() {}")).name)
    (top / f"{odd}-gone").symlink_to(f"{odd}-none")
    assert sorted(kind for _, kind, _ in findings(tool, top.parent)) == ["dangling-link", "missing-library"]
    assert json.loads(tool("kernels", top.parent, "--json").stdout)["files"]

    repo.add("libb1", files={"usr/lib/libb.so.1": libs.library("libb.so.1")})
    project.write([], repo.publish().source())
    added = tool("add", "--for", top.parent)
    assert project.listed == ["libb1"]
    checks = [tool("check", top.parent, *flags, status=1) for flags in ([], ["--graph=dot"], ["--graph=mermaid"])]
    assert_no_forged_line(added, tool("kernels", top.parent), *checks)


@ODD
def test_a_package_in_a_workspace(project, repo, tool, tmp_path, odd):
    files = {f"usr/lib/{odd}/lib{odd}.so": libs.library("liba.so"), f"usr/include/{odd}.h": "", f"usr/bin/{odd}": "x"}
    repo.add("a", files=files)
    project.write(["a"], repo.publish().source())
    home = tmp_path / odd
    home.mkdir()
    project.manifest.rename(home / "accel.toml")
    commands = [["lock"], ["lock", "--check"], ["why", "a"], ["sbom"]]
    commands += [["unpack", next(repo.root.glob("pool/*")), "--out", "out"]]
    assert_no_forged_line(*(tool(*command, cwd=home) for command in commands))
    # These print the folder's name as it is, in quotes, for a shell or a `.bazelrc`.
    for command in ["mirror", "sdk"]:
        tool(command, command, cwd=home)
    assert len(list((home / "sdk/include").iterdir())) == len(list((home / "out/usr/bin").iterdir())) == 1


@ODD
def test_an_error_that_names_a_member(tool, tmp_path, odd):
    (tmp_path / f"{odd}.tar").write_bytes(tarball({f"../{odd}": ""}))
    assert_no_forged_line(tool("unpack", f"{odd}.tar", "--out", "out", status=1))
    assert_no_forged_line(tool("patch", f"{odd}.tar", "--out", "out", "--set-rpath=x", status=1))


@ODD
def test_a_layer_keeps_the_name(tool, tmp_path, odd):
    [layer] = write_layers(tool, tmp_path, {f"extra/{odd}/{odd}": b"same", f"extra/{odd}/z": b"same"}, 1)
    with tarfile.open(layer) as tar:
        assert tar.getmember(f"opt/app/extra/{odd}/z").linkname == f"opt/app/extra/{odd}/{odd}"


def test_a_need_matches_only_a_name_with_its_bytes(tool, tmp_path):
    needed, other = (os.fsdecode(b"lib%c.so" % byte) for byte in (0xE8, 0xE9))
    root = write(tmp_path / "lib/liba.so", libs.library("liba.so", needed=(needed,), flags=(RPATH + "$ORIGIN",)))
    for name in (other, needed):
        put(tmp_path / "lib" / name)
        assert verdict(tool, "lib")["ok"] == (name == needed) == (Loader(tmp_path).attempt(root).returncode == 0)
