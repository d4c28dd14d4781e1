"""How other rules and BUILD files find a runtime."""

import pytest

from ship.sample import locked_project
from support.docs import snippet

BUILD = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle")
load(":listing.bzl", "listing")
load(":run.bzl", "run_test")

runtime_bundle(name = "mine/app", runtime = "@hub//:runtime", data = {"notes.txt": "share"})

[(
    listing(name = name + "_listing", runtime = runtime),
    genrule(
        name = name + "_copy",
        srcs = [runtime, runtime + ".dir"],
        outs = [name + ".txt"],
        cmd = "cat $(RUNTIME_EXECPATH)/{0} $(execpath {1}.dir)/{0} > $@".format(KERNEL, runtime),
        toolchains = [runtime],
    ),
    run_test(
        name = name + "_test",
        data = [runtime + ".dir"],
        script = "cat $(rootpath {1}.dir)/{0} $TEST_SRCDIR/$(rlocationpath {1}.dir)/{0}".format(KERNEL, runtime),
    ),
) for name, runtime in [("hub", "@hub//:runtime"), ("own", ":mine/app")]]
""".replace("KERNEL", '"lib/rocblas/library/a_gfx90a.dat"')
RUN = """
def _impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(script, "#!/bin/sh\\n" + ctx.expand_location(ctx.attr.script, ctx.attr.data), is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.attr.data[0][DefaultInfo].default_runfiles)]

run_test = rule(_impl, attrs = {"data": attr.label_list(), "script": attr.string()}, test = True)
"""


@pytest.mark.bazel(9)
def test_rules_and_expansions_reach_the_folder(bazel, tool, serve):
    locked_project(bazel, tool, serve)
    bazel.write("pkg/BUILD.bazel", BUILD)
    bazel.write("pkg/listing.bzl", snippet("concepts/runtime.md", "[RuntimeInfo]"))
    bazel.write("pkg/run.bzl", RUN)
    bazel.write("pkg/notes.txt", "")
    assert "2 tests pass" in bazel("test", "//pkg:all", "--test_output=errors").stdout
    out = bazel.workspace / "bazel-bin/pkg"
    for name in ("hub", "own"):
        assert (out / f"{name}.txt").read_text() == "22"
        assert "librocblas.so.5\n" in (out / f"{name}_listing.txt").read_text()
