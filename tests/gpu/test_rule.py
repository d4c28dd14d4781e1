"""`gfx` and `clear_execstack` on the `patchelf` rule, as the manual shows them."""

from support import fatbins
from support.docs import snippet
from support.elves import output
from support.fatbins import bundle, code
from support.hip_probe import Recorder


def test_the_rule_prunes_and_clears_the_stack(bazel, tmp_path):
    bundles = [bundle(code("gfx90a", "gfx942", "gfx1100"))]
    bazel.write("libkernels.so", fatbins.library("libkernels.so", bundles, flags=("-Wl,-z,execstack",)))
    rule = snippet("pruning.md", "patchelf(", {"gfx =": "clear_execstack = True, gfx ="})
    bazel.write("BUILD.bazel", 'load("@rules_accel//bazel:defs.bzl", "patchelf")\n' + rule)
    bazel.module()
    (small,) = bazel.files("//:small")
    assert Recorder(tmp_path).load(small) == [code("gfx90a", "gfx942")]
    (stack,) = [line for line in output("readelf", "-lW", small).splitlines() if "GNU_STACK" in line]
    assert " RW " in stack
