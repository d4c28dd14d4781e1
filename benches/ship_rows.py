"""Writing a runtime as tars."""

import hashlib
import json
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benches.harness import Contender, Row, run
from benches.inputs import LIBRARIES, derived, package
from support.tool import TOOL

LAYERS = 3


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


def layers(make: Callable[[Path], None], scratch: Path) -> list[Contender]:
    source, files = derived(f"tar-{make.__name__}", make), {}
    # Both read a tree of links, which is what Bazel gives an action.
    for file in source.rglob("*"):
        if file.is_file() and not file.is_symlink():
            path = f"lib/{file.relative_to(source)}"
            link = scratch / "app" / path
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
            files[path] = str(link)
    request = {"prefix": "app", "files": files, "layers": [f"{index}.tar" for index in range(LAYERS)]}
    (scratch / "request.json").write_text(json.dumps({"protocol": 1, "request": {"tar": request}}))
    return [
        Contender("accel-repo", [TOOL, "bazel", scratch / "request.json"], contents),
        Contender("tar -h", ["tar", "-chf", "all.tar", "-C", scratch, "app"], contents),
    ]


ROWS = [
    Row("tar", "Write rocBLAS and its gfx90a kernels as three layers", partial(layers, rocblas)),
    Row("tar-small", "Write 20,000 small files as three layers", partial(layers, small_files)),
]
