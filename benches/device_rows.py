"""Running Debian's ROCm 7.2.4: the smoke test, and the start of a program that links the hub's libraries."""

from pathlib import Path

from benches.bazel_rows import INSTALL, bazel, contender, locked, start, stop
from benches.harness import Contender, Row, run, shell
from support.inputs import debian, debian_sources
from support.mock import results

PACKAGES = ["libamdhip64-7", "libhiprtc7", "librocblas5", "librocrand1"]
SONAMES = ["libamdhip64.so.7", "librocblas.so.5", "librocrand.so.1"]
MAIN = """
int hipGetErrorName(), rocblas_status_to_string(), rocrand_get_version();
int main(int count, char** words) {
  return count > 1 && hipGetErrorName() + rocblas_status_to_string() + rocrand_get_version();
}
"""
BUILD = 'cc_binary(name = "main", srcs = ["main.c"], deps = ["@rocm//:amdhip64", "@rocm//:rocblas", "@rocm//:rocrand"])'
STARTS = 100


def workspace(scratch: Path) -> dict[str, str]:
    debian("experimental", *PACKAGES)
    manifest = f'packages = {PACKAGES}\n[rocm]\ngfx = ["gfx942"]\n{debian_sources("experimental")}'
    return locked(manifest, scratch) | {"MODULE.bazel": INSTALL, "BUILD.bazel": BUILD, "main.c": MAIN}


def smoke_test(scratch: Path) -> list[Contender]:
    files, command = workspace(scratch), bazel("test", "@rocm//:smoke_test", "--test_output=all")

    def passed(_folder: Path, stdout: str) -> object:
        return [call for call, result in results(stdout).items() if result == "ok"]

    def build(folder: Path) -> None:
        start(files, folder)
        run(bazel("build", "@rocm//:smoke_test"), folder)

    built = Contender("accel-repo", command, passed, before=build, after=stop, has_memory=False)
    return [built, contender("with fetching and building", files, command, passed)]


def linked_start(scratch: Path) -> list[Contender]:
    start(workspace(scratch), scratch)
    try:
        run(bazel("build", "-c", "opt", "//:main", "@rocm//:run"), scratch)
    finally:
        stop(scratch)
    built = (scratch / "workspace/bazel-bin").resolve()
    (hub,) = built.glob("external/*~rocm")
    flags = ["-O2", f"-L{hub}/runtime/lib", f"-Wl,-rpath,{hub}/runtime/lib", "-Wl,--allow-shlib-undefined"]
    run(["gcc", "workspace/main.c", "-o", "straight", *flags, *(f"-l:{name}" for name in SONAMES)], scratch)
    loader: list[str | Path] = [hub / "_glibc/ld-linux-x86-64.so.2", "--library-path", hub / "_glibc"]
    script = f'for _ in $(seq {STARTS}); do "$@"; done'
    return [
        Contender("accel-repo", shell(script, *loader, built / "main")),
        Contender("linked straight", shell(script, *loader, scratch / "straight")),
    ]


ROWS = [
    Row("smoke", "`bazel test` of the smoke test, for HIP, hiprtc, rocBLAS and rocRAND", smoke_test, is_scale=True),
    Row(
        "start", f"Start a `cc_binary` that links HIP, rocBLAS and rocRAND {STARTS} times", linked_start, is_scale=True
    ),
]
