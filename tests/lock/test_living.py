"""Locking, and locking again."""

import json
import shutil
import subprocess

import pytest

from support.debs import AptRepository, sha256
from support.libs import library


@pytest.fixture
def locked(project, repo):
    """`app` -> `lib` -> `base`, and `tool`, all locked at 1.0."""
    repo.add("app", depends="lib").add("lib", depends="base").add("base").add("tool").add("spare").publish()
    project.write(["app", "tool"], repo.source()).lock()
    return project


def publish_2(repo, app_depends="lib"):
    repo.add("app", "2.0", depends=app_depends).add("lib", "2.0", depends="base")
    repo.add("base", "2.0").add("tool", "2.0").publish()


def test_the_lock_holds_the_closure_and_its_libraries(project, repo):
    files = {"opt/x/lib/liba.so.1": library("liba.so.1", needed=("libb.so.2",))}
    repo.add("a", files=files, depends="b").add("b", "1:2~rc1").add("unused").publish()
    said = project.write(["a"], repo.source() + 'strip_prefix = "./opt/x/"').lock()

    a, deb = project.packages["a"], repo.root / "pool/a_1.0_amd64.deb"
    assert project.versions == {"a": "1.0", "b": "1:2~rc1"}
    assert (a["urls"], a["sha256"], a["size"]) == ([deb.as_uri()], sha256(deb.read_bytes()), deb.stat().st_size)
    assert (a["arch"], a["depends"], a["strip_prefix"], project.roots) == ("amd64", ["b"], "opt/x", {"a"})
    [found] = a["contents"]["libraries"]
    assert found["soname"] == "liba.so.1"
    assert "libb.so.2" in found["needed"]
    assert "2 added; download size" in said
    assert json.dumps(project.json) == json.dumps(project.json, sort_keys=True)


def test_the_same_manifest_gives_the_same_bytes(locked, repo):
    before = locked.bytes
    locked.path.unlink()
    shutil.rmtree(locked.tool.cache)
    locked.write(["tool", "app", "tool"], repo.source(repo.root.as_uri() + "/") + "priority = 500").lock()
    assert locked.bytes == before


def test_pins_stay_when_a_root_is_added_or_removed(locked, repo):
    publish_2(repo)
    assert "unchanged" in locked.lock()
    said = locked.write(["app", "spare"], repo.source()).lock()
    assert locked.versions == {"app": "1.0", "lib": "1.0", "base": "1.0", "spare": "1.0"}
    assert "1 added, 1 removed" in said


def test_a_pin_that_no_longer_fits_moves_alone(locked, repo):
    publish_2(repo)
    locked.write(["app", "tool", "lib (>= 2)"], repo.source()).lock()
    assert locked.versions == {"app": "1.0", "lib": "2.0", "base": "1.0", "tool": "1.0"}


@pytest.mark.parametrize(
    ("names", "depends", "moved"),
    [
        ([], "lib", {"app", "lib", "base", "tool"}),
        (["app"], "lib", {"app"}),
        (["app"], "lib (>= 2)", {"app", "lib"}),
        (["base", "t*"], "lib", {"base", "tool"}),
    ],
)
def test_update_moves_what_is_named_and_what_that_forces(locked, repo, names, depends, moved):
    publish_2(repo, depends)
    said = locked.lock("--update", *names)
    assert {name for name, version in locked.versions.items() if version == "2.0"} == moved
    assert f"{len(moved)} upgraded" in said
    assert locked.roots == {"app", "tool"}


def test_update_does_not_keep_a_package_that_nothing_needs(project, repo):
    repo.add("app", depends="old").add("old").publish()
    project.write(["app"], repo.source()).lock()
    repo.add("app", "2.0").add("old", "2.0").publish()
    project.lock("--update", "app", "old")
    assert project.versions == {"app": "2.0"}


def test_update_moves_a_dependency_that_only_the_pinned_version_needs(project, repo):
    repo.add("app", depends="old").add("old").publish()
    project.write(["app"], repo.source()).lock()
    repo.add("app", "2.0", depends="new").add("old", "2.0").add("new").publish()
    project.lock("--update", "old")
    assert project.versions == {"app": "1.0", "old": "2.0"}


def test_update_refuses_a_name_that_is_not_locked(locked):
    assert "did you mean `tool`" in locked.fails("--update", "tol")


def test_a_republished_package_changes_only_with_update(project, repo):
    repo.add("a", files={"f": "first"}).add("b").publish()
    project.write(["a"], repo.source()).lock()
    before, old = project.bytes, project.packages["a"]
    repo.stanzas.clear()
    repo.add("a", files={"f": "second"}).add("b").publish()
    new = sha256((repo.root / "pool/a_1.0_amd64.deb").read_bytes())

    said = project.lock()
    assert all(word in said for word in ("republished", old["sha256"], new, "--update a"))
    assert project.bytes == before
    assert "republished" in project.write(["a", "b"], repo.source()).lock()
    assert project.packages["a"] == old
    assert "1 republished" in project.lock("--update", "a")
    assert project.packages["a"]["sha256"] == new


def test_a_pin_outlives_its_place_in_the_index(locked, repo):
    repo.stanzas.clear()
    publish_2(repo.add("spare"))
    said = locked.write(["app", "tool", "spare"], repo.source()).lock()
    assert set(locked.versions.values()) == {"1.0"}
    assert "`app` 1.0 is no longer in its index" in said


def test_a_pin_does_not_outlive_its_suite(locked, repo):
    other = AptRepository(repo.root, "next")
    publish_2(other)
    locked.write(["app", "tool"], other.source()).lock()
    assert set(locked.versions.values()) == {"2.0"}


def test_a_new_mirror_changes_urls_and_no_version(locked, repo, serve):
    publish_2(repo)
    server = serve(repo.root)
    assert "4 moved" in locked.write(["app", "tool"], repo.source(server.url)).lock()
    assert locked.packages["app"]["urls"] == [f"{server.url}/pool/app_1.0_amd64.deb"]
    assert not [path for path in server.paths if path.endswith(".deb")]


def test_changing_only_targets_needs_no_network(project, repo, serve):
    server = serve(repo.add("a").publish().root)
    source = repo.source(server.url) + 'strip_prefix = "usr"\n'
    project.write(["a"], source).lock()
    before = project.bytes
    server.requests.clear()
    shutil.rmtree(project.tool.cache)

    project.write(["a"], source + '[package.a]\nstrip_prefix = "usr/share"\n[rocm]\ngfx = ["gfx942"]').lock()
    assert project.packages["a"]["strip_prefix"] == "usr/share"
    project.lock("--check")
    project.write(["a"], source).lock()
    assert project.bytes == before
    assert server.requests == []


def test_a_fresh_lock_is_not_an_error_when_the_server_is_down(project, repo, serve):
    server = serve(repo.add("a").publish().root)
    project.write(["a"], repo.source(server.url)).lock()
    server.routes["/dists/stable/InRelease"] = (503, {}, b"")
    once = {"ACCEL_REPO_RETRIES": "0"}
    assert "could not look for republished" in project.lock(env=once)
    assert "503" in project.fails("--update", env=once)


def test_check_is_offline_and_names_the_change(locked, repo):
    shutil.rmtree(repo.root)
    locked.lock("--check")
    said = locked.write(["app", "spare"], repo.source()).fails("--check")
    assert "`packages` gained `spare`; `packages` lost `tool`" in said
    locked.path.unlink()
    assert "missing" in locked.fails("--check")


def test_a_lock_with_a_hole_is_stale_and_is_mended(locked):
    before, lock = locked.bytes, locked.json
    lock["packages"] = [package for package in lock["packages"] if package["name"] != "base"]
    locked.path.write_text(json.dumps(lock))
    assert "lacks `base`" in locked.fails("--check")
    locked.lock()
    assert locked.bytes == before


def test_locking_after_no_scan_completes_the_scan(project, repo, serve):
    server = serve(repo.add("a").publish().root)
    project.write(["a"], repo.source(server.url)).lock("--no-scan")
    assert "contents" not in project.packages["a"]
    assert not [path for path in server.paths if path.endswith(".deb")]
    assert "no library lists" in project.lock("--check")
    project.lock()
    assert "contents" in project.packages["a"]
    assert "unchanged" in project.lock("--no-scan")


def test_roots_may_differ_by_arch(project, tmp_path, serve):
    repo = AptRepository(tmp_path / "repo", arches=("amd64", "arm64")).add("x").add("data", arch="all").publish()
    server = serve(repo.root)
    tables = 'arches = ["aarch64", "x86_64"]\n' + repo.source(server.url)
    assert "arm64" in project.write(["x", "data"], tables).fails()
    project.write(["x [amd64]", "data"], tables).lock()
    found = [(package["name"], package["arch"]) for package in project.json["packages"]]
    assert found == [("data", "amd64"), ("data", "arm64"), ("x", "amd64")]
    assert server.paths.count("/pool/data_1.0_all.deb") == 1


def test_a_manifest_may_have_only_wheels(project, internet):
    def publish(*versions):
        names = [f"my_tool-{version}-py3-none-any.whl" for version in versions]
        links = "".join(f'<a href="{name}#sha256={sha256(name.encode())}">{name}</a>' for name in names)
        internet.put("https://example.com/simple/my-tool/index.html", links.encode())

    publish("1.0")
    project.write([], '[[wheel]]\nname = "my_tool"\nindex = "https://example.com/simple"').lock()
    publish("1.0", "2.0")
    assert "unchanged" in project.lock()
    assert "1.0 -> 2.0" in project.lock("--update", "My_Tool")
    assert project.json["packages"] == []


def test_exclude_cuts_the_closure(locked, repo):
    locked.write(["app"], 'exclude = ["li*"]\n' + repo.source()).lock()
    assert locked.versions == {"app": "1.0"}
    locked.lock("--check")


def test_a_table_for_a_package_that_is_not_locked_is_an_error(locked, repo):
    said = locked.write(["app", "tool"], repo.source() + '[package.tol]\nstrip_prefix = "usr"').fails()
    assert "[package.tol]" in said
    assert "`tool`" in said


def test_paths_start_at_the_manifest(tool, tmp_path, keys):
    folder = tmp_path / "third party é"
    repo = AptRepository(folder / "mirror").add("a").publish()
    keys[0].sign(repo)
    (folder / "key.asc").write_bytes(keys[0].public)
    text = 'packages = ["a"]\n[[source]]\nurls = ["./mirror"]\nsuite = "stable"\nkeyring = "key.asc"\n'
    (folder / "deps.toml").write_text(text)
    tool("lock", "--manifest", folder / "deps.toml")
    lock = json.loads((folder / "deps.lock.json").read_text())
    assert lock["packages"][0]["urls"] == [(repo.root / "pool/a_1.0_amd64.deb").as_uri()]


@pytest.mark.parametrize("text", ["", "\n", "{}\n"])
def test_an_empty_lock_is_filled(locked, text):
    before = locked.bytes
    locked.path.write_text(text)
    locked.lock()
    assert locked.bytes == before


def test_a_version_1_lock_gives_its_pins(locked, repo):
    before = locked.bytes
    fields = ("name", "arch", "version", "sha256")
    packages = [{key: it[key] for key in fields} | {"url": it["urls"][0]} for it in locked.json["packages"]]
    locked.path.write_text(json.dumps({"version": 1, "packages": packages}))
    publish_2(repo)
    locked.lock()
    assert locked.bytes == before


@pytest.mark.parametrize("style", [[], ["--diff3"]])
def test_a_merge_conflict_is_named_and_repaired(locked, repo, tmp_path, style):
    base = tmp_path / "base"
    base.write_bytes(locked.bytes)
    publish_2(repo)
    locked.lock("--update", "lib", "tool")
    theirs = tmp_path / "theirs"
    theirs.write_bytes(locked.bytes)
    locked.path.write_bytes(base.read_bytes())
    repo.add("lib", "1.5", depends="base").add("spare", "2.0").publish()
    locked.write(["app", "tool", "spare (<< 2)", "lib (= 1.5)"], repo.source()).lock()
    assert subprocess.run(["git", "merge-file", *style, locked.path, base, theirs], check=False).returncode > 0
    repo.add("lib", "3.0").add("tool", "3.0").publish()

    locked.write(["app", "tool", "spare"], repo.source())
    assert "merge-conflict markers" in locked.fails("--check")
    locked.lock()
    assert locked.versions == {"app": "1.0", "base": "1.0", "lib": "2.0", "tool": "2.0", "spare": "1.0"}
    locked.lock("--check")


def test_saving_keeps_a_symlink_and_the_mode(locked, repo, tmp_path):
    real = locked.path.rename(tmp_path / "real.json")
    real.chmod(0o640)
    locked.path.symlink_to(real)
    locked.write(["spare"], repo.source()).lock()
    assert locked.path.is_symlink()
    assert (list(locked.versions), real.stat().st_mode & 0o777) == (["spare"], 0o640)


def test_why_gives_the_shortest_chain_from_each_root(project, repo, tool):
    repo.add("a", depends="b").add("b", depends="a, z").add("c", depends="b, z").add("z").publish()
    project.write(["a", "c"], repo.source()).lock()
    assert tool("why", "z").stdout == "z 1.0 (amd64)\n  c -> z\n  a -> b -> z\n"
    assert "is a root" in tool("why", "c").stdout
    assert "`zz` is not in the lock" in tool.fails("why", "zz")


def test_diff_names_each_kind_of_change(tool, tmp_path):
    def lock(name, *rows):
        packages = [
            {"name": name, "arch": "amd64", "version": version, "sha256": digit * 64, "urls": [url], "size": 1024}
            for name, version, digit, url in rows
        ]
        (tmp_path / name).write_text(json.dumps({"format": 1, "packages": packages}))

    u = "file:///u"
    lock("old", ("up", "9", "1", u), ("down", "1", "2", u), ("gone", "1", "3", u), ("re", "1", "4", u))
    rows = [("up", "10", "5", u), ("down", "1~rc", "6", u), ("re", "1", "7", u), ("a", "1", "8", u), ("b", "1", "9", u)]
    lock("new", *rows)
    assert tool("diff", "old", "new").stdout.splitlines() == [
        "added        a     amd64  1",
        "added        b     amd64  1",
        "removed      gone  amd64  1",
        "upgraded     up    amd64  9 -> 10",
        "downgraded   down  amd64  1 -> 1~rc",
        "republished  re    amd64  1 sha256:444444444444 -> 1 sha256:777777777777",
        "2 added, 1 removed, 1 upgraded, 1 downgraded, 1 republished; download size 4.0 KiB -> 5.0 KiB (+1.0 KiB)",
    ]
    markdown = tool("diff", "--markdown", "old", "new").stdout
    assert "\n\n| Change | Package | For | Old | New |\n|---|---|---|---|---|\n" in markdown
    assert "| downgraded | `down` | `amd64` | `1` | `1~rc` |" in markdown
    assert tool("diff", "old", "old").stdout == "No package changed\n"
    assert "absent" in tool.fails("diff", "absent", "new")
