"""The action behind `runtime_tar`, with GNU tar and Python's tarfile as readers."""

import json
import os
import random
import subprocess
import tarfile

import pytest

from ship.image import file_names
from support.full_run import slow
from support.user import shell

MIB = 1 << 20


def write_layers(tool, folder, files, count, prefix="opt/app", compression=None, **options):
    """`files` maps a path to its bytes. Those under extra/ go in as one folder."""
    for path, content in files.items():
        (folder / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "in" / path).write_bytes(content)
    given = {"extra" if path.startswith("extra/") else path for path in files}
    tars = [folder / f"{index}.tar" for index in range(count)]
    request = {
        "prefix": prefix,
        "files": {path: f"{folder}/in/{path}" for path in given},
        "layers": list(map(str, tars)),
        "compression": compression,
    }
    (folder / "request.json").write_text(json.dumps({"protocol": 1, "request": {"tar": request}}))
    tool("bazel", folder / "request.json", **options)
    return tars


def members(path):
    with tarfile.open(path) as tar:
        return tar.getmembers()


def names_in_app(path):
    return [name.removeprefix("opt/app/") for name in file_names(path)]


def random_files(rng):
    """Many have one size, or differ only in their last byte. Some names are too long for a tar header."""
    sizes = [0, 1, 511, 512, 4096, 4097, 65536, 65537, 300_000]
    heads = [b"\x7fELF", b"#!", b"text"]
    folders = ["lib", "lib-2", "lib/rocblas/library", "extra/lib", "share/" + "é" * 70]
    files = {}
    for number in range(40):
        name = (
            f"{rng.choice(folders)}/{'long' * rng.choice([0, 30])}{number}_{rng.choice(['gfx90a', 'gfx942', 'x'])}.co"
        )
        files[name] = rng.choice(heads).ljust(size := rng.choice(sizes), b".")[:size] + rng.choice([b"", b"a", b"b"])
    return files


@pytest.mark.parametrize("seed", range(6))
def test_layers_unpack_to_the_input_and_hold_each_content_once(tool, tmp_path, seed):
    files = random_files(random.Random(seed))
    tars = write_layers(tool, tmp_path / "first", files, count=seed + 1)
    stored, unpacked = [], {}
    for path in tars:
        # Each layer must unpack alone, as a container runtime unpacks it.
        alone = tmp_path / path.stem
        alone.mkdir()
        subprocess.run(["tar", "-xf", path, "-C", alone], check=True)
        found = [file for file in alone.rglob("*") if file.is_file()]
        unpacked |= {str(file.relative_to(alone / "opt/app")): file.read_bytes() for file in found}
        for file in found:
            is_program = file.read_bytes().startswith((b"\x7fELF", b"#!"))
            assert file.stat().st_mode & 0o7777 == (0o755 if is_program else 0o644)
        listed = members(path)
        names = [member.name + "/" * member.isdir() for member in listed]
        assert names == sorted(set(names), key=str.encode)
        assert {(m.uid, m.gid, m.uname, m.gname, m.mtime) for m in listed} <= {(0, 0, "", "", 946684800)}
        stored += [(alone / member.name).read_bytes() for member in listed if member.isfile()]
    assert unpacked == files
    assert sorted(stored) == sorted(set(files.values()))

    umask = os.umask(0o077)
    try:
        again = write_layers(tool, tmp_path / "second", dict(reversed(files.items())), count=seed + 1)
    finally:
        os.umask(umask)
    assert [path.read_bytes() for path in again] == [path.read_bytes() for path in tars]


def test_the_split_is_stable(tool, tmp_path):
    files = {"lib/libz.so.1": b"small", "lib/rocblas/a_gfx90a.co": b"kernel", "lib/rocblas/b_gfx90a.co": b"another"}
    files |= {f"lib/lib{name}.so": name.encode() * (size * MIB) for name, size in [("a", 6), ("b", 7), ("c", 4)]}
    kernels = ["lib/rocblas/a_gfx90a.co", "lib/rocblas/b_gfx90a.co"]
    before = write_layers(tool, tmp_path / "before", files, 4)
    expected = [["lib/libz.so.1"], ["lib/libc.so", *kernels], ["lib/liba.so"], ["lib/libb.so"]]
    assert list(map(names_in_app, before)) == expected

    def changed(name, more):
        after = write_layers(tool, tmp_path / name, files | more, 4)
        return [index for index in range(4) if before[index].read_bytes() != after[index].read_bytes()]

    assert changed("gpu", {"lib/rocblas/a_gfx942.co": b"new"}) == [1]
    assert changed("grown", {"lib/liba.so": b"a" * 8 * MIB}) == [2]
    roomy = write_layers(tool, tmp_path / "roomy", files, 6)
    assert list(map(names_in_app, roomy))[3:] == [["lib/libc.so"], kernels, []]


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_a_compressed_layer_is_the_plain_one_on_any_number_of_cores(tool, tmp_path, compression):
    files = random_files(random.Random(0)) | {"lib/liblarge.so": random.Random(1).randbytes(20_000) * 500}

    def one_core():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    plain = write_layers(tool, tmp_path / "plain", files, 3)
    packed = write_layers(tool, tmp_path / "all", files, 3, compression=compression)
    alone = write_layers(tool, tmp_path / "one", files, 3, compression=compression, preexec_fn=one_core)
    for tar, first, second in zip(plain, packed, alone, strict=True):
        assert first.read_bytes() == second.read_bytes() and first.stat().st_size < tar.stat().st_size / 10
        assert subprocess.check_output([compression, "-dc"], input=first.read_bytes()) == tar.read_bytes()


@pytest.mark.parametrize("prefix", ["tmp/app", "home/worker/app"])
def test_the_folders_above_the_prefix_stay_the_base_images(tool, tmp_path, prefix):
    modes = {"tmp": 0o1777, "home": 0o751, "home/worker": 0o700}
    for folder, mode in modes.items():
        (tmp_path / "base" / folder).mkdir(parents=True)
        (tmp_path / "base" / folder).chmod(mode)
    write_layers(tool, tmp_path, {"bin/main": b"#!"}, 1, prefix)
    script = """
        umoci init --layout image && umoci new --image image:app && tar -cf base.tar -C base .
        umoci raw add-layer --image image:app base.tar && umoci raw add-layer --image image:app 0.tar
        umoci unpack --rootless --image image:app unpacked && tar -xpf 0.tar -C base
    """
    shell(script, tmp_path, {})
    for root in [tmp_path / "unpacked/rootfs", tmp_path / "base"]:
        assert {folder: (root / folder).stat().st_mode & 0o7777 for folder in modes} == modes
        assert (root / prefix / "bin/main").read_bytes() == b"#!"


def test_a_missing_file_is_named(tool, tmp_path):
    request = {"prefix": "", "files": {"lib/a": "absent.so"}, "layers": ["out.tar"]}
    (tmp_path / "request.json").write_text(json.dumps({"protocol": 1, "request": {"tar": request}}))
    assert "cannot read absent.so" in tool.fails("bazel", "request.json")
    assert not (tmp_path / "out.tar").exists()


@slow
def test_no_file_gets_more_names_than_a_file_system_allows(tool, tmp_path):
    (layer,) = write_layers(tool, tmp_path, {f"extra/{n % 100}/{n}": b"x" for n in range(66_000)}, 1)
    (tmp_path / "out").mkdir()
    subprocess.run(["tar", "-xf", layer, "-C", tmp_path / "out"], check=True)
    counts = [path.stat().st_nlink for path in (tmp_path / "out/opt/app/extra").glob("*/*")]
    assert len(counts) == 66_000 and max(counts) <= 32_000


def test_a_pipe_in_a_folder_is_refused_and_not_left_out(tool, tmp_path):
    (tmp_path / "in/extra").mkdir(parents=True)
    os.mkfifo(tmp_path / "in/extra/pipe")
    [layer] = write_layers(tool, tmp_path, {"extra/a": b""}, 1, status=1)
    assert "extra/pipe is not a regular file" in tool.fails("bazel", tmp_path / "request.json") and not layer.exists()
