"""tools/release.sh, the workflow that calls it, and the central registry's templates."""

import ast
import json
import os
import re
import shutil
import subprocess
import tarfile

import pytest

from support.docs import snippet, snippets, steps
from support.inputs import ROOT, program
from support.user import shell

VERSION = re.search(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[1]


def test_the_archive_pins_every_binary(release):
    with tarfile.open(release.archive) as archive:
        source = archive.extractfile(f"rules_accel-{VERSION}/bazel/private/prebuilt.bzl").read()
    assert ast.literal_eval(source.decode().split("PREBUILT = ")[1]) == {
        name: {"sha256": release.sha256(name), "urls": [f"{release.server.url}/accel-repo-{name}"]}
        for name in release.binaries
    }
    assert shell("sha256sum --check SHA256SUMS", release.dist, {}).count(": OK") == 5
    assert release.module_lines == snippet("guides/install.md", "archive_override", release.placeholders)


def test_another_checkout_gives_the_same_archive(release, tmp_path):
    copy = tmp_path / "a checkout"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("target", ".git", "tests", "fuzz", "examples", "bazel-*"))
    (copy / "src/.main.rs.swp").touch()
    os.utime(copy / "LICENSE", (1, 1))
    flags = " ".join(f"--binary {name}={file}" for name, file in reversed(release.binaries.items()))
    shell(f"umask 077; tools/release.sh --base-url {release.server.url}/ {flags}", copy, {"TZ": "Asia/Tokyo"})
    assert (copy / "dist" / release.archive.name).read_bytes() == release.archive.read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--base-url must be"),
        ("--base-url 'https://a.test/\"'", "--base-url must be"),
        ("--base-url", "needs a value"),
        ("--base-url https://a.test --binary linux-amd64=x", "is not PLATFORM=FILE"),
        ("--base-url https://a.test --binary HOST=/bin/true", f"is not accel-repo {VERSION}"),
    ],
)
def test_bad_arguments_write_nothing(release, tmp_path, flags, message):
    script = f"tools/release.sh --out {tmp_path}/out {flags.replace('HOST', release.host)}"
    assert message in shell(script, ROOT, {}, ok=False)
    assert not (tmp_path / "out").exists()


def test_the_workflow_publishes_what_the_registrys_template_names(release, tmp_path):
    shutil.copytree(release.dist, tmp_path / "binaries")
    env = {"RUNNER_TEMP": tmp_path, "GITHUB_SERVER_URL": "https://github.com", "GITHUB_REPOSITORY": "o/r"}
    *_, build, publish = steps(".github/workflows/release.yml")
    assert "is not the version" in shell(build, ROOT, env | {"GITHUB_REF_NAME": "v9.9.9"}, ok=False)
    gh = 'gh() { printf "%s\\n" "$@"; }\n'
    uploaded = shell(gh + build + publish, ROOT, env | {"GITHUB_REF_NAME": f"v{VERSION}"}).splitlines()
    assert {os.path.basename(path) for path in uploaded} >= {path.name for path in release.dist.iterdir()}
    template = json.loads((ROOT / ".bcr/source.template.json").read_text())
    for key in ("url", "strip_prefix"):
        value = template[key].format(OWNER="o", REPO="r", TAG=f"v{VERSION}", VERSION=VERSION)
        assert f'"{value}"' in (tmp_path / "notes.md").read_text()


def test_workflows_pass_actionlint():
    files = [*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob("examples/ci/*.yml")]
    subprocess.run([program("actionlint"), "-shellcheck", program("shellcheck"), *files], check=True)


@pytest.mark.parametrize("page", ["guides/ci.md", "guides/install.md", "guides/network.md"])
def test_every_snippet_is_taken_by_a_test(page):
    tests = "".join(path.read_text() for path in ROOT.glob("tests/*/test_*.py"))
    taken = {snippet(page, key) for key in re.findall(rf'snippet\(\s*"{page}",\s*"([^"]+)"', tests)}
    assert [text for text in snippets(page) if text not in taken] == []


def test_the_registrys_test_module_builds_from_the_archive(bazel, new_bazel, user, release):
    # A warm output base may have the binary from another test, and would not download it.
    bazel = new_bazel(bazel.version)
    project = user(bazel)
    (module,) = re.findall(r"module_path: (.*)", (ROOT / ".bcr/presubmit.yml").read_text())
    cache = f"--repository_cache={bazel.repository_cache}"
    project(f"rm MODULE.bazel; tar -xf {release.archive} --strip-components=1; cd {module}; bazel build //... {cache}")
    assert (project.root / module / "bazel-bin/answer_unpacked_wheel/answer-1.0.dist-info/WHEEL").exists()
    assert f"/accel-repo-{release.host}" in release.server.paths
