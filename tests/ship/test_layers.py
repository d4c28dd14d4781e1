"""`runtime_tar` in Bazel, as docs/guides/shipping.md uses it."""

import json
import re

import pytest

from ship.image import contained, file_names, unpacked_image
from ship.sample import MAIN, answers, locked_project
from support.docs import snippet
from support.project import mapped_libraries
from support.user import shell

PROGRAM = """
load("@rules_cc//cc:cc_binary.bzl", "cc_binary")

cc_binary(name = "main", srcs = ["main.c"], deps = ["@hub//:rocblas", "@hub//:base"])
"""
WRONG = """
load("@rules_accel//bazel:defs.bzl", "runtime_tar")

runtime_tar(name = "none", bundle = "@hub//:runtime", prefix = "", layers = 0)
runtime_tar(name = "outside", bundle = "@hub//:runtime", prefix = "/opt/../x")
runtime_tar(name = "many", bundle = "@hub//:runtime", prefix = "./opt//x/", layers = 11)
runtime_tar(name = "neither", prefix = "")
runtime_tar(name = "packed", bundle = "@hub//:runtime", prefix = "x", layers = 2, compression = "zstd")
runtime_tar(name = "chosen", bundle = "@hub//:runtime", prefix = "x", compression = select({"//conditions:default": "gzip"}))
genrule(name = "lowest", srcs = [":packed.0.tar.zst"], outs = ["lowest.txt"], cmd = "tar --zstd -tf $< > $@")
"""


@pytest.mark.bazel(7)
def test_layers_make_an_image_that_starts(real_bazel, tool, serve, tmp_path):
    bazel = real_bazel
    locked_project(bazel, tool, serve)
    guide = snippet("guides/shipping.md", 'name = "tarball"', {"@rocm": "@hub"}) + snippet(
        "guides/shipping.md", 'name = "layers"'
    )
    bazel.write("BUILD.bazel", PROGRAM + guide)
    bazel("build", "//:all")
    layers = sorted(bazel.workspace.glob("bazel-bin/layers.*.tar"))
    assert len(layers) == 4 and "opt/app/lib/libbase.so.1" in file_names(layers[0])
    assert file_names(layers[1]) == ["opt/app/lib/rocblas/library/a_gfx90a.dat"]
    assert file_names(layers[3]) == ["opt/app/bin/main"]
    before = [layer.read_bytes() for layer in layers]
    assert not re.search(rb"rules_accel|rocm_packages", b"".join(before))

    root = unpacked_image(bazel.workspace, tmp_path / "oci")
    mapped = mapped_libraries(answers(*contained(root, "/opt/app/bin/main")))
    assert mapped == {"/opt/app/lib/libbase.so.1", "/opt/app/lib/librocblas.so.5"}

    (tmp_path / "bazel-bin").symlink_to(bazel.workspace / "bazel-bin")
    assert shell(snippet("guides/shipping.md", "tar -xf"), tmp_path, {}).startswith("42 ")

    bazel.write("main.c", MAIN + "int edited = 1;")
    bazel("build", "//:layers", f"--execution_log_json_file={tmp_path}/log.json")
    actions = json.loads("[" + (tmp_path / "log.json").read_text().replace("}{", "},{") + "]")
    written = [path for action in actions for path in action["listedOutputs"] if path.endswith(".tar")]
    assert [path.rpartition("/")[2] for path in written] == ["layers.3.tar"]
    assert [old == layer.read_bytes() for old, layer in zip(before, layers, strict=True)] == [True, True, True, False]

    bazel.write("wrong/BUILD.bazel", WRONG)
    error = bazel.fails("build", "--keep_going", "//wrong:all")
    assert "layers is 0" in error and 'prefix "/opt/../x" holds ".."' in error
    many = sorted(bazel.workspace.glob("bazel-bin/wrong/many*.tar"))
    assert [path.name for path in many] == [f"many.{index:02}.tar" for index in range(11)]
    assert "opt/x/lib/libbase.so.1" in file_names(many[0])
    assert "Give either `bundle` or `binary`" in error
    assert "x/lib/libbase.so.1\n" in (bazel.workspace / "bazel-bin/wrong/lowest.txt").read_text()
    assert "x/lib/libbase.so.1" in file_names(bazel.workspace / "bazel-bin/wrong/chosen.tar.gz")
