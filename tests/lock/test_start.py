"""`init` and `import`."""

import json
import tomllib

import pytest

from support.inputs import DEBIAN_KEYRING, debian, shared
from support.libs import library


def test_init_writes_a_manifest_and_prints_the_module_lines(project, tool):
    printed = tool("init", "--rocm", "7.2.2", "--gfx", "gfx942").stdout
    assert tomllib.loads(project.manifest.read_text()) == {
        "packages": ["hip-runtime-amd", "rocblas"],
        "rocm": {"release": "7.2.2", "distro": "jammy", "gfx": ["gfx942"]},
        "runtime": {"per_library": True},
    }
    assert printed.splitlines()[2:] == [
        'rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")',
        'rocm.install(name = "rocm", manifest = "//:accel.toml", lock = "//:accel.lock.json")',
        'use_repo(rocm, "rocm")',
    ]
    before = project.manifest.read_text()
    assert "already exists" in tool.fails("init", "--neuron", "latest")
    assert project.manifest.read_text() == before


def test_init_finds_the_labels_from_the_workspace(tool, tmp_path):
    (tmp_path / "third_party/aws").mkdir(parents=True)
    (tmp_path / "MODULE.bazel").touch()
    (tmp_path / "third_party/BUILD").touch()
    flags = ["--neuron", "2.24", "--instance", "inf2", "--manifest", "aws/sdk.toml"]
    printed = tool("init", *flags, cwd=tmp_path / "third_party").stdout
    assert 'manifest = "//third_party:aws/sdk.toml", lock = "//third_party:aws/sdk.lock.json"' in printed
    assert "neuron_packages" in printed


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("", 2),
        ("--rocm 7.2 --neuron 2.24", 2),
        ("--source . --suite stable --trusted", 2),
        ("--source . --suite stable a", 1),
        ("--rocm seven", 1),
        ("--rocm 7.2 --distro bookworm", 1),
        ("--rocm 7.2 a,b", 1),
    ],
)
def test_init_writes_nothing_for_bad_flags(project, tool, flags, status):
    tool("init", *flags.split(), status=status)
    assert not project.manifest.exists()


def test_init_from_a_folder_locks_with_no_editing(project, tool, repo):
    repo.add("a").publish()
    tool("init", "--source", "repo/", "--suite", "stable", "--trusted", "--gfx", "gfx90a", "a")
    project.lock()
    assert project.versions == {"a": "1.0"}
    assert project.json["manifest"]["source"][0]["urls"] == ["./repo"]


def test_init_then_lock_then_build(bazel7, tool, repo):
    repo.add("a", files={"usr/lib/liba.so.1": library("liba.so.1")}).publish()
    printed = tool("init", "--source", repo.root, "--suite", "stable", "--trusted", "a", cwd=bazel7.workspace).stdout
    bazel7.module(printed.split("\n\n")[1])
    bazel7("run", "@rocm//:lock")
    assert "liba.so.1" in [path.name for path in bazel7.files("@rocm//:runtime")]


def test_init_from_real_debian_locks_with_no_editing(project, tool):
    mirror, _ = debian("bookworm")
    tool("init", "--source", mirror, "--suite", "bookworm", "--keyring", DEBIAN_KEYRING, "libamdhip64-5")
    project.lock("--no-scan")
    assert {"libamdhip64-5", "libhsa-runtime64-1", "libc6"} <= set(project.packages)


def pins(packages):
    return {(it["name"], it["arch"], it["version"], it["sha256"], *(it.get("urls") or [it["url"]])) for it in packages}


def test_import_then_lock_keeps_the_pins(project, tool, repo, tmp_path):
    repo.add("a", depends="b").add("b").publish()
    project.write(["a"], repo.source()).lock()
    locked, packages = project.bytes, project.json["packages"]
    fields = ("name", "arch", "version", "sha256", "urls")
    old = [
        {key: it[key] for key in fields} | {"dependencies": [{"name": on} for on in it.get("depends", [])]}
        for it in packages
    ]
    (tmp_path / "apt.lock.json").write_text(json.dumps({"version": 1, "packages": old}))
    yaml = f"version: 1\nsources:\n  - channel: stable main\n    url: {repo.root.as_uri()}/\narchs: [amd64]\npackages:\n  - a # é\n"
    (tmp_path / "apt.yaml").write_text(yaml.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert "already exists" in tool.fails("import", "apt.yaml")
    project.manifest.unlink()
    assert "already exists" in tool.fails("import", "apt.yaml")
    assert not project.manifest.exists()
    project.path.unlink()

    assert "`trusted`" in tool("import", "apt.yaml").stderr
    project.lock("--check")
    repo.add("a", "2.0").add("b", "2.0").publish()
    project.lock()
    assert project.bytes == locked


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 1\nsources: [", "not valid YAML"),
        ("", "version: 1"),
        ("version: 1\narchs: [amd64]\npackages: [a]\nsources: [{url: x}]", "no `channel`"),
        ('{"version": 1, "packages": []}', "give the YAML manifest first"),
        (
            '{"version": 2, "packages": {}, "sources": {}, "dependency_sets": {"a": {"sets": {}}, "b": {"sets": {}}}}',
            "`a`, `b`",
        ),
        ("- " * 200 + "a", "ACCEL_REPO_MAX_NESTING"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "ACCEL_REPO_MAX_MEMBERS",
        ),
    ],
    ids=range(7),
)
def test_import_refuses_what_it_cannot_convert(project, tool, tmp_path, text, message):
    (tmp_path / "old").write_text(text)
    assert message in tool.fails("import", "old")
    assert not project.manifest.exists()


SNAPSHOT = {"distro": "jammy", "snapshot": "20250711T030400Z"}


@pytest.mark.parametrize(
    ("name", "vendor", "prefix"),
    [
        ("zml-rocm-7.2.2/packages", {"rocm": {"release": "7.2.2", **SNAPSHOT}}, "opt/rocm-7.2.2"),
        ("zml-rocm-therock-7.14/packages", {"rocm": {"release": "7.14", **SNAPSHOT}}, "opt/rocm/core-7.14"),
        ("zml-neuron-2025-08/packages", {"neuron": {}}, "opt/aws/neuron"),
        ("zml-neuron-2026-08/packages", {"neuron": {}}, "opt/aws/neuron"),
        ("distroless/v1-url-field.noble", {}, None),
    ],
)
def test_import_takes_real_deployments(project, tool, name, vendor, prefix):
    old = shared(f"data/{name}.lock.json")
    tool("import", shared(f"data/{name}.yaml"), old)
    project.lock("--check")
    manifest = project.json["manifest"]
    assert pins(project.json["packages"]) == pins(json.loads(old.read_text())["packages"])
    assert {key: manifest[key] for key in ("rocm", "neuron") if key in manifest} == vendor
    assert project.json.get("release", {}).get("graphics") == ("7.2.1" if "7.2.2" in name else None)
    assert ("source" in manifest) == ("rocm" not in vendor)
    assert all("keyring" in source for source in manifest.get("source", []))
    assert {it.get("strip_prefix") for it in project.json["packages"]} == {None, prefix}


def test_import_takes_a_real_version_2_lock(project, tool):
    old = shared("data/distroless/v2-pr222.apt.lock.json")
    tool("import", old)
    project.lock("--check")
    hashes = {it["sha256"] for it in json.loads(old.read_text())["packages"].values()}
    assert {it["sha256"] for it in project.json["packages"]} == hashes
    assert "coreutils [arm64]" in project.json["manifest"]["packages"]
    assert project.packages["tzdata"]["urls"] == [
        "https://snapshot.ubuntu.com/ubuntu/20240301T030400Z/pool/main/t/tzdata/tzdata_2024a-1ubuntu1_all.deb"
    ]


@pytest.mark.parametrize("words", ["gfx90a,gfx942 a b", "gfx90a gfx942 a b", "gfx90a a --gfx GFX942 b"])
def test_init_tells_gpus_from_packages(tool, words):
    tool("init", "--rocm", "7.2.2", "--gfx", *words.split())
    manifest = tomllib.loads((tool.folder / "accel.toml").read_text())
    assert (manifest["packages"], manifest["rocm"]["gfx"]) == (["a", "b"], ["gfx90a", "gfx942"])
