"""What the lookup for accel-repo says when it cannot have the tool. examples/hip/run.sh builds it for real."""

import os
import platform
import shutil

import pytest

from support.elves import write
from support.project import USR_LIB, Project, installed
from support.tool import TOOL as BINARY

TOOL = "@rules_accel//:accel-repo"


def test_a_relative_override_is_refused(bazel9):
    bazel9.module()
    error = bazel9.fails("build", TOOL, "--repo_env=ACCEL_REPO_TOOL=target/debug/accel-repo")
    assert "not the absolute path of a file" in error


@pytest.mark.bazel(9)
def test_a_build_from_source_names_what_it_lacks_and_runs_once(bazel, tmp_path):
    bazel.module()
    folder, log = tmp_path / "bin", tmp_path / "log"
    folder.mkdir()
    variables = {"ACCEL_REPO_TOOL": "", "PATH": folder, "CARGO_HOME": tmp_path, "CC": "", "XDG_CACHE_HOME": tmp_path}
    flags = [f"--repo_env={name}={value}" for name, value in variables.items()]
    assert "found no `cargo`" in bazel.fails("fetch", TOOL, *flags)

    # A stand-in for Cargo, which installs a script under the root that it is given.
    (folder / "cargo").write_text(f"""#!/bin/sh
        PATH={os.defpath}; echo "$@" >>{log}; test -f crate/src/main.rs || exit 1
        until [ "$1" = --root ]; do shift; done
        mkdir -p "$2/bin" && printf '#!/bin/sh\\necho built\\n' >"$2/bin/accel-repo"
    """)
    (folder / "cargo").chmod(0o755)
    assert "found no C compiler `cc`" in bazel.fails("fetch", TOOL, *flags)

    (folder / "cc").symlink_to(shutil.which("cc"))
    assert bazel("run", TOOL, *flags).stdout == "built\n"
    bazel(
        "fetch",
        "--force",
        "--repo=@@rules_accel{0}{0}accel_tool{0}accel_repo_full".format("~+"[bazel.major > 7]),
        *flags,
    )
    (call,) = log.read_text().splitlines()
    assert "--locked" in call
    (binary,) = tmp_path.glob("accel-repo/build/*/full-*/bin/accel-repo")
    assert binary.parents[2].name == f"linux-{platform.machine()}"


def test_the_first_lock_and_the_build_after_it_compile_once_and_show_progress(new_bazel, tool, serve, tmp_path):
    # A warm server may hold the binary that an earlier test built.
    bazel = new_bazel("9.0.0")
    project, log = Project(bazel, tool, serve), tmp_path / "log"
    project.apt.add("one", files=installed(USR_LIB, "libone.so.1"))
    project.manifest('packages = ["one"]')
    # A stand-in for Cargo, which installs the tool under test.
    cargo = f"""#!/bin/sh
        echo "$@" >>{log}; echo "   Compiling some-crate v1.0.0" >&2
        until [ "$1" = --root ]; do shift; done
        mkdir -p "$2/bin" && printf '#!/bin/sh\\nexec {BINARY} "$@"\\n' >"$2/bin/accel-repo"
    """
    write(tmp_path / "bin/cargo", cargo.encode())
    variables = {"ACCEL_REPO_TOOL": "", "PATH": f"{tmp_path}/bin:{os.defpath}", "XDG_CACHE_HOME": tmp_path}
    flags = [f"--repo_env={name}={value}" for name, value in variables.items()]
    assert "Compiling some-crate" in bazel("run", "@hub//:lock", *flags).stderr
    bazel("build", "@hub//:runtime", *flags)
    (call,) = log.read_text().splitlines()
    assert "--profile=bootstrap" in call and "--no-default-features" not in call


@pytest.mark.bazel(9)
def test_packages_are_fetched_again_when_the_tool_changes_and_only_then(bazel, tool, serve, tmp_path):
    project, log, wrapper = Project(bazel, tool, serve), tmp_path / "log", tmp_path / "wrapper"
    project.apt.add("one", files=installed(USR_LIB, "libone.so.1"))
    project.manifest('packages = ["one"]')
    bazel("run", "@hub//:lock")

    def fetches_with(version):
        write(wrapper, f'#!/bin/sh\n# {version}\npwd >>{log}; exec {BINARY} "$@"\n'.encode())
        log.write_text("")
        bazel("build", "--nobuild", "@hub//:runtime", f"--repo_env=ACCEL_REPO_TOOL={wrapper}")
        return "hub_one_amd64" in log.read_text()

    assert [fetches_with(version) for version in ["1.0", "1.0", "1.1"]] == [True, False, True]


OWN_TOOLCHAIN = """
def _uses_impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(out, ctx.toolchains["//:type"].text)
    return [DefaultInfo(files = depset([out]))]

uses = rule(_uses_impl, toolchains = ["//:type"])
offers = rule(lambda ctx: [platform_common.ToolchainInfo(text = "unrelated")])
"""
BOTH_KINDS = """
load("@rules_accel//bazel:defs.bzl", "patchelf")
load(":own.bzl", "offers", "uses")

toolchain_type(name = "type")
offers(name = "offer")
toolchain(name = "toolchain", toolchain = ":offer", toolchain_type = ":type")
uses(name = "unrelated")
patchelf(name = "ours", src = "own.bzl")
"""


def test_an_unsupported_host_breaks_only_our_own_targets(new_bazel):
    bazel = new_bazel("9.0.0")
    # Repository rules read this property. The server itself goes by blaze.os.
    bazel.startup += ["--host_jvm_args=-Dos.name=FreeBSD", "--host_jvm_args=-Dblaze.os=Linux"]
    bazel.write("own.bzl", OWN_TOOLCHAIN)
    bazel.write("BUILD.bazel", BOTH_KINDS)
    bazel.module('register_toolchains("//:toolchain")')
    assert bazel.files("//:unrelated")[0].read_text() == "unrelated"
    error = bazel.fails("build", "//:ours", env={"ACCEL_REPO_TOOL": None})
    assert "rules_accel does not run on freebsd-" in error and "linux-x86_64" in error
