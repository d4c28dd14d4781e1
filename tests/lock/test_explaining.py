"""A change explains itself, and no value of the manifest is ignored in silence."""

import itertools

import pytest

from lock.wheel_index import WheelIndex
from support.libs import library


def causes(said):
    """By package, the reason that the summary gives under its line."""
    lines = said.splitlines()
    pairs = itertools.pairwise(lines)
    return {above.split()[1]: line.split("because ")[1] for above, line in pairs if line.startswith("  because ")}


def test_an_update_names_the_relation_behind_each_move(project, repo):
    for version in ("1", "2"):
        newer = version == "2"
        repo.add("app", version, depends="lib (>= 2), extra" if newer else "lib", breaks="plugin (<< 2)" * newer)
        repo.add("lib", version).add("plugin", version).add("still", version)
        repo.add("dev", version, depends=f"lib (= {version}), doc (= {version})")
        repo.add("doc", version, depends=f"dev (= {version})").add("extra", version).publish()
        project.write(["app", "dev", "plugin", "still"], repo.source()).lock()
    assert causes(project.lock("--update", "app")) == {
        "extra": "`app` 2 needs `extra`",
        "lib": "`app` 2 needs `lib (>= 2)`",
        "dev": "`dev` 1 needs `lib (= 1)`",
        "doc": "`dev` 2 needs `doc (= 2)`",
        "plugin": "`app` 2 conflicts with `plugin` 1, through `plugin (<< 2)`",
    }
    assert project.versions["still"] == "1"


def test_a_pin_that_has_left_its_index_says_so(project, repo):
    project.write(["app"], repo.add("app", depends="lib").add("lib").publish().source()).lock()
    repo.stanzas.clear()
    repo.add("app", "2", depends="lib").add("lib", "2").publish()
    assert "no longer in its index" in causes(project.lock("--update", "lib"))["app"]


def test_a_dry_run_says_the_same_and_changes_nothing(project, repo, serve):
    server = serve(repo.add("app", depends="lib").add("lib").publish().root)
    said = project.write(["app"], repo.source(server.url)).lock("--dry-run")
    assert "2 added" in said and project.bytes is None
    project.lock()
    assert "unchanged" in project.lock("--dry-run")
    before = project.bytes
    repo.add("app", "2", depends="lib (>= 2)").add("lib", "2").publish()
    server.requests.clear()

    said = project.lock("--dry-run", "--update", "app")
    assert project.bytes == before and not [path for path in server.paths if path.endswith(".deb")]
    assert said.splitlines()[-1].startswith("Would write")
    assert "\n".join(said.splitlines()[:-1]) in project.lock("--update", "app")


@pytest.fixture
def offered(repo):
    files = {"opt/acme/lib/liba.so.1": library("liba.so.1")}
    return repo.add("app", files=files, depends="libfoo1, driver, mta").add("libfoo1").add("exim", provides="mta")


@pytest.mark.parametrize(
    ("roots", "top", "keys", "words"),
    [
        (["libfoo1 [arm64]"], "", "", ["`libfoo1 [arm64]`", "`amd64`"]),
        (["libfoo1 [!amd64]"], "", "", ["`libfoo1 [!amd64]`"]),
        (["libfo1 | exim"], "", "", ["`libfo1`", "`libfoo1`"]),
        ([], ', "libfoo"', "", ["`libfoo`", "`exclude`", "`libfoo1`"]),
        ([], ', "lbifoo*"', "", ["`lbifoo*`", "`libfoo1`"]),
        ([], "", 'strip_prefix = "opt/acne"', ["`opt/acne`", "`opt/acme`"]),
        ([], "", '[edits.spare]\nadd_needed = ["libm.so.6"]', ["[edits.spare]"]),
    ],
)
def test_a_value_that_matches_nothing_gets_a_warning(project, offered, roots, top, keys, words):
    said = project.write(["app", *roots], f'exclude = ["driver"{top}]\n{offered.publish().source()}{keys}').lock()
    [warning] = [line for line in said.splitlines() if line.startswith("warning: ")]
    assert all(word in warning for word in words), warning


def test_values_that_match_get_none(project, offered):
    tables = f'exclude = ["driver", "mta", "libf*"]\n{offered.publish().source()}strip_prefix = "opt/acme"'
    assert "warning" not in project.write(["app [amd64 arm64]", "exim | app"], tables).lock()


def test_a_fingerprint_that_the_keyring_lacks(project, repo, keys):
    keys[0].sign(repo.add("a").publish())
    (project.tool.folder / "key.asc").write_bytes(keys[0].public)
    pins = f'keyring = "key.asc"\nfingerprints = ["{keys[0].fingerprint}", "{keys[1].fingerprint}"]'
    said = project.write(["a"], repo.source().replace("trusted = true", pins)).lock()
    assert f"warning: the keyring key.asc has no key {keys[1].fingerprint}" in said


def test_a_source_with_no_index_for_any_arch(project, repo, tmp_path):
    other = type(repo)(tmp_path / "other", arches=("arm64",)).publish()
    said = project.write(["a"], repo.add("a").publish().source() + other.source()).lock()
    assert "has no index for `amd64`; it has `arm64`" in said


def test_a_wheel_table_takes_other_spellings_and_empty_values(project, tmp_path):
    table = WheelIndex(tmp_path / "simple").add("w", "1.0").table("w")
    project.write([], table + 'arches = ["amd64"]').lock()
    project.write([], table + 'arches = ["x86_64", "AMD64"]\nversion = ""\ngithub = ""\ntag = ""').lock("--check")
