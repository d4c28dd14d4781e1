"""Writing a runtime as tars."""

import hashlib
import json
import subprocess
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benches.harness import Contender, Row, run, shell
from benches.inputs import LIBRARIES, derived, package
from support.inputs import ROOT
from support.tool import TOOL

LAYERS = 3
# About as many as HIP needs, all of which a bare image lacks.
GENERAL_LIBRARIES = 20


def contents(folder: Path, _stdout: str) -> object:
    found = {}
    for path in folder.glob("*.tar"):
        with tarfile.open(path) as tar:
            for member in tar:
                if file := tar.extractfile(member):
                    found[member.name] = hashlib.sha256(file.read()).hexdigest()
    return found


def rocblas(out: Path) -> None:
    flags = ["--gfx", "gfx90a", "--strip-prefix", LIBRARIES]
    run([TOOL, "unpack", package("librocblas0"), "--out", out, *flags])


def small_files(out: Path) -> None:
    """They have few sizes between them, so each must be compared with others."""
    for number in range(20_000):
        path = out / f"group{number // 500}/kernel_{number}.co"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"kernel %08d\n" % number * (100 + number % 500))


def request_for(make: Callable[[Path], None], scratch: Path, **fields: object) -> Path:
    source, files = derived(f"tar-{make.__name__}", make), {}
    # Both read a tree of links, which is what Bazel gives an action.
    for file in source.rglob("*"):
        if file.is_file() and not file.is_symlink():
            path = f"lib/{file.relative_to(source)}"
            link = scratch / "app" / path
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
            files[path] = str(link)
    request = {"prefix": "app", "files": files} | fields
    (scratch / "request.json").write_text(json.dumps({"protocol": 1, "request": {"tar": request}}))
    return scratch / "request.json"


def layers(make: Callable[[Path], None], scratch: Path) -> list[Contender]:
    request = request_for(make, scratch, layers=[f"{index}.tar" for index in range(LAYERS)])
    return [
        Contender("accel-repo", [TOOL, "bazel", request], contents),
        Contender("tar -h", ["tar", "-chf", "all.tar", "-C", scratch, "app"], contents),
    ]


def compressed(compression: str, peer: str, scratch: Path) -> list[Contender]:
    request = request_for(rocblas, scratch, layers=["packed"], compression=compression)
    ours = Contender("accel-repo", [TOOL, "bazel", request])
    theirs = Contender(f"tar and {peer}", shell(f'tar -ch -C "$1" app | {peer} > packed', scratch))
    sizes: list[int] = []

    def unpacked(folder: Path, stdout: str) -> object:
        sizes.append((folder / "packed").stat().st_size)
        ours.remark = f"{sizes[0] / 1e6:,.0f} MB, {sizes[0] / sizes[-1] - 1:+.1%} against the peer's"
        with open(folder / "packed", "rb") as packed, open(folder / "all.tar", "wb") as plain:
            subprocess.run([compression, "-d"], stdin=packed, stdout=plain, check=True)
        return contents(folder, stdout)

    ours.outcome = theirs.outcome = unpacked
    return [ours, theirs]


def python_start(scratch: Path) -> list[Contender]:
    """The folders are those that a hub's `:python` puts on the path. No library is loaded, so none need be there."""
    for path, text in {
        "python_accel_runtime/runtime": "../runtime",
        "runtime.by_name/root_variable": "ROCM_PATH",
    }.items():
        (scratch / path).parent.mkdir()
        (scratch / path).write_text(text)
    for number in range(GENERAL_LIBRARIES):
        (scratch / f"runtime.by_name/general/libabsent.so.{number}").mkdir(parents=True)
    # A read-only image has no byte code for these.
    connected = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": f"{scratch}/python_accel_runtime:{ROOT}/bazel/site"}
    starts = shell("for _ in {1..100}; do /usr/bin/python3 -c pass; done")
    return [Contender("accel-repo", starts, env=connected), Contender("without it", starts, env={})]


ROWS = [
    Row("tar", "Write rocBLAS and its gfx90a kernels as three layers", partial(layers, rocblas)),
    Row("tar-small", "Write 20,000 small files as three layers", partial(layers, small_files)),
    Row("tar-gzip", "Write that rocBLAS as one gzip layer", partial(compressed, "gzip", "pigz")),
    Row("tar-zstd", "Write that rocBLAS as one zstd layer", partial(compressed, "zstd", "zstd -T0")),
    Row("python", "Start Python 100 times with `:python`", python_start, is_scale=True),
]
