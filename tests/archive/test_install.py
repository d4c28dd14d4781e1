"""Installing wheels."""

import base64
import csv
import hashlib
import importlib.metadata
import io
import os
import subprocess
import sys
import zipfile

import pytest

from support.full_run import FULL, slow
from support.inputs import jax_wheel

INFO = "my_app-1.0.dist-info"
METADATA = {
    f"{INFO}/WHEEL": b"Wheel-Version: 1.0\r\nRoot-Is-Purelib: false\r\n",
    f"{INFO}/METADATA": b"Metadata-Version: 2.1\nName: my-app\nVersion: 1.0\n",
}


def encoded(digest):
    return f"{digest.name}={base64.urlsafe_b64encode(digest.digest()).decode().rstrip('=')}"


def record(files, algorithm="sha256"):
    text = io.StringIO()
    rows = [(path, encoded(hashlib.new(algorithm, content)), len(content)) for path, content in files.items()]
    csv.writer(text).writerows([*rows, (f"{INFO}/RECORD", "", "")])
    return text.getvalue()


def wheel(files, listed=None, algorithm="sha256", info=INFO, mode=0o600):
    """RECORD describes `listed`, which by default is the truth."""
    out = io.BytesIO()
    listing = record(METADATA | (files if listed is None else listed), algorithm).replace(INFO, info)
    with zipfile.ZipFile(out, "w") as archive:
        for path, content in (METADATA | files | {f"{INFO}/RECORD": listing}).items():
            member = zipfile.ZipInfo(path.replace(INFO, info))
            member.external_attr = mode << 16
            with archive.open(member, "w", force_zip64=path.endswith(".so")) as file:
                file.write(content.encode() if isinstance(content, str) else content)
    return out.getvalue()


def assert_record_is_true(out):
    (distribution,) = importlib.metadata.distributions(path=[str(out)])
    assert {file.locate() for file in distribution.files} == {path for path in out.rglob("*") if path.is_file()}
    for file in distribution.files:
        if file.name != "RECORD":
            assert f"{file.hash.mode}={file.hash.value}" == encoded(hashlib.new(file.hash.mode, file.read_binary()))
            assert file.size == file.locate().stat().st_size


@pytest.mark.parametrize("algorithm", ["sha256", "sha512"])
def test_data_is_spread_and_record_rewritten(unpack, algorithm):
    files = {
        "app/__init__.py": b"",
        'app/odd, "é".txt': b"odd",
        "app/zip64.so": b"so",
        "app.data/kept": b"not this wheel's .data",
        "my_app-1.0.data/purelib/app/pure.py": b"ANSWER = 42\n",
        "my_app-1.0.data/platlib/plat.py": b"",
        "my_app-1.0.data/scripts/tool": b"#!python\r\nimport app.pure; print(app.pure.ANSWER)\n",
        "my_app-1.0.data/scripts/flags": b"#!pythonw -u\n",
        "my_app-1.0.data/scripts/shell": b"#!/bin/sh\n",
        "my_app-1.0.data/headers/app.h": b"h",
        "my_app-1.0.data/data/share/app/x": b"x",
    }
    found = unpack(wheel(files, algorithm=algorithm), name="renamed.whl")
    assert {"app.data/kept", "plat.py", "include/python/my_app/app.h", "share/app/x"} < set(found)
    assert not (unpack.out / "my_app-1.0.data").exists()
    assert (found["bin/flags"], found["bin/shell"]) == (b"#!/usr/bin/env -S python3 -u\n", b"#!/bin/sh\n")
    assert_record_is_true(unpack.out)
    env = {"PYTHONPATH": str(unpack.out), "PATH": os.path.dirname(sys.executable)}
    assert subprocess.check_output([unpack.out / "bin/tool"], env=env) == b"42\n"


@pytest.mark.parametrize(("stored", "mode"), [(0, 0o644), (0o100400, 0o644), (0o104700, 0o755), (0o120777, 0o644)])
def test_modes_are_plain(unpack, stored, mode):
    assert unpack(wheel({"a": b"x"}, mode=stored), name="a.whl", umask=0o022)["a"] == b"x"
    assert (unpack.out / "a").stat().st_mode & 0o7777 == mode


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (wheel({"a.py": b"sound"}).replace(b"sound", b"wound"), ["`a.py`", "corrupt"]),
        (wheel({"../a.py": b"x"}), ["`../a.py`", "climbs out"]),
        (wheel({"my_app-1.0.data/other/a": b"x"}), ["other/a`", "purelib"]),
        (wheel({f"{INFO}/WHEEL": b"Wheel-Version: 2.0\n"}), ["2.0", "upgrade"]),
        (wheel({"b-1.dist-info/METADATA": b""}), ["several"]),
        (wheel({}, info="plain"), ["no .dist-info"]),
        (wheel({})[:-40], ["truncated"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_bad_wheel_is_refused(unpack, data, words):
    message = unpack.fails(data, name="bad.whl")
    assert all(word in message for word in ["bad.whl", *words]), message


CARELESS = {
    "wrong hash for `a.py`": wheel({"a.py": b"new"}, listed={"a.py": b"old"}),
    "no usable hash for `a.py` and 1 more": wheel({"a.py": b"a", "b.py": b"b"}, listed={}),
    "lists `../gone`, which it lacks": wheel({"a.py": b"a"}, listed={"a.py": b"a", "../gone": b""}),
    "no usable hash": wheel({"a.py": b"a"}, algorithm="md5"),
    "installs to `a.py`": wheel({"other-2.data/purelib/a.py": b"wins", "a.py": b"loses"}),
}


@pytest.mark.parametrize("warning", CARELESS)
def test_a_careless_wheel_installs_as_with_pip(tool, warning):
    path = tool.folder / "my_app-1.0-py3-none-any.whl"
    path.write_bytes(CARELESS[warning])
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-compile", "--disable-pip-version-check"]
    subprocess.run([*pip, "--target", tool.folder / "pip", path], check=True, capture_output=True)
    assert warning in tool("unpack", path, "--out", "ours").stderr
    ours, pips = ({file.name: file.read_bytes() for file in (tool.folder / by).glob("*.py")} for by in ("ours", "pip"))
    assert ours == pips != {}
    assert_record_is_true(tool.folder / "ours")


def test_wheels_share_a_folder_unless_a_file_differs(unpack):
    unpack.out.mkdir()
    unpack(wheel({"ns/__init__.py": b"", "ns/a.py": b"a"}), name="a.whl")
    found = unpack(wheel({"ns/__init__.py": b"", "ns/b.py": b"b"}, info="b-1.dist-info"), name="b.whl")
    assert {"ns/a.py", "ns/b.py", f"{INFO}/RECORD", "b-1.dist-info/RECORD"} < set(found)
    assert "ns/a.py already exists" in unpack.fails(wheel({"ns/a.py": b"c"}, info="c-1.dist-info"), name="c.whl")


def test_filters_apply_to_installed_paths(unpack):
    files = {"k_gfx942.co": b"k", "k_gfx950.co": b"k", "my_app-1.0.data/scripts/tool": b""}
    found = unpack(wheel(files), "--gfx=gfx942", "--exclude=bin", name="a.whl")
    assert [path for path in found if not path.startswith(INFO)] == ["k_gfx942.co"]
    assert_record_is_true(unpack.out)


def test_the_real_plugin(tool, unpack):
    tool("unpack", jax_wheel("plugin"), "--out", unpack.out)
    assert_record_is_true(unpack.out)


def test_more_members_than_a_plain_zip_can_count(unpack):
    files = {f"{n >> 8}/{n}": b"" for n in range(1 << 16)}
    # Creating them all takes the time, so by default only the last folder is kept.
    flags, count = ([], 1 << 16) if FULL else (["--include=255"], 256)
    found = unpack(wheel(files), *flags, name="many.whl")
    assert len(found.keys() & files.keys()) == count


@slow
def test_a_member_over_4_gib(tool):
    digest = hashlib.sha256()
    with zipfile.ZipFile(tool.folder / "big.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("big.so", "w", force_zip64=True) as file:
            for piece in [bytes(1 << 24)] * 256 + [b"end"]:
                file.write(piece)
                digest.update(piece)
        for path, content in METADATA.items():
            archive.writestr(path, content)
        archive.writestr(f"{INFO}/RECORD", f"big.so,{encoded(digest)},\n{record(METADATA)}")
    tool("unpack", "big.whl", "--out", "out")
    with open(tool.folder / "out/big.so", "rb") as file:
        file.seek(1 << 32)
        assert file.read() == b"end"
