"""ROCm releases, with AMD's and Ubuntu's servers stood in."""

import json
import re

import pytest

from support import vendors
from support.inputs import shared
from support.vendors import CLASSIC, GRAPHICS, TARGETS, THEROCK

THEROCK_KEY = "D0F004A0025A1145C7807FCD0701EAC4D5E02107"


def table(release, **keys):
    return f'[rocm]\nrelease = "{release}"\n' + "".join(f"{key} = {value!r}\n" for key, value in keys.items())


def classic(internet, release, graphics=None, version="1.0"):
    """Returns the tables that let the stand-ins pass."""
    main = internet.repository(CLASSIC + release, "jammy")
    main.add("rocblas", version, depends="rocminfo, libdrm-amdgpu-common, libc6").add("rocminfo", version).publish()
    internet.repository(GRAPHICS.format(graphics or release), "jammy").add("libdrm-amdgpu-common").publish()
    return internet.trusted("rocm", "graphics") + internet.ubuntu(["libc6", "rocminfo"])


@pytest.mark.parametrize("spelling", ["7.2", "7.2.0", "rocm-7.2"])
def test_a_release_gives_sources_priorities_and_prefixes(project, internet, spelling):
    project.write(["rocblas"], table(spelling) + classic(internet, "7.2")).lock()
    found = {name: (it["urls"][0].split("/pool/")[0], it.get("strip_prefix")) for name, it in project.packages.items()}
    assert found == {
        "rocblas": (CLASSIC + "7.2", "opt/rocm-7.2.0"),
        "rocminfo": (CLASSIC + "7.2", "opt/rocm-7.2.0"),
        "libdrm-amdgpu-common": (GRAPHICS.format("7.2"), None),
        "libc6": ("https://snapshot.ubuntu.com/ubuntu/20261001T000000Z", None),
    }
    assert project.json["manifest"]["rocm"] == {"release": "7.2.0", "distro": "jammy"}


def test_a_bump_is_one_line_even_to_an_older_release(project, internet):
    classic(internet, "7.1.1")
    trust = classic(internet, "7.2.1", version="2.0")
    project.write(["rocblas"], table("7.2.1") + trust).lock()
    project.write(["rocblas"], table("7.1.1") + trust)
    assert "`rocm.release` went from 7.2.1 to 7.1.1" in project.fails("--check")
    assert "release: 7.2.1 -> 7.1.1" in project.lock()
    assert (project.versions["rocblas"], project.packages["rocblas"]["strip_prefix"]) == ("1.0", "opt/rocm-7.1.1")


def test_a_lagging_graphics_repository_is_found_and_then_kept(project, internet):
    project.write(["rocblas"], table("7.2.2") + classic(internet, "7.2.2", graphics="7.2.1")).lock()
    assert project.json["release"]["graphics"] == "7.2.1"
    classic(internet, "7.2.2")
    assert "unchanged" in project.lock()
    assert "graphics: 7.2.1 -> 7.2.2" in project.lock("--update")


def test_graphics_and_snapshot_can_be_chosen(project, internet):
    trust = classic(internet, "7.2.2", graphics="7.1")
    assert "tried 7.2.2, 7.2.1, 7.2" in project.write(["rocblas"], table("7.2.2") + trust).fails()
    internet.ubuntu(["libc6"], snapshot="20250711T000000Z")
    project.write(["rocblas"], table("7.2.2", graphics="7.1.0", snapshot="2025-07-11") + trust).lock()
    assert "/20250711T000000Z/" in project.packages["libc6"]["urls"][0]
    assert "/graphics/7.1/" in project.packages["libdrm-amdgpu-common"]["urls"][0]


def test_any_derived_value_can_be_overridden(project, internet):
    internet.repository("https://example.com/rocm", "mine").add("rocblas", depends="libc6").publish()
    internet.repository("https://example.com/debian", "bookworm").add("libc6").publish()
    overrides = internet.trusted("rocm") + 'urls = ["https://example.com/rocm"]\nsuite = "mine"\nstrip_prefix = "usr"\n'
    overrides += internet.trusted("ubuntu") + 'urls = ["https://example.com/debian"]\nsuite = "bookworm"\n'
    overrides += 'components = ["main"]\n'
    project.write(["rocblas"], table("7.2.2", graphics="none") + overrides).lock()
    assert project.packages["rocblas"]["strip_prefix"] == "usr"
    assert all(path.startswith("/example.com/") for path in internet.server.paths)
    project.write(["rocblas"], table("7.2.2", graphics="none") + overrides + internet.trusted("amd"))
    assert "its sources are `rocm`, `ubuntu`" in project.fails()


def test_an_unknown_release_is_named(project, internet):
    project.write(["rocblas"], table("7.2.9") + classic(internet, "7.2.2"))
    assert "cannot find ROCm 7.2.9 for jammy" in project.fails()


def test_amds_key_is_pinned(project, internet, keys):
    classic(internet, "7.2.2")
    internet.put("https://repo.radeon.com/rocm/rocm.gpg.key", keys[0].public)
    said = project.write(["rocblas"], table("7.2.2")).fails()
    assert "CA8BB4727A47B4D09B4EE8969386B48A1A693C5C" in said
    assert keys[0].fingerprint in said


def test_ubuntus_key_is_built_in(project, internet, keys):
    classic(internet, "7.2.2")
    for suite in ("jammy", "jammy-updates", "jammy-security"):
        keys[0].sign(internet.repository("https://snapshot.ubuntu.com/ubuntu/20261001T000000Z", suite))
    said = project.write(["rocblas"], table("7.2.2") + internet.trusted("rocm", "graphics")).fails()
    assert "snapshot.ubuntu.com" in said
    assert keys[0].fingerprint[-16:] in said


@pytest.mark.parametrize(("release", "code"), [("6.2.2", "60202"), ("6.3.1", "60301")])
def test_amds_real_indexes_resolve_from_the_release_number(project, internet, release, code):
    index = shared(f"data/apt-indexes/rocm-{release}-focal-amd64.Packages").read_text()
    internet.index(CLASSIC + release, "focal", index)
    own = set(re.findall(r"^Package: (\S+)", index, re.MULTILINE))
    relations = ",".join(re.findall(r"^(?:Pre-)?Depends: (.*)", index, re.MULTILINE))
    others = set(re.findall(r"(?:^|[,|])\s*([\w.+-]+)", relations)) - own
    graphics = internet.repository(f"https://repo.radeon.com/amdgpu/{release}/ubuntu", "focal")
    graphics.add("libdrm-amdgpu-amdgpu1", "1:2.4").publish()
    ubuntu = internet.ubuntu({name for name in others if "-amdgpu-" not in name} | {"rocminfo"}, "focal")

    roots = ["hip-runtime-amd", "rocblas", "miopen-hip", "rccl", "hipblaslt", "hipfft", "hipsolver", "hip-dev"]
    project.write(roots, table(release, distro="20.04") + internet.trusted("rocm", "graphics") + ubuntu)
    project.lock("--no-scan")
    amds = {name: it for name, it in project.packages.items() if name in own}
    assert {*roots, "hsa-rocr", "comgr", "rocm-core", "rocminfo"} <= set(amds)
    assert all(code in it["version"] and it["sha256"] in index for it in amds.values())
    assert {it["strip_prefix"] for it in amds.values()} == {f"opt/rocm-{release}"}
    assert not [name for name in amds if release in name or "asan" in name]


def therock(internet, url=THEROCK + "ubuntu2204", versions=("7.14.0-3",)):
    repository = internet.repository(url, "stable")
    for version in versions:
        s = version.rsplit(".", 1)[0]

        def add(name, *depends, version=version):
            fields = {"depends": ", ".join(depends)} if depends else {}
            repository.add(name, version, **fields)

        add(f"amdrocm-runtime{s}", "libc6")
        for family, targets in {"blas": TARGETS, "solver": TARGETS, "rccl": TARGETS[:2]}.items():
            host = f"amdrocm-{family}-host{s} (= {version})"
            add(f"amdrocm-{family}", f"amdrocm-{family}{s}")
            add(f"amdrocm-{family}{s}", host, *(f"amdrocm-{family}{s}-{it} (= {version})" for it in targets))
            add(f"amdrocm-{family}-host{s}", f"amdrocm-runtime{s} (= {version})")
            for it in targets:
                add(f"amdrocm-{family}{s}-{it}", host, *([f"amdrocm-solver{s}-{it}"] if family == "blas" else []))
        add(f"amdrocm-rccl-dev{s}", f"amdrocm-rccl{s}")
        add(f"amdrocm-rccl-test{s}", " | ".join(f"amdrocm-rccl{s}{it}" for it in ("", "-gfx90a", "-gfx942")))
        add(f"amdrocm{s}", f"amdrocm-solver{s}", f"amdrocm-rccl{s}")
        for it in TARGETS:
            add(f"amdrocm{s}-{it}", f"amdrocm-solver{s}-{it}")
    return repository.publish()


@pytest.fixture
def rock(project, internet):
    """Locks roots of TheRock, and returns what was said."""

    def lock(roots, release="7.14", status=0, **keys):
        tables = table(release, **keys) + internet.trusted("rocm") + internet.ubuntu(["libc6"])
        return project.write(roots, tables).lock("--no-scan", status=status)

    therock(internet)
    return lock


@pytest.mark.parametrize("name", ["amdrocm-blas", "amdrocm-blas7.14"])
def test_gfx_selects_the_host_and_its_device_packages(project, rock, name):
    rock([name], gfx=["gfx942"])
    assert project.roots == {"amdrocm-blas-host7.14", "amdrocm-blas7.14-gfx942"}
    needed = {"amdrocm-solver-host7.14", "amdrocm-solver7.14-gfx942", "amdrocm-runtime7.14", "libc6"}
    assert set(project.packages) == project.roots | needed
    assert project.packages["amdrocm-blas-host7.14"]["strip_prefix"] == "opt/rocm/core-7.14"
    assert "amdrocm-blas7.14-gfx942 7.14.0-3" in project.tool("why", "amdrocm-blas").stdout


def test_changing_gfx_changes_the_device_packages(project, rock):
    rock(["amdrocm-solver"])
    assert project.roots == {"amdrocm-solver-host7.14", *(f"amdrocm-solver7.14-{it}" for it in TARGETS)}
    assert "2 removed" in rock(["amdrocm-solver"], gfx=["gfx90a"])


@pytest.mark.parametrize("name", ["amdrocm-rccl-dev", "amdrocm-rccl-test", "amdrocm"])
def test_no_other_target_comes_in_through_a_dependency(project, rock, name):
    rock([name], gfx=["gfx942"])
    assert {"amdrocm-rccl7.14-gfx942", "amdrocm-rccl-host7.14"} <= set(project.packages)
    assert not [name for name in project.packages if re.search("gfx(?!942)", name)]
    assert ("amdrocm-rccl-host7.14" in project.roots) == (name == "amdrocm")


def test_mistakes_in_therock_are_explained(rock):
    assert "no `amdrocm-rccl7.14` for gfx1100" in rock(["amdrocm-rccl"], gfx=["gfx942", "gfx1100"])
    assert "no packages for gfx950" in rock(["amdrocm-rccl"], gfx=["gfx950"], status=1)
    assert "write `amdrocm-rccl`" in rock(["amdrocm-rccl7.12"], status=1)
    assert "it has `7.14`" in rock(["amdrocm-rccl"], "7.15", status=1)


def test_a_patch_number_chooses_among_builds(project, internet, rock):
    therock(internet, versions=("7.14.0-3", "7.14.1-1"))
    for release, version in [("7.14", "7.14.1-1"), ("7.14.0", "7.14.0-3"), ("7.14.1", "7.14.1-1")]:
        rock(["amdrocm-blas"], release, gfx=["gfx942"])
        assert set(project.versions.values()) == {version, "99"}


@pytest.mark.parametrize("release", ["10.0", "11.3"])
def test_newer_releases_follow_the_newest_layout(project, internet, release):
    url = "https://stable.repo.amd.com/rocm/core/packages/ubuntu2404"
    therock(internet, url, [f"{release}.0-1"])
    tables = table(release, distro="noble") + internet.trusted("rocm") + internet.ubuntu(["libc6"], "noble")
    project.write(["amdrocm-runtime"], tables).lock()
    runtime = project.packages[f"amdrocm-runtime{release}"]
    assert runtime["urls"][0].startswith(url)
    assert runtime["strip_prefix"] == f"opt/rocm/core-{release}"


@pytest.fixture
def lock_release(project, internet):
    """Locks roots against the stand-in whose dependencies are shaped like AMD's, and returns what was said."""
    trust = vendors.publish_therock(internet)

    def lock(roots, release="7.14", *flags, tables="", status=0, **keys):
        return project.write(roots, table(release, **keys) + trust + tables).lock(*flags, status=status)

    return lock


def amd_versions(project):
    return {version for name, version in project.versions.items() if name.startswith("amdrocm")}


@pytest.mark.parametrize("roots", [["amdrocm-blas"], ["amdrocm-dnn-dev", "amdrocm-runtime-dev"]])
def test_a_patch_release_holds_for_every_dependency(project, lock_release, roots):
    for release, flags, version in [
        ("7.14.0", [], "7.14.0-3"),
        ("7.14.0", ["--update"], "7.14.0-3"),
        ("7.14.0", ["--update", "amdrocm-llvm"], "7.14.0-3"),
        ("7.14.1", [], "7.14.1-0"),
        ("7.14.0", [], "7.14.0-3"),
    ]:
        assert "warning" not in lock_release(roots, release, *flags, gfx=["gfx942"])
        assert amd_versions(project) == {version} and "amdrocm-sysdeps7.14" in project.packages


def test_a_lock_that_mixes_patch_releases_is_not_stale_and_is_mended(project, lock_release):
    lock_release(["amdrocm-blas"], "7.14", gfx=["gfx942"])
    project.path.write_text(project.path.read_text().replace('"7.14"', '"7.14.0"'))
    lock_release(["amdrocm-blas"], "7.14.0", "--check", gfx=["gfx942"])
    lock_release(["amdrocm-blas"], "7.14.0", gfx=["gfx942"])
    assert amd_versions(project) == {"7.14.0-3"}


def test_a_version_in_the_manifest_overrides_the_patch_release(project, lock_release):
    lock_release(["amdrocm-runtime", "amdrocm-llvm (>= 7.14.1)"], "7.14.0")
    assert project.versions["amdrocm-llvm7.14"] == "7.14.1-0"
    assert project.versions["amdrocm-sysdeps7.14"] == project.versions["amdrocm-runtime7.14"] == "7.14.0-3"


def test_a_patch_release_need_not_rebuild_every_package(project, internet):
    apt = internet.repository(THEROCK + "ubuntu2204", "stable")
    apt.add("amdrocm-runtime7.14", "7.14.1-0", depends="amdrocm-llvm7.14")
    apt.add("amdrocm-llvm7.14", "7.14.0-3").add("amdrocm-llvm7.14", "7.14.2-0").publish()
    trust = internet.trusted("rocm") + internet.ubuntu()
    project.write(["amdrocm-runtime"], table("7.14.1") + trust).lock()
    assert project.versions == {"amdrocm-runtime7.14": "7.14.1-0", "amdrocm-llvm7.14": "7.14.0-3"}
    assert "it has `7.14.0`, `7.14.1`, `7.14.2`" in project.write(["amdrocm-llvm"], table("7.14.5") + trust).fails()


@pytest.mark.parametrize("root", ["amdrocm-dnn", "amdrocm-dnn-dev"])
@pytest.mark.parametrize("gfx", [["gfx1100"], ["gfx942", "gfx1100"]])
def test_a_family_without_the_chosen_gpu_keeps_its_dependencies(project, lock_release, root, gfx):
    lock_release([root], gfx=gfx)
    families = ("amdrocm-blas", "amdrocm-solver")
    needed = {f"{name}-host7.14" for name in families} | {f"{name}7.14-{gpu}" for name in families for gpu in gfx}
    assert needed <= set(project.packages) - project.roots
    assert {gpu for name in project.packages for gpu in re.findall(r"gfx\w+", name)} == set(gfx)


def test_an_excluded_dependency_of_such_a_family_stays_out(project, internet, lock_release):
    tables = 'exclude = ["amdrocm-blas*"]\n' + table("7.14", gfx=["gfx1100"]) + vendors.publish_therock(internet)
    project.write(["amdrocm-dnn"], tables).lock()
    assert not [name for name in project.packages if "blas" in name]


@pytest.mark.parametrize("release", ["7.9", "7.10.0", "7.12"])
def test_releases_before_the_multi_arch_repository_are_refused(project, internet, release):
    said = project.write(["amdrocm-runtime"], table(release)).fails()
    assert "6.0 to 7.2" in said and "7.13" in said and internet.server.paths == []
    assert "7.13" in project.tool.fails("init", "--rocm", release, "--manifest", "new.toml")

    # One's own build of such a release still locks.
    therock(internet, "https://example.com/own", [f"{release.removesuffix('.0')}.0-1"])
    own = internet.trusted("rocm") + 'urls = ["https://example.com/own"]\n' + internet.ubuntu(["libc6"])
    project.write(["amdrocm-runtime"], table(release) + own).lock()


@pytest.mark.parametrize(
    ("release", "url"),
    [("7.14", THEROCK + "gpg/rocm.gpg"), ("10.0", "https://stable.repo.amd.com/rocm/gpg/packages.gpg")],
)
def test_therocks_key_is_pinned(project, internet, keys, release, url):
    internet.put(url, keys[0].public)
    said = project.write(["amdrocm-runtime"], table(release)).fails()
    assert THEROCK_KEY in said and keys[0].fingerprint in said


def test_a_key_that_the_lock_has_recorded_keeps_working(project, internet, keys):
    first, second = keys
    repository, url = therock(internet), THEROCK + "gpg/rocm.gpg"
    first.sign(repository)
    internet.put(url, first.public)
    tables = table("7.14") + internet.ubuntu(["libc6"])
    # The lock as it was written when this key was trusted on first use.
    project.write(["amdrocm-runtime"], tables + internet.trusted("rocm")).lock()
    old = project.json | {"keys": {url: [first.fingerprint]}}
    old["manifest"]["source"].pop()
    project.path.write_text(json.dumps(old))

    project.write(["amdrocm-runtime"], tables).lock("--check")
    assert THEROCK_KEY in project.lock("--update")
    assert project.json == old

    second.sign(repository)
    internet.put(url, second.public)
    said = project.fails()
    assert first.fingerprint in said and second.fingerprint in said
    accepted = f'[[source]]\noverrides = "rocm"\nfingerprints = ["{second.fingerprint.lower()}"]\n'
    project.write(["amdrocm-runtime"], tables + accepted).lock()
    assert "keys" not in project.json


def test_the_first_key_seen_is_recorded_and_a_change_is_refused(project, internet, keys):
    first, second = keys
    repository, url = therock(internet), "https://example.com/mirror.gpg"
    first.sign(repository)
    internet.put(url, first.public)
    tables = table("7.14") + internet.ubuntu(["libc6"]) + f'[[source]]\noverrides = "rocm"\nkeyring = "{url}"\n'
    assert f"Trusting {first.fingerprint}" in project.write(["amdrocm-runtime"], tables).lock()
    assert project.json["keys"] == {url: [first.fingerprint]}
    assert "Trusting" not in project.lock("--update")

    second.sign(repository)
    internet.put(url, second.public)
    for flags in ([], ["--update"]):
        said = project.fails(*flags)
        assert first.fingerprint in said
        assert second.fingerprint in said
    internet.put(url, first.public + second.public)
    project.fails("--update")


def test_a_table_may_leave_out_the_series(project, lock_release):
    prefix = 'strip_prefix = "opt"\n'
    names = {"blas": "blas-host7.14", "blas-gfx942": "blas7.14-gfx942", "llvm": "llvm7.14"}
    tables = "".join(f"[package.amdrocm-{name}]\n{prefix}" for name in names)
    lock_release(["amdrocm-blas"], tables=tables, gfx=["gfx942"])
    stripped = {name for name, package in project.packages.items() if package.get("strip_prefix") == "opt"}
    assert stripped == {f"amdrocm-{name}" for name in names.values()}

    twice = f'[package.amdrocm-llvm]\n{prefix}[package."amdrocm-llvm7.14"]\n{prefix}'
    assert "are both for `amdrocm-llvm7.14`" in lock_release(["amdrocm-blas"], tables=twice, status=1, gfx=["gfx942"])
    absent = f"[package.amdrocm-rccl]\n{prefix}"
    assert "nothing brings in" in lock_release(["amdrocm-blas"], tables=absent, status=1, gfx=["gfx942"])
