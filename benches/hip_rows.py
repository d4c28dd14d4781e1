"""One source of rocPRIM's kernels: a whole `bazel build`, beside `hipcc` and beside clang's own parallel jobs."""

import itertools
from functools import partial
from pathlib import Path

from benches.bazel_rows import INSTALL, bazel, locked, start, stop
from benches.harness import Contender, Row, run, shell
from benches.inputs import derived
from support import hip, hipcc

GFX = ["gfx942", "gfx90a", "gfx1100", "gfx1201", "gfx1030"]
BUILD = hip.LOADS + 'hip_library(name = "scan", srcs = ["scan.hip"], gfx = {})'
PARALLEL_CLANG = ["clang-22", "-x", "hip", "--offload-new-driver", "--offload-jobs=2"]


def ours(scratch: Path, built: list[str], wanted: list[str]) -> Contender:
    """One server serves every run. Before each, the source changes, and is built for the GPUs `built`."""
    files = locked(hip.manifest("experimental", GFX, hipcc.PACKAGES), scratch)
    files |= {"MODULE.bazel": INSTALL + hip.REGISTER, "BUILD.bazel": BUILD.format(wanted), "scan.hip": ""}
    workspace, build, edits = scratch / "workspace", bazel("build", "-c", "opt", "//:scan"), itertools.count()
    start(files, scratch)
    run(build, scratch)

    def edit(_folder: Path) -> None:
        (workspace / "scan.hip").write_text(f"{hipcc.SOURCE}// {next(edits)}\n")
        if built:
            (workspace / "BUILD.bazel").write_text(BUILD.format(built))
            run(build, scratch)
        (workspace / "BUILD.bazel").write_text(BUILD.format(wanted))

    def outcome(_folder: Path, _stdout: str) -> object:
        return hipcc.machine_code(workspace / "bazel-bin/_hip/scan/objects/scan.hip.o")

    command = shell('cd "$1"; "${@:2}"', scratch, *build)
    return Contender("accel-repo", command, outcome, edit, has_memory=False, finish=partial(stop, scratch))


def contenders(built: list[str], wanted: list[str], scratch: Path) -> list[Contender]:
    root = derived("hipcc-experimental", hipcc.unpack)

    def write(folder: Path) -> None:
        (folder / "scan.hip").write_text(hipcc.SOURCE)

    def outcome(folder: Path, _stdout: str) -> object:
        return hipcc.machine_code(folder / "scan.hip.o")

    return [
        ours(scratch, built, wanted),
        Contender("hipcc", hipcc.command(root, wanted), outcome, write),
        # That driver generates code when it links, so its instructions are not hipcc's.
        Contender("clang's jobs", hipcc.command(root, wanted, PARALLEL_CLANG), None, write),
    ]


ROWS = [
    Row("hip", "`bazel build` of rocPRIM's scan and reduction for one GPU", partial(contenders, [], GFX[:1])),
    Row("hip-four", "That source for four GPUs", partial(contenders, [], GFX[:4])),
    Row("hip-fifth", "Add a fifth GPU to those", partial(contenders, GFX[:4], GFX)),
]
