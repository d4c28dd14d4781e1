"""Bad members, limits and faults: the output appears whole or not at all, and nothing else is touched."""

import contextlib
import gzip
import io
import random
import resource
import signal
import subprocess
import tarfile
import time
import zipfile

import pytest

from support.debs import HardLink, Symlink, tarball
from support.needs import need_namespaces
from support.tool import TOOL

END = bytes(1024)


def header(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(tarfile.GNU_FORMAT)


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"../escaped": "x"}, "climbs out"),
        ({"a/../../escaped": "x"}, "climbs out"),
        ({"HERE/escaped": "x"}, "absolute"),
        ({"a": Symlink("HERE"), "a/escaped": "x"}, "both as a folder"),
        ({"a": Symlink("b"), "a/c": Symlink("d")}, "both as a folder"),
        ({"a": "x", "a/b": "x"}, "both as a folder"),
        ({"a/b": "x", "a": "x"}, "both as a folder"),
        ({"a": Symlink("../archive")}, "outside the archive"),
        ({"d/up": Symlink(".."), "a": Symlink("d/up/../archive")}, "outside the archive"),
        ({"a": HardLink("../archive")}, "climbs out"),
        ({"a": HardLink("HERE/archive")}, "absolute"),
        ({"a": Symlink("HERE"), "b": HardLink("a/archive")}, "not an earlier file"),
        ({"a": Symlink("b/x"), "b": Symlink("a/x")}, "loop of links"),
        ({"a": Symlink("")}, "link to nothing"),
        ({".accel-unpack/lock": "x"}, "reserved"),
    ],
)
def test_members_that_would_leave_the_output_are_refused(unpack, tmp_path, files, words):
    def here(item):
        if isinstance(item, str):
            return item.replace("HERE", str(tmp_path))
        return type(item)(here(item.target))

    members = {"first": "x"} | {here(path): here(content) for path, content in files.items()}
    assert words in unpack.fails(tarball(members, prefix=""))


def test_a_zip_cannot_climb_either(unpack):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("../escaped", "x")
    assert "climbs out" in unpack.fails(out.getvalue())


@pytest.mark.parametrize("kind", [tarfile.CHRTYPE, tarfile.BLKTYPE, tarfile.FIFOTYPE, b"M"])
def test_devices_are_refused_unless_left_out(unpack, kind):
    data = header("dev/x", type=kind) + header("file") + END
    assert "`dev/x`" in unpack.fails(data)
    assert unpack(data, "--exclude=dev") == {"file": b""}


def test_modes_are_plain(unpack):
    members = header("d", type=tarfile.DIRTYPE, mode=0o1500) + header("d/suid", mode=0o6777) + header("d/none", mode=0)
    unpack(members + header("empty", type=tarfile.DIRTYPE) + END, umask=0)
    modes = {path.name: path.stat().st_mode & 0o7777 for path in unpack.out.rglob("*")}
    assert modes == {"d": 0o755, "suid": 0o755, "none": 0o644, "empty": 0o755}


def test_an_existing_output_is_merged_but_never_overwritten(unpack, tmp_path):
    first = {".accel/archive": "download", "lib/a": "a", "lib/link": Symlink("a")}
    unpack(tarball(first))
    assert set(unpack(tarball(first | {"lib/b": "b"}))) == {*first, "lib/b"}
    (unpack.out / "door").symlink_to(tmp_path)
    for clash in [{"lib/a": "A"}, {"lib/link": Symlink("b")}, {"lib": "file"}, {"lib/a/b": "x"}, {"door/escaped": "x"}]:
        assert "already exists, and differs" in unpack.fails(tarball({"new": "x"} | clash))


def test_the_output_may_be_the_current_folder_but_not_a_file(tool, unpack):
    tool("unpack", unpack.save(tarball({"a": "x"}), "archive"), "--out", ".")
    assert sorted(path.name for path in tool.folder.iterdir()) == ["a", "archive"]
    assert "not a folder" in tool.fails("unpack", "archive", "--out", "a")


ZEROS = gzip.compress(bytes(1 << 20))


@pytest.mark.parametrize(
    ("data", "variable"),
    [
        (gzip.compress(header("bomb", size=65 << 30)) + ZEROS * 99, "UNPACKED_SIZE"),
        (gzip.compress(header("name", type=tarfile.GNUTYPE_LONGNAME, size=1 << 30)) + ZEROS * 1024, "LINE_LENGTH"),
        (gzip.compress(header("pax", type=tarfile.XHDTYPE, size=1 << 30)) + ZEROS * 1024, "LINE_LENGTH"),
        (tarball({"d/" * 200 + "f": ""}), "NESTING"),
        (b"\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00", "DECODER_MEMORY"),
    ],
    ids=["size", "long name", "pax header", "depth", "2 GiB zstd window"],
)
def test_default_limits_refuse_quickly_in_little_memory(unpack, data, variable):
    assert f"set ACCEL_REPO_MAX_{variable} higher" in unpack.fails(data, preexec_fn=capped)


@pytest.mark.parametrize(
    ("variable", "low"),
    [("UNPACKED_SIZE", 2999), ("MEMBERS", 2), ("NESTING", 1), ("INDEX_SIZE", 4), ("DECODER_MEMORY", 1000)],
)
def test_limits_are_adjustable(unpack, variable, low):
    data, variable = tarball(dict.fromkeys(["a", "b", "c/d"], "x" * 1000), "xz"), f"ACCEL_REPO_MAX_{variable}"
    assert variable in unpack.fails(data, "--include=a", env={variable: str(low)}, preexec_fn=capped)
    assert len(unpack(data, env={variable: "1000000"})) == 3


def test_endless_padding_counts_as_size(unpack):
    data = tarball({"a": "x"}, "gz") + ZEROS * 1024
    assert "UNPACKED_SIZE" in unpack.fails(data, env={"ACCEL_REPO_MAX_UNPACKED_SIZE": "5000000"}, preexec_fn=capped)


MANY = {f"sdk/{n % 9}/{n}": b"%d " % n * 2000 for n in range(400)}


@pytest.mark.parametrize("exists", [False, True])
def test_a_kill_leaves_all_or_nothing_and_the_next_run_succeeds(tool, unpack, exists):
    data, generator, interrupted = tarball(MANY, "xz"), random.Random(3), 0
    unpack.save(data, "archive")
    for attempt in range(8):
        unpack.out = tool.folder / f"{attempt}/out"
        (unpack.out if exists else unpack.out.parent).mkdir(parents=True)
        hidden = unpack.out / ".accel-unpack" if exists else unpack.out.with_name(".out.accel-unpack")
        milestone = hidden / "tree" / generator.choice(list(MANY))
        with subprocess.Popen([TOOL, "unpack", "archive", "--out", unpack.out], cwd=tool.folder) as process:
            while process.poll() is None and not milestone.exists():
                time.sleep(0.0005)
            process.kill()
        visible = {path: content for path, content in unpack.snapshot(unpack.out).items() if path[0] != "."}
        assert visible == MANY or (not visible and unpack.out.exists() == exists)
        interrupted += not visible
        assert unpack(data) == MANY
        assert not hidden.exists()
    assert interrupted


def test_runs_that_share_an_output_take_turns(tool, unpack):
    argv = [TOOL, "unpack", unpack.save(tarball(MANY, "gz"), "archive"), "--out", "out"]
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(subprocess.Popen(argv, cwd=tool.folder)) for _ in range(4)]
    assert [run.returncode for run in runs] == [0] * 4
    assert unpack.snapshot(unpack.out) == MANY
    assert sorted(path.name for path in tool.folder.iterdir()) == ["archive", "out"]


def test_a_failed_write_leaves_nothing(unpack):
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    data = tarball({"small": "x", "big": b"x" * (9 << 20)}, "gz")
    assert "cannot write `big`" in unpack.fails(data, preexec_fn=small_files)
    assert len(unpack(data)) == 2


def test_a_full_disk_leaves_nothing_and_the_next_run_succeeds(tool, unpack):
    private = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mkdir -p disk && mount -t tmpfs -o size=1m none disk"
    need_namespaces()
    unpack.save(tarball(MANY, "gz"), "archive")
    run = '"$0" unpack archive --out disk/out'
    script = f"{mount} && ! {run} && ls -A disk && {run} --include sdk/1/1 && ls -A disk"
    result = subprocess.run([*private, script, TOOL], cwd=tool.folder, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "out\n")
    assert "No space left" in result.stderr and "free some space" in result.stderr
