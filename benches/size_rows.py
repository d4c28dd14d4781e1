"""How large a runtime and an image are."""

from pathlib import Path

from benches.bazel_rows import RUNTIME_TABLES, bazel, contender, locked
from benches.harness import Contender, Row, run, shell
from benches.inputs import manifest
from benches.sdk_rows import locked_debs, mebibytes
from support.inputs import debian, debian_sources

ROOTS = ["libamdhip64-5", "librocblas0", "libhipblas0", "librocsolver0", "librocrand1", "librocfft0", "librccl1"]

IMAGE_ROOTS = ["libamdhip64-7", "librocblas5"]
IMAGE = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle", "runtime_tar")

runtime_bundle(name = "app", gfx = ["gfx942"], runtime = "@rocm//:runtime")
runtime_tar(name = "image", bundle = ":app", compression = "zstd", layers = 4, prefix = "/opt/app")
"""


def size(scratch: Path) -> list[Contender]:
    def measured(folder: Path, _stdout: str) -> int:
        (runtime,) = (folder / "workspace/bazel-bin/external").glob("*~rocm/runtime")
        total = sum(path.stat().st_size for path in runtime.rglob("*") if path.is_file())
        ours.remark = f"{total / 2**20:,.0f} MiB"
        return total

    files = locked(manifest(ROOTS, debian("trixie", *ROOTS)[0], "trixie", tables=RUNTIME_TABLES), scratch)
    ours = contender("accel-repo", files, bazel("build", "@rocm//:runtime"), measured)
    return [ours]


def image(scratch: Path) -> list[Contender]:
    def measured(folder: Path, _stdout: str) -> int:
        layers, plain, whole = list(folder.glob("workspace/bazel-bin/image.?.tar.zst")), folder / "a", folder / "b"
        run(shell('mkdir "$1"; for layer in "${@:2}"; do tar -xf "$layer" -C "$1"; done', plain, *layers))
        run(
            shell(
                'for deb in "${@:2}"; do dpkg-deb -x "$deb" "$1"; done', whole, *locked_debs(files["accel.lock.json"])
            )
        )
        total = sum(layer.stat().st_size for layer in layers)
        ours.remark = f"{total / 2**20:,.0f} MiB, and {mebibytes(plain)} unpacked, for dpkg's {mebibytes(whole)}"
        return total

    debian("experimental", *IMAGE_ROOTS)
    text = f'packages = {IMAGE_ROOTS}\nrocm.gfx = ["gfx1100", "gfx942"]\n{debian_sources("experimental")}'
    files = locked(text, scratch) | {"BUILD.bazel": IMAGE}
    ours = contender("accel-repo", files, bazel("build", "//:image"), measured)
    return [ours]


WORK = "Build HIP, rocBLAS, hipBLAS, rocSOLVER, rocRAND, rocFFT and RCCL for gfx90a"
ROWS = [
    Row("size", WORK, size, runs_once=True),
    Row("image", "Build zstd layers of HIP and rocBLAS for gfx942, from a lock for two GPUs", image, runs_once=True),
]
