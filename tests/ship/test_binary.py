"""`runtime_tar(binary = …)`: a program with its runfiles."""

import re
import shutil
import subprocess

import pytest

from ship.image import file_names, on_the_mock, python_root, unpacked
from ship.sample import MAIN, answers, locked_project
from support import hip
from support.docs import snippet
from support.elves import write
from support.inputs import HIP_PACKAGES, debian, debian_sources
from support.libs import library
from support.mock import launcher
from support.project import mapped_libraries

BUILD = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle", "runtime_tar")
load("@rules_cc//cc:cc_binary.bzl", "cc_binary")

runtime_bundle(name = "bundle", data = {"notes.txt": "share"}, runtime = "@hub//:runtime")
cc_binary(name = "main", srcs = ["main.c"], data = [":bundle.dir"], deps = ["@hub//:rocblas", "@hub//:base"])
runtime_tar(name = "layers", binary = ":main", layers = 4, prefix = "/opt/app")

genrule(name = "bare", outs = ["bare.sh"], cmd = "echo 'echo no first line' > $@", executable = True)
runtime_tar(name = "script", binary = ":bare", prefix = "")
"""


@pytest.mark.parametrize("fixture", ["bazel7", "bazel8"])
def test_a_program_starts_from_its_layers(request, fixture, tool, serve, tmp_path):
    bazel = request.getfixturevalue(fixture)
    locked_project(bazel, tool, serve)
    bazel.write("notes.txt", "kept")
    bazel.write("BUILD.bazel", BUILD)
    bazel("build", "//:layers", "//:script")
    layers = sorted(bazel.workspace.glob("bazel-bin/layers.?.tar"))
    unpacked([*layers, bazel.workspace / "bazel-bin/script.tar"], tmp_path)
    assert subprocess.check_output("./bare.sh", shell=True, cwd=tmp_path) == b"no first line\n"
    app = tmp_path / "opt/app"
    assert all(path.startswith(f"{app}/") for path in mapped_libraries(answers(app / "main")))
    link = app / "main.runfiles/_main/bundle.dir"
    assert link.is_symlink() and (link / "share/notes.txt").read_text() == "kept"

    def is_runtimes(name):
        return bool(re.search(r"/(runtime|bundle)/lib/", name)) and not name.endswith(".last")

    assert [{is_runtimes(name) for name in file_names(layer)} for layer in layers] == [{True}, {True}, {False}, {False}]
    assert {"opt/app/main", "opt/app/main.runfiles/_repo_mapping"} <= set(file_names(layers[3]))
    before = [layer.read_bytes() for layer in layers]
    bazel.write("main.c", MAIN + "int edited = 1;")
    bazel("build", "//:layers")
    assert [old == layer.read_bytes() for old, layer in zip(before, layers, strict=True)] == [True, True, True, False]


# It looks for HIP as hip-python does.
SERVE = """
import ctypes, os

# JAX's plugin needs this one by name, and the root lacks it.
assert ctypes.CDLL("libnuma.so.1").numa_available
hip = ctypes.CDLL(os.environ.get("ROCM_PATH", "/opt/rocm") + "/lib/libamdhip64.so")
memory = ctypes.c_void_p()
assert hip.hipMalloc(ctypes.byref(memory), 64) == 0
assert ctypes.CDLL("libamdhip64.so.5").hipMemset(memory, 0, 64) == 0 and hip.hipDeviceSynchronize() == 0
print(*{line.split()[-1] for line in open("/proc/self/maps") if "amdhip" in line})
"""


def test_python_calls_real_hip_from_layers_in_a_bare_root(bazel8, tmp_path, tmp_path_factory):
    debian("bookworm", *HIP_PACKAGES)
    manifest = f'packages = ["libamdhip64-5"]\n[rocm]\ngfx = ["gfx90a"]\n{debian_sources("bookworm")}'
    hip.lock(bazel8, manifest, tmp_path_factory)
    bazel8.module(hip.INSTALL)
    bazel8.write("serve.py", SERVE)
    bazel8.write("BUILD.bazel", snippet("guides/shipping.md", 'binary = ":serve"'))
    layers, root = bazel8.files("//:serve_layers"), python_root(tmp_path / "root")
    unpacked(layers, root)
    for name in ["libamdhip64.so", "libamdhip64.so.5"]:
        write(root / "opt/rocm/lib" / name, library(name))

    said = on_the_mock(
        launcher(bazel8, "mock_gpu"), root, "ROCM_PATH=/opt/rocm", "LD_LIBRARY_PATH=/opt/rocm/lib", "/opt/app/serve"
    )
    assert "to copy or fill memory" in said and "/opt/rocm" not in said, said
    assert "/runtime/lib/libamdhip64.so.5" in said, said
    last = subprocess.check_output(["zstd", "-dc", layers[-1]])
    assert len(last) < 100_000 and SERVE.encode() in last
    shutil.rmtree(root)
