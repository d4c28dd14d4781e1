"""How large a runtime is."""

from pathlib import Path

from benches.bazel_rows import RUNTIME_TABLES, bazel, contender, locked
from benches.harness import Contender, Row
from benches.inputs import manifest
from support.inputs import debian

ROOTS = ["libamdhip64-5", "librocblas0", "libhipblas0", "librocsolver0", "librocrand1", "librocfft0", "librccl1"]


def size(scratch: Path) -> list[Contender]:
    def measured(folder: Path, _stdout: str) -> int:
        (runtime,) = (folder / "workspace/bazel-bin/external").glob("*~rocm/runtime")
        total = sum(path.stat().st_size for path in runtime.rglob("*") if path.is_file())
        ours.remark = f"{total / 2**20:,.0f} MiB"
        return total

    files = locked(manifest(ROOTS, debian("trixie", *ROOTS)[0], "trixie", tables=RUNTIME_TABLES), scratch)
    ours = contender("accel-repo", files, bazel("build", "@rocm//:runtime"), measured)
    return [ours]


WORK = "Build HIP, rocBLAS, hipBLAS, rocSOLVER, rocRAND, rocFFT and RCCL for gfx90a"
ROWS = [Row("size", WORK, size, runs_once=True)]
