"""The extensions and the hub: the states of a lock, declared targets, exposure, and what a change redoes."""

import json
import re
import subprocess

import pytest

from support.debs import Symlink
from support.project import USR_LIB, installed

COMMAND = "bazel run @hub//:lock"


def two_packages(project):
    project.apt.add("a", files=installed(USR_LIB, "liba.so.1") | {"usr/include/a.h": "", "usr/share/a/data": "a"})
    return project.apt.add("libb++", files=installed(USR_LIB, "libb.so.1"))


@pytest.mark.bazel(7)
def test_lock_repairs_every_state_of_the_lock(project):
    bazel, lock = project.bazel, project.bazel.workspace / "accel.lock.json"
    two_packages(project)
    project.install('expose = ["a"]', ["a"])
    project.manifest('packages = ["a"]')
    targets = ["@hub//:runtime", "@hub//:a", "@hub//a:files", "@a"]

    def fails_until_locked(reason):
        error = bazel.fails("build", "--keep_going", *targets)
        assert reason in error and error.count(COMMAND) >= len(targets) - 1 and "no such" not in error
        bazel("run", "@hub//:lock")
        bazel("build", *targets)

    fails_until_locked("accel.lock.json is missing or empty")
    good = lock.read_text()
    lock.write_text("")
    fails_until_locked("accel.lock.json is missing or empty")
    lock.write_text(f"<<<<<<< ours\n{good}=======\n{good}>>>>>>> theirs\n")
    fails_until_locked("merge")
    assert lock.read_text() == good
    project.manifest('packages = ["a", "libb++"]')
    assert "stale" in bazel.fails("run", "@hub//:lock", "--", "--check")
    fails_until_locked("accel.lock.json is stale")

    lock.write_bytes(b"\xef\xbb\xbf" + lock.read_bytes().replace(b"\n", b"\r\n"))
    bazel("build", *targets, "--lockfile_mode=error")
    assert "rocm_packages" not in (bazel.workspace / "MODULE.bazel.lock").read_text()
    lock.write_text('{"format": 2}')
    assert "upgrade" in bazel.fails("build", "@hub//:runtime")
    project.manifest('pakages = ["a"]')
    assert "pakages" in bazel.fails("build", "@hub//:runtime")


@pytest.mark.bazel(7)
def test_default_targets_fetch_only_their_package(project):
    two_packages(project)
    project.install('expose = ["libb++", "absent"]', ["libb-p--p-", "absent"])
    project.lock('packages = ["a", "libb++"]')
    project.bazel("query", "@hub//... + @libb-p--p-//...")
    assert project.fetched == []

    def files(target):
        return sorted(re.sub(r".*_amd64/", "", str(path)) for path in project.bazel.files(target))

    libraries = [f"{USR_LIB}/liba.so.1", f"{USR_LIB}/liba.so.1.0.1"]
    assert files("@hub//a:libs") == libraries
    assert files("@hub//a") == ["usr/include/a.h", *libraries, "usr/share/a/data"]
    assert project.fetched == ["a"]
    assert files("@libb-p--p-") == [f"{USR_LIB}/libb.so.1", f"{USR_LIB}/libb.so.1.0.1"]
    assert "`absent` is exposed or has targets, but is not in" in project.bazel.fails("build", "@absent")


def test_the_runtime_asks_first_for_the_large_packages_that_it_uses(project9):
    apt, bazel = project9.apt, project9.bazel
    apt.add("root", files=installed(USR_LIB, "libroot.so.1", needed=["libused.so.1"]), depends="used, unused")
    for name in ["used", "unused"]:
        apt.add(name, files=installed(USR_LIB, f"lib{name}.so.1"))
    project9.lock('packages = ["root"]')
    lock = json.loads((bazel.workspace / "accel.lock.json").read_text())
    for package in lock["packages"]:
        package["size"] = 1 << (10 if package["name"] == "root" else 30)
    bazel.write("accel.lock.json", json.dumps(lock))
    (first,) = bazel("query", "labels(also_fetch, @hub//:runtime)").stdout.split()
    assert "hub_used_amd64" in first
    project9.bundle()
    assert sorted(project9.fetched) == ["root", "used"]


def test_a_lock_without_sonames_gives_packages_but_no_runtime(project9):
    two_packages(project9)
    project9.lock('packages = ["a"]', "--no-scan")
    project9.bazel("build", "@hub//a:libs")
    for target in ["@hub//:runtime", "@hub//:a"]:
        assert COMMAND in project9.bazel.fails("build", target)

    entry = json.loads((project9.bazel.workspace / "accel.lock.json").read_text())["packages"][0]
    entry = {key: entry[key] for key in ["name", "arch", "version", "sha256"]} | {"url": entry["urls"][0]}
    project9.bazel.write("v1.json", json.dumps({"version": 1, "packages": [entry | {"key": "a", "dependencies": []}]}))
    project9.bazel.module("""
        neuron = use_extension("@rules_accel//bazel:extensions.bzl", "neuron_packages")
        neuron.install(name = "old", lock = "//:v1.json")
        use_repo(neuron, "old")
    """)
    assert len(project9.bazel.files("@old//a:libs")) == 2
    assert "accel-repo import" in project9.bazel.fails("build", "@old//:runtime")


def test_two_installs_cannot_claim_one_name(bazel9):
    bazel9.module("""
        rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
        rocm.install(name = "one", lock = "//:one.json", expose = ["zlib1g"])
        rocm.install(name = "two", lock = "//:two.json", expose = ["zlib1g"])
        use_repo(rocm, "one", "two", "zlib1g")
    """)
    error = bazel9.fails("query", "@one//...")
    assert '"zlib1g" is claimed twice' in error and 'name = "one"' in error and 'name = "two"' in error


@pytest.mark.bazel(9)
def test_bazel_knows_the_direct_dependencies(project):
    project.install('expose = ["libb++"]')
    warning = project.bazel("query", "@hub//:lock").stderr
    assert re.search(r"Not imported, but reported as direct dependencies.*\n\s*libb-p--p-", warning)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ('filegroup.x = { srcs = ["lib/liba.so.2"] }', f"nearest paths are\n  {USR_LIB}/liba.so.1"),
        ('filegroup.x = { srcs = ["usr/share"] }', "write `usr/share/**`"),
        ('filegroup.x = { srcs = ["usr/lib/libb.so"] }', "is a link to `libb.so.1`"),
        ('patchelf.x = { src = "usr/lib/*/liba.so*" }', "must name one file"),
        ('patchelf.x = { src = "usr/share/a/data" }', "not an ELF"),
        ('strip_prefix = "opt"\nfilegroup.x = { srcs = ["a"] }', "usr"),
    ],
)
def test_a_declared_path_must_exist(project9, target, expected):
    files = installed(USR_LIB, "liba.so.1") | {"usr/share/a/data": "a" * 99, "usr/lib/libb.so": Symlink("libb.so.1")}
    project9.apt.add("a", files=files)
    project9.lock(f'packages = ["a"]\n[package.a]\n{target}')
    assert expected in project9.bazel.fails("build", "@hub//a:x")


@pytest.mark.bazel(9)
def test_a_change_redoes_only_its_own_work(project):
    bazel, manifest = (
        project.bazel,
        """
        packages = ["a", "libb++"]
        [edits.shared]
        add_needed = ["libm.so.6"]
        [package.a]
        patchelf.one = { src = "lib/x86_64-linux-gnu/liba.so.1", edits = ["shared"], set_rpath = "%s" }
        patchelf.two = { src = ":one", soname = "libtwo.so" }
        patchelf.other = { src = "usr/lib/*/liba.so.1", edits = ["shared"] }
        filegroup.rest = { srcs = ["usr/**", ":other"], exclude = ["usr/lib/**", "**/*.h"] }
    """,
    )
    targets = ["@hub//:runtime", "@hub//a:one", "@hub//a:rest"]

    def build():
        """The actions that ran, and when each package was unpacked."""
        actions = re.findall(r"SUBCOMMAND: .*\[action '(.+?)'", bazel("build", "-s", *targets).stderr)
        unpacked = bazel.output_base.glob("external/*hub_*_amd64/BUILD.bazel")
        return actions, {path.parent.name.split("_")[-2]: path.stat().st_mtime_ns for path in unpacked}

    apt = two_packages(project)
    project.lock(manifest % "/first")
    _, first = build()
    assert sorted(path.name for path in bazel.files("@hub//a:rest")) == ["data", "liba.so.1"]
    assert build() == ([], first)

    project.lock(manifest % "/second")
    actions, unpacked = build()
    assert len(actions) == 1 and actions[0].endswith("a/one/liba.so.1") and unpacked == first
    (two,) = bazel.files("@hub//a:two")
    dynamic = subprocess.check_output(["readelf", "-d", two], text=True)
    assert two.parts[-2:] == ("two", "libtwo.so") and "rpath: [/second]" in dynamic and "libm.so.6" in dynamic

    apt.add("libb++", "2.0", installed(USR_LIB, "libb.so.1", "int b;"))
    project.lock(manifest % "/second", "--update")
    _, unpacked = build()
    assert project.fetched == ["libb++"] and [name for name in first if first[name] != unpacked[name]] == ["libb-p--p-"]


def test_a_wrong_hash_stops_the_fetch(project9):
    apt = two_packages(project9)
    project9.lock('packages = ["a"]')
    apt.write("pool/a_1.0_amd64.deb", b"republished")
    assert "Checksum was" in project9.bazel.fails("build", "@hub//a")
