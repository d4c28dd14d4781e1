"""examples/rocm and examples/neuron, whole, and the real locks of the deployments that they follow."""

import json
import re
import tomllib

import pytest

from support import vendors
from support.debs import sha256, tarball
from support.full_run import slow
from support.inputs import ROOT, shared
from support.internet import Internet
from support.libs import library
from support.project import load, relocated

PLUGIN = "#include <dlfcn.h>\nvoid* opens(char* name) { return dlopen(name, RTLD_NOW); }"
PUBLISHERS = {"rocm": vendors.publish_classic, "neuron": vendors.publish_neuron}


def declared(manifest):
    """Each declared target: its package, its name and its table."""
    for package, kinds in manifest["package"].items():
        for targets in kinds.values():
            yield from ((package, name, table) for name, table in targets.items())


def deploy(bazel, tool, internet, vendor):
    """Copies an example, and locks its manifest against the vendor's stand-in. Returns its targets."""
    example = ROOT / "examples" / vendor
    for path in example.rglob("*"):
        if path.is_file() and path.suffix != ".lock":
            bazel.write(path.relative_to(example), path.read_bytes())
    text = (example / "accel.toml").read_text()
    internet.lock_for(bazel, tool, text + PUBLISHERS[vendor](internet))

    module = (example / "MODULE.bazel").read_text().replace('"../.."', f'"{ROOT}"')
    plugin = library("libpjrt_rocm.so", PLUGIN, ("libamdhip64.so.7",))
    for ending, content in {"amdgpu.ids": b"ids", "tar.gz": tarball({"libpjrt_rocm.so": plugin}, "gz")}.items():
        internet.put(ending, content)
        pin = f'sha256 = "{sha256(content)}",\n    url = "{internet.server.url}/{ending}"'
        module = re.sub(rf'sha256 = "\w+",\n    url = "https://[^"]*{ending}[^"]*"', pin, module)
    bazel.write("MODULE.bazel", module)
    return [f"@{vendor}//{package}:{name}" for package, name, _ in declared(tomllib.loads(text))]


@pytest.mark.parametrize(
    ("vendor", "count", "user"),
    [pytest.param("rocm", 47, "libamdhip64.so.7", marks=slow), ("neuron", 6, "libnrt.so.1")],
)
def test_every_target_builds(real_bazel, tool, serve, tmp_path, vendor, count, user):
    targets = deploy(real_bazel, tool, Internet(tmp_path, serve), vendor)
    assert len(targets) == count
    assert "use_repo" not in real_bazel("build", *targets, f"@libpjrt_{vendor}//...").stderr
    sandbox = relocated(real_bazel.files("//:sandbox"), "sandbox", tmp_path / "elsewhere/sandbox")
    _, mapped = load(sandbox / "lib" / user)
    assert any(f"libzmlx{vendor}" in path for path in mapped)


@pytest.mark.parametrize("vendor", ["rocm", "neuron"])
def test_the_example_declares_what_the_real_deployment_does(vendor):
    manifest = tomllib.loads((ROOT / "examples" / vendor / "accel.toml").read_text())
    ours = {}
    for package, name, table in declared(manifest):
        shared_edits = [manifest["edits"][edits] for edits in table.pop("edits", [])]
        ours[package, name] = {key: value for part in [*shared_edits, table] for key, value in part.items()}
    real = json.loads(shared(f"reference/{vendor}-targets.json").read_text())["packages"]
    assert ours == {
        (package, target["name"]): {k.removesuffix("_glob"): v for k, v in target.items() if k not in ("name", "kind")}
        for package, table in real.items()
        for target in table["targets"]
    }


def test_a_bump_of_therock_is_one_line(bazel, tool, serve, tmp_path):
    """The manifest, `expose` and the labels all leave out the series."""
    internet = Internet(tmp_path, serve)
    trust = vendors.publish_therock(internet, ("7.13.0-1", "7.14.0-3"))
    bazel.module("""
        rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
        rocm.install(name = "rocm", manifest = "//:accel.toml", lock = "//:accel.lock.json", expose = ["amdrocm-blas"])
        use_repo(rocm, "amdrocm-blas", "rocm")
    """)
    labels = [
        "@amdrocm-blas//:edited",
        "@rocm//amdrocm-blas:edited",
        "@rocm//amdrocm-blas-gfx942",
        "@rocm//amdrocm-llvm",
    ]
    bazel.write("BUILD.bazel", f'filegroup(name = "used", srcs = {json.dumps(labels)})')
    for series in ("7.13", "7.14"):
        manifest = f'packages = ["amdrocm-blas"]\n[rocm]\nrelease = "{series}"\ngfx = ["gfx942"]\n'
        manifest += (
            '[package.amdrocm-blas]\npatchelf.edited = { src = "lib/librocblas.so.5", soname = "libedited.so" }\n'
        )
        internet.lock_for(bazel, tool, manifest + trust)
        files = {file.name: str(file) for file in bazel.files("//:used")}
        assert "libedited.so" in files
        assert series in files["blas_lib_gfx942.kpack"] and series in files["ocml.bc"]
    assert bazel.files("@rocm//amdrocm-blas-host7.14:edited")[0].name == "libedited.so"


LOCKS = {
    "rocm": "zml-rocm-7.2.2/packages.lock.json",
    "therock": "zml-rocm-therock-7.14/packages.lock.json",
    "neuron": "zml-neuron-2025-08/packages.lock.json",
    "newer": "zml-neuron-2026-08/packages.lock.json",
    "noble": "distroless/v1-url-field.noble.lock.json",
}


@pytest.mark.bazel(9)
def test_real_locks_declare_their_repositories(bazel):
    module, expected = 'ext = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")\n', {}
    for hub, path in LOCKS.items():
        text = bazel.write(f"{hub}.json", shared(f"data/{path}").read_bytes()).read_text()
        module += f'ext.install(name = "{hub}", lock = "//:{hub}.json")\nuse_repo(ext, "{hub}")\n'
        for entry in json.loads(text)["packages"]:
            name = f"{hub}_{entry['name'].replace('+', '-p-')}_{entry['arch']}"
            expected[name] = (entry.get("urls") or [entry["url"]], entry["sha256"])
    bazel.module(module)

    aliases = bazel("query", "--output=build", "+".join(f"filter(':files$', @{hub}//...)" for hub in LOCKS)).stdout
    canonical = sorted(set(re.findall(r'"(@@[^"/]+)//:_default/files"', aliases)))
    declared = {}
    for text in bazel("mod", "show_repo", *canonical).stdout.split("## @@")[1:]:
        urls, digest = re.search(r"urls = (\[.*\])", text)[1], re.search(r'sha256 = "(\w+)"', text)[1]
        declared[re.split(r"rocm_packages[~+]", text.split(":")[0])[-1]] = (json.loads(urls), digest)
    assert declared == expected
