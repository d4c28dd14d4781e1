"""Whole Bazel commands. Each starts on a running server with an empty output base and no download cache."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlparse

from benches import edits
from benches.harness import BenchError, Command, Contender, Row, digests, remove, run, shell
from benches.inputs import LIBRARIES, derived, library, manifest, package
from support.bazel import MODULE_HEAD, VERSIONS, bazel_script
from support.debs import AptRepository
from support.inputs import CACHE, HIP_PACKAGES, debian, program
from support.tool import TOOL

INSTALL = """
rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
rocm.install(name = "rocm", manifest = "//:accel.toml", lock = "//:accel.lock.json")
use_repo(rocm, "rocm")
"""
OUR_RULE = 'deb = use_repo_rule("@rules_accel//bazel:repositories.bzl", "http_deb_archive")\n'
PLAIN_RULE = 'deb = use_repo_rule("//:deb.bzl", "deb")\n'
PLAIN_RULE_SOURCE = """
def _impl(ctx):
    ctx.download_and_extract(ctx.attr.url, ".deb", ctx.attr.sha256)
    ctx.extract(".deb/data.tar.xz")
    ctx.delete(".deb")
    ctx.file("BUILD.bazel", ctx.attr.build_file_content)

deb = repository_rule(_impl, attrs = {name: attr.string() for name in ["url", "sha256", "build_file_content"]})
"""
RUNTIME_TABLES = '[rocm]\ngfx = ["gfx90a"]\n'
EXPORT = 'exports_files(glob(["**"]))'


def bazel(command: str, *arguments: str) -> Command:
    """For a workspace that is the current folder's `workspace`."""
    flags = [] if command == "shutdown" else ["--repository_cache="]
    script = 'base=$PWD/output; cd workspace; exec "$1" --output_base="$base" "${@:2}"'
    return shell(script, bazel_script(VERSIONS[0]), command, *flags, *arguments)


def start(files: dict[str, str], folder: Path) -> None:
    (folder / "workspace").mkdir()
    for name, text in ({"BUILD.bazel": ""} | files).items():
        (folder / "workspace" / name).write_text(MODULE_HEAD * (name == "MODULE.bazel") + text)
    run(bazel("info", "release"), folder)


def stop(folder: Path) -> None:
    run(bazel("shutdown"), folder)


def contender(name: str, files: dict[str, str], command: Command, outcome: Callable[[Path, str], object]) -> Contender:
    return Contender(name, command, outcome, before=partial(start, files), after=stop, has_memory=False)


def declare(name: str, deb: Path) -> str:
    sha256 = hashlib.sha256(deb.read_bytes()).hexdigest()
    return f"deb(name = {name!r}, url = {deb.as_uri()!r}, sha256 = {sha256!r}, build_file_content = {EXPORT!r})\n"


def fetched(folder: Path, _stdout: str) -> object:
    """The files of the repository `package`, without those that Bazel adds."""
    (repository,) = (folder / "output/external").glob("*~package")
    return {path: digest for path, digest in digests(repository).items() if "/" in path}


def extract(deb: Path) -> Contender:
    files = {"MODULE.bazel": PLAIN_RULE + declare("package", deb), "deb.bzl": PLAIN_RULE_SOURCE}
    return contender("Bazel's extract", files, bazel("fetch", "--repo=@package"), fetched)


def clean_build(_scratch: Path) -> list[Contender]:
    def edited(folder: Path, _stdout: str) -> object:
        return [edits.dynamic_view(folder / "workspace/bazel-bin" / name / files[name]) for name in files]

    files = {name: library(name).name for name in ["librocblas0", "librocsparse0"]}
    repositories = "".join(declare(name, package(name)) for name in files)
    our_build, plain_build = 'load("@rules_accel//bazel:defs.bzl", "patchelf")\n', ""
    for name, file in files.items():
        source = f"@{name}//:{LIBRARIES}/{file}"
        our_build += f"""patchelf(name = {name!r}, src = {source!r}, add_needed = [{edits.NEEDED!r}],
            set_rpath = {edits.RPATH!r}, rename_dynamic_symbols = {{{edits.OLD!r}: {edits.NEW!r}}})\n"""
        plain_build += f"""genrule(name = "patch_{name}", srcs = [{source!r}], outs = ["{name}/{file}"],
            tools = ["patch.sh"], cmd = "bash $(location patch.sh) $< $@")\n"""
    ours = {"MODULE.bazel": OUR_RULE + repositories, "BUILD.bazel": our_build}
    plain = {"MODULE.bazel": PLAIN_RULE + repositories, "BUILD.bazel": plain_build}
    plain |= {"deb.bzl": PLAIN_RULE_SOURCE, "patch.sh": "set -e" + edits.PATCHELF}
    build = bazel("build", "//:all")
    return [contender("accel-repo", ours, build, edited), contender("extract and patchelf", plain, build, edited)]


def locked(text: str, scratch: Path) -> dict[str, str]:
    """The files of a workspace that installs this manifest as `@rocm`."""
    (scratch / "accel.toml").write_text(text)
    run([TOOL, "lock"], scratch, os.environ | {"XDG_CACHE_HOME": str(scratch / "cache")})
    lock = (scratch / "accel.lock.json").read_text()
    (scratch / "accel.lock.json").unlink()
    return {"MODULE.bazel": INSTALL, "accel.toml": text, "accel.lock.json": lock}


def hip_manifest() -> str:
    return manifest(list(HIP_PACKAGES), debian("bookworm", *HIP_PACKAGES)[0], "bookworm", tables="[rocm]\n")


def hip_bundle(scratch: Path) -> Path:
    """A copy of `@rocm//:runtime` for Debian's HIP packages."""
    start(locked(hip_manifest(), scratch), scratch)
    try:
        run(bazel("build", "@rocm//:runtime"), scratch)
        outputs = run(bazel("cquery", "@rocm//:runtime", "--output=files"), scratch).splitlines()
    finally:
        stop(scratch)
    return Path(shutil.copytree(scratch / "workspace" / os.path.commonpath(outputs), scratch / "bundle"))


def runtime_libraries(folder: Path) -> dict[str, Path]:
    """The libraries of the runtime that was built in `folder`, by soname. An unversioned name is only a stub."""
    outputs = (folder / "workspace/bazel-bin/external").glob("*~rocm/**/lib/*.so.*")
    return {path.name: path for path in outputs}


def used_libraries(files: dict[str, str], scratch: Path) -> list[tuple[Path, dict[str, str]]]:
    """Builds the runtime once. Returns each package that it fetched, with its libraries' paths by soname."""
    start(files, scratch)
    try:
        run(bazel("build", "@rocm//:runtime"), scratch)
    finally:
        stop(scratch)
    sonames, used = runtime_libraries(scratch), []
    for entry in json.loads(files["accel.lock.json"])["packages"]:
        for repository in (scratch / "output/external").glob(f"*~rocm_{entry['name']}_amd64"):
            links = (path for path in (repository / LIBRARIES).glob("*") if path.name in sonames)
            paths = {link.name: f"{LIBRARIES}/{link.resolve().name}" for link in links}
            used.append((Path(unquote(urlparse(entry["urls"][0]).path)), paths))
    remove(scratch / "output")
    return used


def decoding(debs: list[Path]) -> Contender:
    """The limit: every byte of the packages is decoded on every core, and nothing is written."""
    payloads = [
        derived(f"{deb.stem}.payload", partial(run, ["ar", "x", deb, "data.tar.xz"])) / "data.tar.xz" for deb in debs
    ]
    script = 'printf "%s\\0" "${@:2}" | xargs -0 -n1 -P"$(nproc)" "$1" --test --threads=0'
    return Contender("decoding alone", shell(script, CACHE / "xz/bin/xz", *payloads), has_memory=False)


def runtime(scratch: Path) -> list[Contender]:
    def exports(libraries: dict[str, Path]) -> object:
        found = {}
        for soname in (soname for _, paths in used for soname in paths):
            if "$ORIGIN" not in run(["readelf", "-dW", libraries[soname]]):
                raise BenchError(f"{libraries[soname]} has no search path")
            names = sorted(run(["nm", "-D", "--defined-only", "--just-symbols", libraries[soname]]).split())
            found[soname] = hashlib.sha256(" ".join(names).encode()).hexdigest()
        return found

    def our_exports(folder: Path, _stdout: str) -> object:
        return exports(runtime_libraries(folder))

    def plain_exports(folder: Path, _stdout: str) -> object:
        return exports({path.name: path for path in (folder / "workspace/bazel-bin/lib").iterdir()})

    roots = ["librocblas0", "librocsparse0", "librccl1"]
    ours = locked(manifest(roots, debian("trixie", *roots)[0], "trixie", tables=RUNTIME_TABLES), scratch)
    used = used_libraries(ours, scratch)
    plain = {"MODULE.bazel": PLAIN_RULE, "BUILD.bazel": "", "deb.bzl": PLAIN_RULE_SOURCE}
    for number, (deb, paths) in enumerate(used):
        plain["MODULE.bazel"] += declare(f"p{number}", deb)
        plain["BUILD.bazel"] += f'filegroup(name = "files{number}", srcs = ["@p{number}//:BUILD.bazel"])\n' * (
            not paths
        )
        for soname, path in paths.items():
            command = f"cp $< $@; chmod u+w $@; {program('patchelf')} --force-rpath --set-rpath '$$ORIGIN' $@"
            plain["BUILD.bazel"] += f"""genrule(name = "patch_{soname}", srcs = ["@p{number}//:{path}"],
                outs = ["lib/{soname}"], cmd = {command!r})\n"""
    return [
        contender("accel-repo", ours, bazel("build", "@rocm//:runtime"), our_exports),
        contender("extract and patchelf", plain, bazel("build", "//:all"), plain_exports),
        decoding([deb for deb, _ in used]),
    ]


def from_source(ours: Contender, scratch: Path) -> list[Contender]:
    run(["cargo", "fetch", "--locked"])
    ours.env = {name: value for name, value in os.environ.items() if name != "ACCEL_REPO_TOOL"}
    ours.env["XDG_CACHE_HOME"] = str(scratch / "run/cache")
    return [ours]


def first_fetch(scratch: Path) -> list[Contender]:
    files = {"MODULE.bazel": OUR_RULE + declare("package", package("librccl1"))}
    return from_source(contender("accel-repo", files, bazel("fetch", "--repo=@package"), fetched), scratch)


def first_lock(scratch: Path) -> list[Contender]:
    def pins(folder: Path, _stdout: str) -> object:
        return json.loads((folder / "workspace/accel.lock.json").read_text())["packages"]

    files = {"MODULE.bazel": INSTALL, "accel.toml": hip_manifest()}
    return from_source(contender("accel-repo", files, bazel("run", "@rocm//:lock"), pins), scratch)


def many_packages(count: int, out: Path) -> None:
    """Packages of one library each, where number N needs number N / 2."""
    script = """
        cc -shared -xc /dev/null -o base.so -Wl,-soname,libpBASE.so.1
        cc -shared -xc /dev/null -xnone -Wl,--no-as-needed base.so -o self.so -Wl,-soname,libpSELF.so.1
    """
    run(shell(script), out)
    repository, first, other = AptRepository(out), (out / "base.so").read_bytes(), (out / "self.so").read_bytes()
    repository.add("p0000", files={f"{LIBRARIES}/libp0000.so.1": first.replace(b"pBASE", b"p0000")})
    for number in range(1, count):
        name, base = f"p{number:04}", f"p{number // 2:04}"
        content = other.replace(b"pSELF", name.encode()).replace(b"pBASE", base.encode())
        repository.add(name, files={f"{LIBRARIES}/lib{name}.so.1": content}, depends=base)
    repository.publish()


def big_lock(scratch: Path) -> list[Contender]:
    def loading(count: int) -> Contender:
        def all_there(_folder: Path, stdout: str) -> bool:
            if f"//:p{count - 1:04}\n" not in stdout:
                raise BenchError(f"the hub lacks the last of {count} libraries")
            return True

        mirror = derived(f"packages-{count}", partial(many_packages, count))
        files = locked(manifest([f"p{number:04}" for number in range(count)], mirror, "stable", signed=False), scratch)
        return contender(f"{count:,} packages", files, bazel("query", "@rocm//..."), all_there)

    return [loading(2000), loading(200)]


ROWS = [
    Row("build", "Clean `bazel build` of `librocblas0` and `librocsparse0`, patched", clean_build),
    Row("runtime", "Clean `bazel build` of a checked gfx90a runtime: rocBLAS, rocSPARSE and RCCL", runtime),
    Row("first-fetch", "First use from source, to a fetched package", first_fetch, runs_once=True),
    Row("first-lock", "First use from source, to a written lock", first_lock, runs_once=True),
    Row("packages", "Load a lock of 2,000 packages in Bazel", big_lock, is_scale=True, runs_once=True),
]
