"""Each container and compression, whole and damaged."""

import io
import os
import random
import shutil
import stat
import subprocess
import tarfile
import zipfile

import pytest

from support.debs import COMPRESS, Executable, HardLink, Symlink, ar, deb, tarball, zipped
from support.full_run import FULL
from support.inputs import HIP_PACKAGES, debian

NOISE = random.Random(1).randbytes(600_000)
FILES = {"bin/run": Executable(b"#!/bin/sh\n"), ".kpack/k": NOISE, "empty": b"", "bin/go": Symlink("run")}
EXPECTED = {"bin/run": b"#!/bin/sh\n", ".kpack/k": NOISE, "empty": b"", "bin/go": "-> run"}


def xz(data, *flags):
    return subprocess.run(["xz", "-0", *flags], input=data, stdout=subprocess.PIPE, check=True).stdout


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("compression", COMPRESS)
@pytest.mark.parametrize("pack", [deb, tarball])
def test_every_compression_is_recognised_by_content(unpack, pack, compression):
    assert unpack(pack(FILES, compression=compression), name="misnamed.tar.lz4") == EXPECTED
    assert os.access(unpack.out / "bin/run", os.X_OK)
    assert not os.access(unpack.out / "empty", os.X_OK)
    assert unpack.stderr == ""


def test_zip(unpack):
    files = {"bin/": (0o40555, ""), "bin/run": (0o100755, "x"), "bin/gö": (0o120777, "/bin/run"), "big": (0, NOISE * 3)}
    assert unpack(zipped(files)) == {"bin/run": b"x", "bin/gö": "-> run", "big": NOISE * 3}
    assert os.access(unpack.out / "bin/run", os.X_OK)


def test_real_packages_equal_dpkg_deb(tool, unpack, tmp_path):
    def run_bits(root):
        return {path.relative_to(root) for path in root.rglob("*") if path.lstat().st_mode & stat.S_IXUSR}

    def regular(root):
        return {path: content for path, content in unpack.snapshot(root).items() if isinstance(content, bytes)}

    _, packages = debian("bookworm", *HIP_PACKAGES)
    sample = [path for path in packages if "rocm" in str(path) or path.name.startswith(("libc6_", "perl-base"))]
    assert len(sample) > 5
    for package in packages if FULL else sample:
        ours, theirs = tmp_path / "ours" / package.name, tmp_path / package.name
        tool("unpack", package, "--out", ours)
        subprocess.run(["dpkg-deb", "-x", package, theirs], check=True)
        assert regular(ours) == regular(theirs), package.name
        assert run_bits(ours) == run_bits(theirs), package.name


@pytest.mark.parametrize("compression", ["gz", "xz", "bz2", "zst"])
def test_concatenated_streams(unpack, compression):
    data = tarball(FILES)
    assert unpack(COMPRESS[compression](data[:5000]) + COMPRESS[compression](data[5000:])) == EXPECTED


def test_gzip_padded_for_a_pipe(unpack):
    assert unpack(tarball(FILES, "gz") + bytes(3000)) == EXPECTED


def test_a_plain_tarball_that_begins_like_bzip2(unpack):
    assert unpack(tarball({"BZh9": "x"}, prefix="")) == {"BZh9": b"x"}


@pytest.mark.parametrize("block_size", ["4KiB", "1MiB", "1500KiB"])
def test_any_selection_from_xz_blocks_is_right(tool, unpack, block_size):
    generator = random.Random(block_size)
    sizes = [(1 << 20) - 512, (3 << 20) - 512, 0, 1, *(generator.randrange(5 << 20) for _ in range(5))]
    files = {f"f{n}": (generator.randbytes(251) * (size // 251 + 1))[:size] for n, size in enumerate(sizes)}
    unpack.save(xz(tarball(files), f"--block-size={block_size}"), "blocks")
    for attempt, count in enumerate([1, 1, 2, 3, 5, len(files)]):
        kept = generator.sample(sorted(files), count)
        tool("unpack", "blocks", "--out", attempt, *(f"--include={name}" for name in kept))
        assert unpack.snapshot(tool.folder / str(attempt)) == {name: files[name] for name in kept}


def test_xz_blocks_are_skipped_only_if_nothing_in_them_is_used(unpack):
    data = xz(tarball({"a": "kept", "big": bytes(6 << 20), "z": "kept"}), "--block-size=1MiB")
    unpack.save(data, "blocks.xz")
    rows = subprocess.check_output(["xz", "-lv", "--robot", unpack.tool.folder / "blocks.xz"], text=True).splitlines()
    ends = [int(row[4]) + int(row[6]) for row in map(str.split, rows) if row[0] == "block"]
    for used in (0, -1):
        assert "corrupt" in unpack.fails(flip(data, ends[used] - 1), "--exclude=big")
    assert "corrupt" in unpack.fails(flip(data, ends[3] - 1))
    assert unpack(flip(data, ends[3] - 1), "--exclude=big") == {"a": b"kept", "z": b"kept"}


@pytest.mark.parametrize("compression", COMPRESS)
@pytest.mark.parametrize("pack", [deb, tarball])
def test_a_cut_archive_is_refused(unpack, pack, compression):
    data = pack(FILES, compression=compression)
    for length in [1024, len(data) // 2] + [len(data) - 3] * bool(compression):
        message = unpack.fails(data[:length])
        assert "cannot unpack archive" in message and "truncated" in message, length


@pytest.mark.parametrize("compression", ["gz", "xz", "bz2", "zst"])
def test_a_flipped_bit_is_noticed(unpack, compression):
    data = tarball(FILES, compression)
    for at in (len(data) // 2, len(data) - 3):
        assert "corrupt" in unpack.fails(flip(data, at))


@pytest.mark.parametrize("kind", ["tar", "xz", "zip"])
def test_random_damage_never_panics_or_leaves_a_part(tool, unpack, kind):
    files = {"a": b"text " * 300, "d/b": b"more"}
    data = zipped({name: (0, files[name]) for name in files}) if kind == "zip" else tarball(files)
    data, generator = xz(data, "--block-size=1KiB") if kind == "xz" else data, random.Random(kind)
    for _ in range(40):
        damaged = bytearray(data)
        damaged[generator.randrange(min(len(data), 3000))] ^= 1 << generator.randrange(8)
        result = tool("unpack", unpack.save(damaged, "archive"), "--out", "out", status=None)
        assert (result.returncode, unpack.out.exists()) in [(0, True), (1, False)], result.stderr
        # A plain tarball has no checksum of its content, and a zip has none of its names.
        assert result.returncode or kind == "tar" or set(unpack.snapshot(unpack.out).values()) <= set(files.values())
        shutil.rmtree(unpack.out, ignore_errors=True)


@pytest.mark.parametrize("content", [NOISE, NOISE * 2], ids=["small", "threaded"])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_damaged_zip_names_the_member(unpack, content, method):
    data = zipped({"lib/big.so": (0, content)}, method)
    message = unpack.fails(flip(data, 1000))
    assert "`lib/big.so`" in message and "corrupt" in message
    assert "truncated" in unpack.fails(data[:-30])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "it is empty"),
        (b"<html>\x1b[2J Not found" * 99, r"begins `<html>\x1b"),
        (COMPRESS["gz"](b"just text"), "not a deb, tarball or zip"),
        (ar({"object.o": b"x"}), "no `data.tar`"),
        (zipped({"a": (0, "x")}, zipfile.ZIP_LZMA), "deflate"),
    ],
    ids=["empty", "html", "text", "ar", "lzma"],
)
def test_other_files_are_refused(unpack, data, words):
    assert words in unpack.fails(data)


def test_a_missing_archive_creates_nothing(tool):
    assert "absent.deb" in tool.fails("unpack", "absent.deb", "--out", "new/out")
    assert not (tool.folder / "new").exists()


@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_and_odd_names(unpack, dialect):
    names = ["/".join(["d" * 200] * 4), r"a\x2db.slice", "A::B.3.gz", 'say "é" now', "Case", "case"]
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=dialect, pax_headers={"comment": "global"}) as tar:
        for name in names:
            tar.addfile(tarfile.TarInfo(name))
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, names[0]
        tar.addfile(link)
    assert unpack(out.getvalue()) == dict.fromkeys(names, b"") | {"link": "-> " + names[0]}


def test_a_name_that_the_disk_cannot_hold(unpack):
    assert "cannot hold that name" in unpack.fails(tarball({"n" * 300: "x"}))


def test_bytes_that_are_not_utf8_are_escaped(unpack):
    files = {"caf\udce9": "x", "link": Symlink("caf\udce9")}
    assert unpack(tarball(files)) == {"caf%E9": b"x", "link": "-> caf%E9"}
    assert "not UTF-8" in unpack.stderr


def test_the_last_of_two_members_with_one_name_wins(unpack):
    files = {
        "a": "old",
        "b": HardLink("a"),
        "./a": "new",
        "c": Symlink("b"),
        "./c": "file",
        "d": "x",
        "./d": Symlink("a"),
    }
    assert unpack(tarball(files)) == {"a": b"new", "b": b"old", "c": b"file", "d": "-> a"}


@pytest.mark.parametrize(
    "command",
    ["tar -cS --format=gnu", "bsdtar -cf -", *(f"tar -cSH pax --sparse-version={v}" for v in ["0.0", "0.1", "1.0"])],
)
def test_sparse_members(unpack, tmp_path, command):
    with open(tmp_path / "holes", "wb") as file:
        for offset in range(1, 60):
            file.seek(offset << 14)
            file.write(b"data %d" % offset)
        file.truncate(2 << 20)
    (tmp_path / "after").write_text("x")
    data = subprocess.check_output([*command.split(), "holes", "after"], cwd=tmp_path)
    assert len(data) < 1 << 20
    assert unpack(data) == {"holes": (tmp_path / "holes").read_bytes(), "after": b"x"}


def test_a_large_file_takes_no_more_disk_than_its_data(unpack):
    solid = b"a" * (9 << 20)
    files = {"solid": solid, "hollow": solid + bytes(40 << 20), "between": solid + bytes(40 << 20) + b"z"}
    assert unpack(tarball(files, "gz")) == files
    used = {name: (unpack.out / name).stat().st_blocks * 512 >> 20 for name in files}
    # Space is reserved ahead of the writing, and zeros that fall into it are no holes.
    assert used["solid"] <= 9 and max(used.values()) <= 2 * 9


def test_runs_of_zeros_become_holes(unpack):
    files = {"middle": b"a" + bytes(4 << 20) + b"z", "end": b"a" + bytes(1 << 20), "short": bytes(3)}
    assert unpack(tarball(files, "gz")) == files
    assert (unpack.out / "middle").stat().st_blocks * 512 < 1 << 20
