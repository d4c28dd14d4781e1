"""Prefixes, globs, GPU targets, and what they do to links."""

import os
import random

import pytest

from support.debs import Executable, HardLink, Symlink, deb, tarball

SDK = tarball(
    {"opt/x/lib/a.so": "so", "opt/x/lib/sub/b.a": "a", "opt/x/.kpack/k": "k", "opt/xy/c": "c", "usr/d/e": "e"}
)


@pytest.mark.parametrize("prefix", ["opt/x", "./opt/x", "/opt/x/"])
def test_a_prefix_is_stripped_however_it_is_spelled(unpack, prefix):
    assert set(unpack(SDK, "--strip-prefix", prefix)) == {"lib/a.so", "lib/sub/b.a", ".kpack/k"}


@pytest.mark.parametrize("prefix", ["opt/z", "opt/xy/c"])
def test_a_prefix_that_matches_nothing_lists_those_that_exist(unpack, prefix):
    message = unpack.fails(SDK, "--strip-prefix", prefix)
    assert f"`{prefix}`" in message and "`opt/xy`" in message and "`usr/d`" in message


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        (["--include=lib/*.so"], {"lib/a.so"}),
        (["--include=./lib/"], {"lib/a.so", "lib/sub/b.a"}),
        (["--include=lib/**", "--exclude=**/*.a"], {"lib/a.so"}),
        (["--include=*/k", "--include=**/b.a"], {".kpack/k", "lib/sub/b.a"}),
        (["--exclude=lib"], {".kpack/k"}),
    ],
)
def test_globs(unpack, flags, kept):
    assert set(unpack(SDK, "--strip-prefix=opt/x", *flags)) == kept
    assert unpack.stderr == ""


def test_mistaken_globs(unpack):
    assert "`a**` is not a glob" in unpack.fails(SDK, "--include=a**")
    assert unpack(SDK, "--include=*.so") == {}
    assert "`*.so` matches nothing" in unpack.stderr


KERNELS = {
    "lib/library/Kernels.so-000-gfx90a-xnack+.hsaco": "1",
    "lib/library/Kernels.so-000-gfx90a-xnack-.hsaco": "2",
    "lib/library/TensileLibrary_fallback.dat": "shared",
    "include/gfx942.h": "header",
    "lib/library/lazy_gfx942.dat": "other",
    "lib/library/gfx950/Mapping.dat": "other",
}


def test_gfx_keeps_shared_files_and_its_own(unpack):
    assert set(unpack(deb(KERNELS), "--gfx=GFX90A")) == {path for path in KERNELS if KERNELS[path] != "other"}
    assert unpack.stderr == ""


def test_gfx_says_when_a_target_is_unknown_or_not_there(unpack):
    assert "gfx90a, gfx90c" in unpack.fails(deb(KERNELS), "--gfx=gfx9999")
    unpack(deb(KERNELS), "--gfx=gfx1100")
    assert "no kernel files for `gfx1100`, only for `gfx90a`, `gfx942`, `gfx950`" in unpack.stderr


def test_absolute_links_become_relative(unpack):
    files = {
        "opt/x/lib/libx.so.1": "x",
        "opt/x/lib/libx.so": Symlink("/opt/x/lib/libx.so.1"),
        "opt/x/bin/lib": Symlink("/opt/x/lib/"),
        "opt/x/bin/round": Symlink("../../x/lib/libx.so"),
        "opt/x/lib/sibling.so": Symlink("/opt/x/lib/sibling.so.2"),
        "opt/x/lib/plain.so": Symlink("./plain.so.2"),
    }
    assert unpack(deb(files), "--strip-prefix=opt/x") == {
        "lib/libx.so.1": b"x",
        "lib/libx.so": "-> libx.so.1",
        "bin/lib": "-> ../lib",
        "bin/round": "-> ../lib/libx.so",
        "lib/sibling.so": "-> sibling.so.2",
        "lib/plain.so": "-> ./plain.so.2",
    }
    assert unpack.stderr == ""


def test_a_link_beyond_the_prefix_reaches_neither_the_host_nor_a_namesake(unpack):
    files = {"opt/x/lib/a": Symlink("/etc/passwd"), "opt/x/sh": Symlink("/bin/sh"), "opt/x/bin/sh": "not that one"}
    assert unpack(deb(files), "--strip-prefix=opt/x") == {"lib/a": "-> ../etc/passwd", "bin/sh": b"not that one"}
    assert "`lib/a` dangles" in unpack.stderr and "`sh` is left out" in unpack.stderr


def test_a_link_across_merged_usr(unpack):
    files = {"usr/lib/libz.so": Symlink("/lib/libz.so.1"), "usr/lib/libz.so.1": "z"}
    assert unpack(deb(files), "--strip-prefix=usr") == {"lib/libz.so": "-> libz.so.1", "lib/libz.so.1": b"z"}


@pytest.mark.parametrize("link", [HardLink("gone/real"), Symlink("../gone/real"), Symlink("/gone/hop")])
@pytest.mark.parametrize("flag", ["--exclude=gone", "--include=kept", "--strip-prefix=kept"])
def test_a_link_to_what_is_left_out_gets_the_content(unpack, link, flag):
    files = {"gone/real": Executable(b"x"), "gone/hop": Symlink("real"), "kept/a": link, "kept/b": link}
    found = unpack(deb(files | {"kept/c": Symlink("a")}), flag)
    assert {path.removeprefix("kept/"): content for path, content in found.items()} == {
        "a": b"x",
        "b": b"x",
        "c": "-> a",
    }
    assert all(os.access(unpack.out / path, os.X_OK) for path in found)


def test_a_link_to_another_targets_kernels_gets_the_content(unpack):
    files = {"k_gfx1100.co": "k", "k_gfx1101.co": Symlink("k_gfx1100.co")}
    assert unpack(deb(files), "--gfx=gfx1101") == {"k_gfx1101.co": b"k"}


def test_a_link_to_a_folder_that_is_left_out_gets_its_members(unpack):
    files = {
        "llvm/bc/a.bc": "a",
        "llvm/bc/alias.bc": Symlink("a.bc"),
        "llvm/bc/skip.a": "filtered",
        "llvm/bc/home": Symlink("/sdk/file"),
        "sdk/amdgcn": Symlink("../llvm/bc"),
        "sdk/other": Symlink("/llvm/bc"),
        "sdk/file": "f",
    }
    assert unpack(deb(files), "--strip-prefix=sdk", "--exclude=**/*.a") == {
        "amdgcn/a.bc": b"a",
        "amdgcn/alias.bc": b"a",
        "amdgcn/home": "-> ../file",
        "other": "-> amdgcn",
        "file": b"f",
    }


def test_hard_links_share_their_content(unpack):
    files = {
        "a": "x",
        "b": HardLink("a"),
        "c": HardLink("b"),
        "./a": HardLink("a"),
        "s": Symlink("a"),
        "t": HardLink("s"),
    }
    assert unpack(deb(files)) == {"a": b"x", "b": b"x", "c": b"x", "s": "-> a", "t": "-> a"}
    assert (unpack.out / "a").stat().st_nlink == 3


def test_random_links_stay_inside_and_keep_their_meaning(tool):
    """The kernel is the oracle: each tree is also built on disk, and both are read through their links."""
    generator, compared = random.Random(7), 0
    for attempt in range(120):
        root, out = tool.folder / f"{attempt}/up/up/up/up/root", tool.folder / f"{attempt}/out"
        folders = ["", "p/", "p/d/", "q/"]
        files = {folder + "f": folder + "content" for folder in folders}
        for name in "abc":
            steps = generator.choices(["..", "..", "p", "q", "d", "a", "b"], k=generator.randrange(3))
            files[generator.choice(folders[1:]) + name] = Symlink("/".join([*steps, generator.choice("ffffabdq")]))
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).symlink_to(content.target) if isinstance(content, Symlink) else (root / path).write_text(
                content
            )
        (tool.folder / "links").write_bytes(tarball(files))
        flags = generator.choice([[], ["--exclude=f"], ["--exclude=d"]])
        result = tool("unpack", "links", "--out", out, "--strip-prefix=p", *flags, status=None)
        if result.returncode:
            assert "outside the archive" in result.stderr or "loop of links" in result.stderr
            continue
        for path in out.rglob("*"):
            assert os.path.commonpath([os.path.realpath(path), out]) == str(out), files
        for name in "abc":
            if (root / "p" / name).is_file():
                assert (out / name).read_text() == (root / "p" / name).read_text(), files
                compared += 1
    assert compared > 15
