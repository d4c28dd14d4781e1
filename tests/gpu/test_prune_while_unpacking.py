"""A package's fetch prunes its libraries as `patch --gfx` would, and skips the blocks that it can."""

import io
import json
import subprocess
import tarfile

import pytest

from support import fatbins, libs
from support.elves import write
from support.fatbins import bundle, code

TARGETS = ("gfx803", "gfx906", "gfx90a", "gfx1030", "gfx1100")
MIB = 1 << 20


def large(*targets, seed=0, size=MIB):
    return bundle(code(*targets, size=size, seed=seed))


def archive(files, compressor="xz -0 --block-size=1MiB"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.LNKTYPE, content
                tar.addfile(member)
            else:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return subprocess.run(compressor.split(), input=buffer.getvalue(), capture_output=True, check=True).stdout


def fetch(tool, data, prune=True, **options):
    """Unpacks as the repository rule of a locked package does."""
    request = {"archive": str(write(tool.folder / "archive", data)), "gfx": ["gfx90a"], "prune": prune}
    path = write(tool.folder / "request", json.dumps({"protocol": 1, "request": {"unpack": request}}).encode())
    out = tool.folder / f"out-{prune}"
    out.mkdir()
    tool("bazel", path, cwd=out, **options)
    return {file.name: file.read_bytes() for file in out.iterdir()}


def patched(tool, content):
    path = write(tool.folder / "patched", content)
    tool("patch", path, "--out", path, "--gfx=gfx90a")
    return path.read_bytes()


@pytest.mark.parametrize("compressor", ["xz -0 --block-size=1MiB", "zstd -1"])
def test_the_files_are_those_that_patch_gives(tool, compressor):
    bundles = [large("gfx942", size=9000), large(*TARGETS), large(*TARGETS, size=150_000, seed=1), large("gfx942")]
    fat = fatbins.library("libfat.so", [*bundles, bundle(code(*TARGETS), version=3)])
    others = {"text": b"\x7fEL", "empty": b"", "module.co": bundles[2], "libhost.so": libs.library("libhost.so")}
    files = fetch(tool, archive({"first": bytes(700), "libfat.so": fat, "link": "libfat.so"} | others, compressor))
    small = patched(tool, fat)
    assert len(small) < len(fat) / 4
    assert files == {"first": bytes(700), "libfat.so": small, "link": small} | others


def test_a_block_with_only_other_code_is_not_decoded(tool):
    objects = code("gfx803", size=3 * MIB) | code("gfx90a")
    fat = fatbins.library("libfat.so", [bundle(objects)])
    data = bytearray(archive({"libfat.so": fat, "after": b"text"}))
    # xz stores random bytes as they are.
    data[data.index(objects[fatbins.name("gfx803")][3 * MIB // 2 :][:16])] ^= 1
    assert fetch(tool, data, prune=False, status=1) == {}
    assert fetch(tool, data) == {"libfat.so": patched(tool, fat), "after": b"text"}


@pytest.mark.parametrize("shape", ["unregistered", "no-chosen-gpu", "cut-short", "among-constants"])
def test_bytes_that_pruning_would_keep_are_never_lost(tool, tmp_path, shape):
    big = large("gfx803", "gfx90a", "gfx1100")
    if shape == "among-constants":
        path = write(tmp_path / "constant", big)
        source = f'__asm__(".section .rodata\\n.balign 4096\\n.incbin \\"{path}\\"\\n.text");'
        content = fatbins.library("x", [bundle(code(*TARGETS))], source)
    elif shape == "no-chosen-gpu":
        content = fatbins.library("x", [large("gfx803", "gfx1100")])
    elif shape == "cut-short":
        content = fatbins.library("x", [big[: -MIB // 2]])
    else:
        content = fatbins.library("x", [big], records=[])
    expected = patched(tool, content) if shape == "among-constants" else content
    assert fetch(tool, archive({"libx.so": content, "after": b"text"})) == {"libx.so": expected, "after": b"text"}


def test_a_payload_after_the_image_keeps_its_place(tool):
    content = fatbins.library("liba.so", [large(*TARGETS)]) + b"payload" * 1000
    pruned = fetch(tool, archive({"liba.so": content}))["liba.so"]
    assert pruned == patched(tool, content) != content
    assert pruned[len(content) - 7000 :] == content[-7000:]
