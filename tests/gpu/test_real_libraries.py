"""Real comgr finds every kept code object in a real library that was pruned, and none that was removed."""

import json
import shutil
import zipfile

import pytest

from support import inputs
from support.elves import complaints, output
from support.full_run import slow
from support.hip_probe import Comgr, Recorder, stub_dependencies

ISAS = {"gfx90a": "gfx90a:sramecc+:xnack-", "gfx942": "gfx942:sramecc+:xnack-", "gfx1100": "gfx1100"}
# Every package of these suites whose libraries embed GPU code.
PACKAGES = {
    "trixie": "librccl1 librocblas0 librocfft0 librocrand1 librocsolver0 librocsparse0",
    "experimental": "libhipsparselt0 librccl1 librocblas5 librocfft0 "
    "librocrand1 librocsolver0 librocsparse1 librpp2-hip",
}


def unpacked(folder, debs):
    for deb in debs:
        output("dpkg-deb", "-x", deb, folder)
    return folder


@pytest.fixture(scope="module")
def new_comgr(tmp_path_factory):
    """ROCm 7's, which reads compressed bundles too."""
    folder = tmp_path_factory.mktemp("comgr")
    debs = (
        inputs.debian("experimental", "libamd-comgr3")[1]
        + inputs.debian("experimental", "libamd-comgr-dev", deps=False)[1]
    )
    yield Comgr(folder, unpacked(folder / "root", debs))
    shutil.rmtree(folder)


def largest_library(tool, folder, suite, package):
    (deb,) = inputs.debian(suite, package, deps=False)[1]
    tool("unpack", deb, "--out", folder / "package", "--include", "**/lib*.so*", timeout=1800)
    return max((folder / "package").rglob("lib*.so*"), key=lambda path: path.lstat().st_size)


def prove(tool, folder, comgr, library, gpu, kept, removed):
    pruned, stubs = folder / "pruned.so", stub_dependencies(library, folder / "stubs")
    edits = ("--gfx", gpu, "--set-rpath=$ORIGIN")
    assert tool("patch", library, "--out", pruned, *edits, "--strict", timeout=1800).stderr == ""
    wanted, unwanted = comgr.find(library, stubs, kept, removed)
    assert set(wanted) - {"none"} and set(unwanted) - {"none"}
    assert complaints(pruned) <= complaints(library)
    output("strip", pruned, "-o", folder / "stripped.so")
    for path in (pruned, folder / "stripped.so"):
        assert comgr.find(path, stubs, kept, removed) == [wanted, ["none"] * len(wanted)]
    print(f"{library.name}: {len(wanted)} bundles, {library.stat().st_size} to {pruned.stat().st_size} bytes")
    return pruned.stat().st_size / library.stat().st_size


def test_rocrand_with_its_own_comgr(tool, tmp_path):
    names = ("libamd-comgr2", "libamd-comgr-dev", "libllvm15")
    comgr = Comgr(tmp_path, unpacked(tmp_path / "root", inputs.debian("bookworm", *names, deps=False)[1]))
    library = largest_library(tool, tmp_path, "bookworm", "librocrand1")
    assert prove(tool, tmp_path, comgr, library, "gfx90a", ISAS["gfx90a"], "gfx1030") < 0.7


def jax_library(folder, kind, name):
    with zipfile.ZipFile(inputs.jax_wheel(kind)) as wheel:
        member = next(member for member in wheel.namelist() if member.endswith(f"/{name}"))
        return folder / wheel.extract(member, folder)


def test_jax_keeps_the_generic_code_that_amd_built(tool, tmp_path):
    library, recorder = jax_library(tmp_path, "plugin", "_linalg.so"), Recorder(tmp_path)
    env = {"LD_LIBRARY_PATH": str(stub_dependencies(library, tmp_path / "stubs"))}
    assert tool("patch", library, "--out", "pruned.so", "--gfx=gfx942").stderr == ""
    assert (tmp_path / "pruned.so").stat().st_size < library.stat().st_size
    (original,) = recorder.load(library, env=env)
    generic = "hipv4-amdgcn-amd-amdhsa--gfx9-4-generic"
    assert len(original) > 1
    assert recorder.load("./pruned.so", env=env) == [{generic: original[generic]}]


@slow
@pytest.mark.parametrize(
    ("suite", "package"), [(suite, name) for suite in PACKAGES for name in PACKAGES[suite].split()]
)
def test_every_debian_library(tool, tmp_path, new_comgr, suite, package):
    library = largest_library(tool, tmp_path, suite, package)
    targets = json.loads(tool("kernels", library, "--json").stdout)["files"][0]["targets"]
    gpu = next(gpu for gpu in ISAS if gpu in targets)
    removed = next(target for target in targets if target != gpu)
    assert prove(tool, tmp_path, new_comgr, library, gpu, ISAS[gpu], ISAS.get(removed, removed)) < 1
    shutil.rmtree(tmp_path)


@slow
@pytest.mark.parametrize(("kind", "name"), [("plugin", "_linalg.so"), ("pjrt", "xla_rocm_plugin.so")])
def test_jax(tool, tmp_path, new_comgr, kind, name):
    library = jax_library(tmp_path, kind, name)
    assert prove(tool, tmp_path, new_comgr, library, "gfx942", "gfx9-4-generic", "gfx1030") < 1
    shutil.rmtree(tmp_path)
