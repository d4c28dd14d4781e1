"""examples/hip through a real remote executor, with the flags of docs/guides/ci.md. `-s` shows its figures."""

import re
import subprocess

from ship.image import contained, unpacked_image
from support import hip
from support.docs import snippet
from support.inputs import ROOT, debian

EXAMPLE = ROOT / "examples/hip"
MIB = 1 << 20
# The example's own test is tagged `local`, since its result depends on the machine's GPU.
TESTS = """
cc_test(name = "remote_saxpy_test", srcs = ["saxpy_test.cc"], deps = [":saxpy"])
cc_test(name = "hiprtc_test", srcs = ["compile_kernel.cc"], deps = ["@rocm//:amdhip64"])
"""


def check_out(bazel, executor, mirror, tmp_path_factory):
    for file in EXAMPLE.iterdir():
        if file.suffix in (".bazel", ".cc", ".h", ".hip"):
            bazel.write(file.name, file.read_text().replace('"../.."', f'"{ROOT}"'))
    bazel.write("BUILD.bazel", (EXAMPLE / "BUILD.bazel").read_text() + TESTS)
    bazel.write(".bazelrc", snippet("guides/ci.md", "build:remote", {"grpc://executor.example.com:8980": executor.url}))
    hip.lock(bazel, (EXAMPLE / "accel.toml").read_text().replace("file:///MIRROR", mirror), tmp_path_factory)


def build_and_test(label, bazel, executor):
    """Returns how many actions ran in each way, and the bytes that were uploaded and downloaded."""
    result = bazel("test", "--config=remote", "//...", "@rocm//:check")
    assert "3 tests pass" in result.stdout
    summary = re.search(r"\d+ process(?:es)?: (.*)\.", result.stderr)[1]
    ways = {way: int(count) for count, way in re.findall(r"(\d+) ([a-z -]+)", summary)}
    uploaded, downloaded = executor.traffic()
    print(f"\n{label}: {summary}; {uploaded:,} bytes up, {downloaded:,} down")
    return (
        {way: count for way, count in ways.items() if way not in ("internal", "action cache hit")},
        uploaded,
        downloaded,
    )


def test_the_hip_example_builds_remotely(executor, bazel8, new_bazel, serve, tmp_path, tmp_path_factory):
    mirror = serve(debian("bookworm", "hipcc")[0]).url
    first, second = bazel8, new_bazel(bazel8.version)
    check_out(first, executor, mirror, tmp_path_factory)
    first("clean")
    ways, uploaded, downloaded = build_and_test("first client", first, executor)
    assert "remote" in ways and set(ways) <= {"remote", "remote cache hit"}
    assert uploaded > 100 * MIB and downloaded < 2 * MIB

    check_out(second, executor, mirror, tmp_path_factory)
    ways, uploaded, downloaded = build_and_test("second client", second, executor)
    assert list(ways) == ["remote cache hit"] and uploaded < MIB and downloaded < 2 * MIB
    outputs = [file for file in second.output_base.glob("execroot/_main/bazel-out/**/*") if not file.is_symlink()]
    assert [file for file in outputs if file.stat().st_size > MIB] == []

    second.write("main.cc", (EXAMPLE / "main.cc").read_text().replace("loaded HIP", "started HIP"))
    ways, uploaded, downloaded = build_and_test("an edit of main.cc", second, executor)
    assert list(ways) == ["remote"] and uploaded < MIB and downloaded < 2 * MIB

    second("build", "--config=remote", "--remote_download_toplevel", "//:layers")
    layers = sorted(second.workspace.glob("bazel-bin/layers.*.tar"))
    print("layers:", [f"{layer.stat().st_size:,}" for layer in layers])
    root = unpacked_image(second.workspace, tmp_path / "oci")
    for program, expected in [("main", "started HIP"), ("compile_kernel", "compiled a kernel for gfx90a")]:
        assert expected in subprocess.check_output(contained(root, f"/opt/app/bin/{program}"), env={}, text=True)
