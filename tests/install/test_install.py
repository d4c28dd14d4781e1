"""The three installs, each outside the checkout and each doing the main job, and which binary runs where."""

import filecmp
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.docs import snippet
from support.full_run import slow
from support.inputs import ROOT
from support.user import INSTALL, User, repository, shell


def answer(library):
    load = f"import ctypes; print(ctypes.CDLL({str(library)!r}).answer())"
    return int(subprocess.run([sys.executable, "-c", load], env={}, stdout=subprocess.PIPE, check=True).stdout)


def main_job(project):
    """Locks, builds and checks the runtime, and loads a library from it."""
    project("bazel run @rocm//:lock && bazel test //... && bazel build @rocm//:runtime")
    assert answer(next((project.root / "bazel-bin").resolve().glob("external/*/**/lib/libanswer.so.1"))) == 42


@pytest.mark.bazel(9)
def test_a_release_archive_needs_no_cargo(bazel, user, release):
    project = user(bazel)
    printed = project("! command -v cargo && mkdir sub && cd sub && " + snippet("guides/install.md", "-- init"))
    assert "use_extension" in printed and "bazel_dep" not in printed
    assert "gfx942" in (project.root / "sub/accel.toml").read_text()
    main_job(project)
    assert set(release.server.paths) <= {f"/{release.archive.name}", f"/accel-repo-{release.host}"}
    assert not release.log.read_text()


def test_accel_tool_replaces_the_archives_binary(bazel9, user, release):
    project = user(bazel9)
    (project.apt.root / "accel-repo-linux-x86_64").symlink_to(release.binaries["macos-aarch64"])
    base = (project.root / "MODULE.bazel").read_text()

    def pin(sha256):
        values = {
            "https://downloads.example.com": project.server.url,
            "…": sha256,
            '"linux-x86_64"': repr(release.host),
        }
        bazel9.write("MODULE.bazel", base + snippet("guides/install.md", "accel_tool.prebuilt", values))

    pin("0" * 64)
    assert "Checksum was" in project("bazel run @rules_accel//:accel-repo -- --version", ok=False)
    pin(release.sha256("macos-aarch64"))
    project("bazel run @rules_accel//:accel-repo -- --version")
    assert release.log.read_text() == "macos-aarch64 --version\n"


def test_a_mac_fetches_with_its_own_binary_and_gives_executors_theirs(new_bazel, user, release):
    bazel = new_bazel("9.0.0")
    # Repository rules read these two properties; the server itself goes by blaze.os.
    bazel.startup += [f"--host_jvm_args=-D{it}" for it in ("os.name=Mac OS X", "os.arch=aarch64", "blaze.os=Linux")]
    project = user(bazel)
    project.lock()
    project.append("MODULE.bazel", 'bazel_dep(name = "platforms", version = "0.0.10")\n')
    for name in release.binaries:
        os_name, cpu = name.split("-")
        constraints = [f"@platforms//os:{os_name}", f"@platforms//cpu:{cpu}"]
        project.append("BUILD.bazel", f'platform(name = "{name}", constraint_values = {constraints})\n')
    for name in ("linux-x86_64", "linux-aarch64", "macos-aarch64"):
        flags = f"--host_platform=//:macos-aarch64 --platforms=//:linux-x86_64 --extra_execution_platforms=//:{name}"
        query = f"bazel aquery 'mnemonic(Accel.*, deps(@rocm//:runtime))' --output=jsonproto {flags} > actions.json"
        project(query)
        (tool,) = {
            action["arguments"][0] for action in json.loads((project.root / "actions.json").read_text())["actions"]
        }
        assert filecmp.cmp(bazel.output_base / tool, release.binaries[name], shallow=False)
    assert "/accel-repo-macos-x86_64" not in release.server.paths
    assert set(release.log.read_text().splitlines()) == {"macos-aarch64 bazel"}


def checkout(folder):
    """A git repository that holds the working tree's files."""
    for name in shell("git ls-files", ROOT, {}).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    shell("git init -q && git add . && git -c user.name=t -c user.email=t@example.test commit -qm t", folder, {})
    return folder


@slow
def test_git_override_builds_the_tool(bazel7, tmp_path, serve):
    remote, project = checkout(tmp_path / "remote"), User(bazel7, tmp_path, serve)
    # The user's own cache saves compiling the dependencies again.
    project.env |= {"ACCEL_REPO_TOOL": None, "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME")}
    project.env["PATH"] += f":{os.environ['PATH']}"
    commit = shell("git rev-parse HEAD", remote, {}).strip()
    values = {"…": commit, "https://git.example.com/rules_accel.git": remote.as_uri()}
    bazel7.write("MODULE.bazel", snippet("guides/install.md", "git_override", values) + INSTALL)
    main_job(project)


def without_bazel(binary, folder):
    """Locks, unpacks, patches, checks and loads, by the command line alone."""
    apt = repository(folder / "apt")
    script = f"""
        accel-repo init --source {apt.root} --suite stable --trusted answer && accel-repo lock
        for package in answer base; do accel-repo unpack apt/pool/${{package}}_*.deb --strip-prefix usr --out $package; done
        accel-repo patch answer/lib/libanswer.so.1 --out base/lib/libanswer.so.1 --set-rpath '$ORIGIN'
        accel-repo check base
    """
    shell(script, folder, {"PATH": f"{binary.parent}:/usr/bin:/bin", "XDG_CACHE_HOME": folder / "cache"})
    assert answer(folder / "base/lib/libanswer.so.1") == 42


@slow
def test_cargo_installs_the_packaged_crate(tmp_path):
    source = checkout(tmp_path / "source")
    shell(f"cargo package --no-verify --target-dir out && tar -xf out/package/*.crate -C {tmp_path}", source, {})
    shutil.rmtree(source)
    shell(
        snippet("guides/install.md", "cargo install"),
        next(tmp_path.glob("accel-repo-*")),
        {"CARGO_INSTALL_ROOT": tmp_path},
    )
    without_bazel(tmp_path / "bin/accel-repo", tmp_path)


@slow
def test_the_released_binary_is_small_and_static(tmp_path, serve):
    source = checkout(tmp_path / "source")
    shell(snippet("../CONTRIBUTING.md", "tools/release.sh"), source, {})
    (binary,) = source.glob("dist/accel-repo-*")
    assert not re.search("INTERP|NEEDED", shell(f"readelf -ld {binary}", source, {}))
    assert binary.stat().st_size <= 12_000_000
    assert bytes(Path.home()) + b"/." not in binary.read_bytes() and bytes(source) not in binary.read_bytes()
    without_bazel(binary.rename(binary.with_name("accel-repo")), tmp_path)
    # A static C library must still resolve names.
    url = serve(tmp_path / "apt").url.replace("127.0.0.1", "localhost")
    script = f"accel-repo init --source {url} --suite stable --trusted answer && accel-repo lock"
    shell(script, source, {"PATH": f"{binary.parent}:/usr/bin:/bin", "XDG_CACHE_HOME": tmp_path / "cache"})
