"""Hubs that other modules declare."""

import pytest

from support.project import USR_LIB, Project, installed

FRAMEWORK = """
module(name = "{name}")
bazel_dep(name = "rules_accel", version = "0.1.0")
rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
rocm.install(name = "hub", manifest = "//:accel.toml", lock = "//:accel.lock.json", expose = ["base"])
use_repo(rocm, "base", "hub")
register_toolchains("@hub//:hip_toolchain")
"""


def add_framework(project, name):
    """A module with the workspace's present manifest and lock. Returns the lines that depend on it."""
    bazel = project.bazel
    bazel.write(f"{name}/MODULE.bazel", FRAMEWORK.format(name=name))
    bazel.write(f"{name}/BUILD.bazel", 'filegroup(name = "uses", srcs = ["@base//:libs", "@hub//:runtime"])')
    for file in ["accel.toml", "accel.lock.json"]:
        bazel.write(f"{name}/{file}", (bazel.workspace / file).read_bytes())
    return f'bazel_dep(name = "{name}")\nlocal_path_override(module_name = "{name}", path = "{name}")\n'


@pytest.mark.bazel(9)
def test_the_root_modules_hub_serves_its_dependencies(bazel, tool, serve):
    project = Project(bazel, tool, serve)
    project.apt.add("base", files=installed(USR_LIB, "libbase.so.1"))
    project.apt.add("more", files=installed(USR_LIB, "libmore.so.1"))
    project.lock('packages = ["base"]')
    one, two = (add_framework(project, name) for name in ["one", "two"])
    project.lock('packages = ["base", "more"]')
    with_own_hub = (bazel.workspace / "MODULE.bazel").read_text()

    def names(target):
        return {file.name for file in bazel.files(target)}

    bazel.module(one)
    assert names("@one//:uses") & {"libbase.so.1", "libmore.so.1"} == {"libbase.so.1"}
    bazel.module(one + two)
    error = bazel.fails("build", "@one//:uses")
    assert "of module one" in error and "of module two" in error and "hub of that name in the root module" in error
    bazel.write("MODULE.bazel", with_own_hub + one + two)
    assert names("@one//:uses") == names("@two//:uses") >= {"libbase.so.1.0.1", "libmore.so.1"}

    # A package that only a framework exposes harms no other target.
    project.lock('packages = ["more"]')
    assert names("@hub//:runtime") & {"libbase.so.1", "libmore.so.1"} == {"libmore.so.1"}
    assert "`base` is exposed or has targets, but is not in accel.lock.json" in bazel.fails("build", "@one//:uses")
