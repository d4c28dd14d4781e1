"""A lock is valid, or is said to be invalid."""

import json

import pytest

from lock.wheel_index import WheelIndex
from support.debs import AptRepository


@pytest.fixture
def locked(project, repo, tmp_path):
    repo.add("app", depends="lib (>= 1)").add("lib").add("tool").add("mailer", provides="mta").publish()
    index = WheelIndex(tmp_path / "simple").add("w", "1.1").add("v", "1.0")
    project.write(["app", "tool (>= 1)", "mta"], repo.source() + index.table("w", ["3.11", "3.12"]) + index.table("v"))
    project.lock()
    return project


def edit(project, change):
    lock = project.json
    change(lock)
    project.path.write_text(json.dumps(lock, indent=2))


def entry(lock, name):
    return next(entry for entry in lock["packages"] + lock.get("wheels", []) if entry["name"] == name)


def without(name):
    return lambda lock: lock["packages"].remove(entry(lock, name))


def renumbered(name, version):
    """The entry as it would be at another version."""

    def change(lock):
        pin = entry(lock, name)
        pin.update(json.loads(json.dumps(pin).replace(pin["version"] + "_", version + "_")), version=version)

    return change


def older_wheel(lock):
    pin = entry(lock, "w")
    pin.update(json.loads(json.dumps(pin).replace("w-1.1-", "w-1.0-")), version="1.0")


def other_arch(lock):
    lock["packages"].append(json.loads(json.dumps(entry(lock, "lib")).replace("amd64", "arm64")))


DAMAGE = {
    "root": (without("tool"), "lacks `tool`"),
    "provider of a root": (without("mailer"), "lacks `mailer`"),
    "dependency": (without("lib"), "lacks `lib`"),
    "every package": (lambda lock: lock["packages"].clear(), "lacks `app`"),
    "wheel": (lambda lock: lock["wheels"].remove(entry(lock, "v")), "wheel `v`"),
    "one Python": (lambda lock: lock["wheels"].remove(entry(lock, "w")), "Python 3.11"),
    "every wheel": (lambda lock: lock.pop("wheels"), "wheel `v`"),
    "root too old": (renumbered("tool", "0.9"), "`tool (>= 1)`"),
    "dependency too old": (renumbered("lib", "0.9"), "`lib (>= 1)`"),
    "version of another file": (lambda lock: entry(lock, "lib").update(version="1.5"), "lib_1.0_amd64.deb"),
    "file of another package": (lambda lock: entry(lock, "lib").update(urls=entry(lock, "app")["urls"]), "app_1.0"),
    "package twice": (lambda lock: lock["packages"].append(entry(lock, "lib")), "`lib` twice"),
    "arch not asked for": (other_arch, "`lib` for arm64"),
    "version of another wheel": (lambda lock: entry(lock, "v").update(version="1.5"), "v-1.0-"),
    "two versions of a wheel": (older_wheel, "both 1.0 and 1.1"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_and_mended(locked, damage):
    before, (change, words) = locked.bytes, DAMAGE[damage]
    edit(locked, change)
    said = locked.fails("--check")
    assert ("damaged" if "twice" in words else "stale") in said and words in said
    assert "Wrote" in locked.lock()
    assert locked.bytes == before


def as_first_released(lock):
    """Drops the keys that the first release did not write."""
    del lock["roots"]
    for package in lock["packages"]:
        package.pop("requires", None)
        package.pop("odd_file_name", None)


@pytest.mark.parametrize("damage", ["dependency", "every package", "wheel", "root too old", "two versions of a wheel"])
def test_damage_is_named_in_a_lock_of_the_first_release(locked, damage):
    edit(locked, as_first_released)
    edit(locked, DAMAGE[damage][0])
    assert "stale" in locked.fails("--check")


def test_what_a_deleted_root_leaves_behind_betrays_it(locked):
    edit(locked, as_first_released)
    edit(locked, without("app"))
    assert "lacks `app`" in locked.fails("--check")


@pytest.mark.parametrize(
    "roots",
    [["mta"], ["mailer", "mta"], ["mta (>= 2)"], ["gone | lib"], ["app", "lib (>= 2) | mta"], ["lib [arm64]"], ["odd"]],
    ids=", ".join,
)
def test_unusual_locks_are_valid(project, tmp_path, roots):
    repo = AptRepository(tmp_path / "repo", arches=("amd64", "arm64"))
    repo.add("app", arch="all", depends="lib, host (>= 1)").add("lib", "1:1.0", arch="all")
    repo.add("mailer", arch="all", provides="mta (= 2)").add("odd", arch="all")
    repo.stanzas[-1] = ("all", repo.stanzas[-1][1].replace("Version: 1.0", "Version: 1.0-3"))
    project.write(roots, 'arches = ["amd64", "arm64"]\nexclude = ["host"]\n' + repo.publish().source()).lock()
    project.lock("--check")
    edit(project, as_first_released)
    project.lock("--check")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_lock_that_bazel_cannot_read_is_rewritten(locked, encoding):
    before = locked.bytes
    locked.path.write_bytes(before.decode().encode(encoding))
    assert "accel.lock.json\n  it is not UTF-8 text" in locked.fails()

    locked.path.write_bytes(f"\N{BYTE ORDER MARK}{before.decode()}".encode(encoding))
    assert "UTF-16" in locked.lock("--check")
    assert "Wrote" in locked.lock()
    assert locked.bytes == before


def test_a_lock_with_crlf_and_a_byte_order_mark_is_left_alone(locked):
    locked.path.write_bytes(saved := locked.bytes.decode().replace("\n", "\r\n").encode("utf-8-sig"))
    locked.lock("--check")
    assert "unchanged" in locked.lock() and locked.bytes == saved
