"""Neuron releases, with AWS's and Ubuntu's servers stood in."""

import json

import pytest

from support import vendors
from support.inputs import shared

APT, MAP = vendors.NEURON, vendors.NEURON_MAP
SYSTEM = {"libgcc-s1", "libgomp1", "libstdc++6", "zlib1g"}
RUNTIME, COLLECTIVES, TOOLS = (f"aws-neuronx-{it}" for it in ("runtime-lib", "collectives", "tools"))


def publish_map(internet, *releases):
    """Release `2.N.0` has each package at `2.N.7.0`, after a runtime for inf1."""

    def entry(name, version, *instances):
        return {"name": name, "version": version, "supported_instances": instances}

    def packages(n):
        current = [entry(name, f"2.{n}.7.0", "trn1", "inf2") for name in (RUNTIME, COLLECTIVES, TOOLS, "extra")]
        return [entry(RUNTIME, "2.1.0.0", "inf1"), *current, entry("libneuronxla", f"2.{n}.0", "trn1")]

    latest = [{"instance": it, "version": f"2.{max(releases)}.0"} for it in ("trn1", "inf2")]
    listed = [{"neuron_version": f"2.{n}.0", "packages": packages(n)} for n in releases]
    internet.put(MAP, json.dumps({"latest_release": latest, "neuron_releases": listed}).encode())


@pytest.fixture
def neuron(project, internet):
    """Writes a manifest for a release."""
    repository = internet.repository(APT, "jammy").add(RUNTIME, "2.1.0.0")
    for name in (RUNTIME, COLLECTIVES, TOOLS, "extra"):
        for version in ("2.9.7.0-abc", "2.10.7.0", "2.10.7.0.1-a", "2.10.70.0-a", "2.12.7.0-1f"):
            repository.add(name, version)
    repository.publish()
    publish_map(internet, 9, 10)
    trust = internet.trusted("neuron") + internet.ubuntu(SYSTEM | {"libc6"})

    def write(release, instance=None, packages=(), top="", tables=""):
        chips = f'instance = "{instance}"\n' if instance else ""
        return project.write(packages, f'{top}\n[neuron]\nrelease = "{release}"\n{chips}{trust}{tables}')

    return write


@pytest.mark.parametrize("instance", [None, "inf2", "TRN1n.32xlarge"])
def test_a_release_brings_its_packages_and_their_undeclared_needs(project, neuron, instance):
    neuron("2.10", instance).lock()
    assert project.versions == dict.fromkeys(SYSTEM, "99") | dict.fromkeys((RUNTIME, COLLECTIVES, TOOLS), "2.10.7.0")
    assert project.roots == set(project.packages)
    assert project.packages[RUNTIME]["strip_prefix"] == "opt/aws/neuron"
    assert "strip_prefix" not in project.packages["zlib1g"]


def test_the_network_plugin_gets_hwloc_even_where_its_package_does_not_say_so(project, internet):
    tables = '[neuron]\nrelease = "2.24.0"\n' + vendors.publish_neuron(internet, collectives_depend_on=None)
    project.write([], tables).lock()
    assert "libhwloc15" in set(project.packages) - project.roots and "libfabric1" not in project.packages
    for excluded in (COLLECTIVES, "libhwloc*"):
        project.write([], f'exclude = ["{excluded}"]\n{tables}').lock()
        assert "libhwloc15" not in project.packages


def test_inf1_has_its_own_runtime(project, neuron):
    neuron("2.9.0", "inf1").lock()
    assert project.versions == dict.fromkeys(SYSTEM, "99") | {RUNTIME: "2.1.0.0"}


def test_the_manifest_adds_drops_and_overrides(project, neuron):
    neuron("2.9.0", packages=["extra", f"{COLLECTIVES} (>= 2.12)"], top=f'exclude = ["{TOOLS}", "lib*"]').lock()
    assert project.versions == {
        RUNTIME: "2.9.7.0-abc",
        "extra": "2.9.7.0-abc",
        COLLECTIVES: "2.12.7.0-1f",
        "zlib1g": "99",
    }


def test_latest_is_settled_when_locking_and_moves_with_update(project, internet, neuron):
    neuron("latest").lock()
    publish_map(internet, 9, 10, 12)
    neuron("latest", packages=["extra"]).lock()
    assert (project.json["release"]["version"], project.versions["extra"]) == ("2.10.0", "2.10.7.0")
    assert "`accel-repo lock --update`" in project.lock("--update", RUNTIME)
    assert "release: 2.10.0 -> 2.12.0" in project.lock("--update")
    assert project.versions[RUNTIME] == "2.12.7.0-1f"


def test_wheels_come_from_the_release_and_its_index(project, internet, neuron):
    files = [f"libneuronxla-{version}+abc-py3-none-linux_x86_64.whl" for version in ("2.9.0", "2.10.0")]
    links = "".join(f'<a href="{name}#sha256={str(n) * 64}">{name}</a>' for n, name in enumerate(files))
    internet.put("https://pip.repos.neuron.amazonaws.com/libneuronxla/index.html", links.encode())
    for release, name in zip(("2.9", "2.10"), files, strict=True):
        said = neuron(release, "inf2", tables='[[wheel]]\nname = "libneuronxla"').lock()
        assert [wheel["filename"] for wheel in project.json["wheels"]] == [name]
    assert "2.9.0+abc -> 2.10.0+abc" in said


def test_mistakes_list_what_exists(internet, neuron):
    publish_map(internet, 1, 2, 9, 10, 12, 13, 14)
    assert "the nearest releases are `2.9.0`, `2.10.0`, `2.12.0`, `2.13.0`" in neuron("2.11").fails()
    assert "`inf1`, `inf2`, `trn1`" in neuron("2.10", "inf9").fails()
    assert "2.13.7.0" in neuron("2.13").fails()
    internet.put(MAP, b"<html>")
    assert "release map" in neuron("2.10").fails()


def test_a_bare_table_takes_packages_from_the_listed_sources(project, repo):
    project.write(["a"], "[neuron]\n" + repo.add("a").publish().source()).lock()
    assert project.versions == {"a": "1.0"}


def test_the_key_of_aws_is_pinned(project, internet, neuron, keys):
    internet.put(f"{APT}/GPG-PUB-KEY-AMAZON-AWS-NEURON.PUB", keys[0].public)
    said = project.write([], '[neuron]\nrelease = "2.10"\n').fails()
    assert "00FA2C1079260870A76D2C285749CAD8646D9185" in said


@pytest.fixture
def real(internet, neuron):
    """AWS's real map, and its real index with these later packages added."""

    def publish(later):
        internet.put(MAP, shared("data/neuron-n2-manifest.json").read_bytes())
        index = shared("data/apt-indexes/neuron-2024-11-amd64.Packages").read_text()
        repository = internet.index(APT, "jammy", index.rstrip() + "\n")
        for name, version in later:
            repository.add(name, version)
        repository.publish()

    return publish


def test_the_real_index_resolves_from_the_release_number(project, neuron, real):
    real([])
    neuron("2.20.0", "trn1").lock("--no-scan")
    upstream = {name: project.versions[name].split("-")[0] for name in (RUNTIME, COLLECTIVES, TOOLS)}
    assert upstream == {RUNTIME: "2.22.14.0", COLLECTIVES: "2.22.26.0", TOOLS: "2.19.0.0"}


def test_the_runtime_is_not_the_inf1_entry_listed_first(project, neuron, real):
    real([(RUNTIME, "2.23.112.0-9b5179492")])
    neuron("2.21.1", "inf2", top=f'exclude = ["{TOOLS}", "{COLLECTIVES}"]').lock("--no-scan")
    assert project.versions[RUNTIME] == "2.23.112.0-9b5179492"


def test_releases_pick_the_versions_of_the_real_locks(project, neuron, real):
    wanted = {}
    for release, folder in {"2.24.0": "zml-neuron-2025-08", "2.30.0": "zml-neuron-2026-08"}.items():
        packages = json.loads(shared(f"data/{folder}/packages.lock.json").read_text())["packages"]
        wanted[release] = {(it["name"], it["version"]) for it in packages if it["name"].startswith("aws-")}
    real([*wanted["2.24.0"], *wanted["2.30.0"], (TOOLS, "2.24.54.0")])
    for release, pins in wanted.items():
        neuron(release).lock("--no-scan")
        assert pins <= set(project.versions.items())
