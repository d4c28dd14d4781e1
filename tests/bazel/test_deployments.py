"""examples/rocm and examples/neuron, whole, and the real locks of the deployments that they follow."""

import json
import re
import tomllib

import pytest

from support.debs import sha256, tarball
from support.inputs import ROOT, shared
from support.libs import library
from support.project import installed, load

OPENS = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>\n"
OPENS += 'void* opens(char* name) { return name[0] ? dlopen(name, RTLD_NOW) : fopen64(name, "r"); }'
PREFIXES = {"rocm": "opt/rocm-7.2.2", "neuron": "opt/aws/neuron"}
SYSTEM_FOLDERS = ("opt/", "usr/", "lib/x86_64-linux-gnu/")


def declared(manifest):
    """Each declared target: its package, its name and its table."""
    for package, kinds in manifest["package"].items():
        for targets in kinds.values():
            yield from ((package, name, table) for name, table in targets.items())


def generated(pattern, prefix):
    """Files that a path or glob matches. A library is a real one that opens others."""
    path = pattern.replace("**", "deep").replace("*", "any")
    folder, _, name = (path if path.startswith(SYSTEM_FOLDERS) else f"{prefix}/{path}").rpartition("/")
    if name == "libncfw.so":
        return {f"{folder}/{name}": library("libncfw.so.2")}
    return installed(folder, name, OPENS) if ".so" in name else {f"{folder}/{name}": ""}


def deploy(project, vendor):
    """Copies an example, with generated packages in place of its vendor's. Returns its targets."""
    example, bazel = ROOT / "examples" / vendor, project.bazel
    for path in example.rglob("*"):
        if path.is_file() and path.suffix != ".lock":
            bazel.write(path.relative_to(example), path.read_bytes())
    text = (example / "accel.toml").read_text()
    manifest = tomllib.loads(text)
    packages = {name: {} for name in manifest["packages"]}
    for package, _, table in declared(manifest):
        for pattern in table.get("srcs", []) + table.get("hdrs", []) + [table.get("src", ":")]:
            packages.setdefault(package, {}).update({} if pattern[0] == ":" else generated(pattern, PREFIXES[vendor]))
    for name, files in packages.items():
        project.apt.add(name, files=files, depends=", ".join(set(packages) - set(manifest["packages"])) or name)
    text = re.sub(r"^(release|distro|instance) = .*\n", "", text, flags=re.MULTILINE)
    project.lock(text, source_keys=f'strip_prefix = "{PREFIXES[vendor]}"')

    module = (example / "MODULE.bazel").read_text().replace('"../.."', f'"{ROOT}"')
    stand_ins = {"amdgpu.ids": b"ids", "tar.gz": tarball({"libpjrt_rocm.so": library("libpjrt_rocm.so", OPENS)}, "gz")}
    for ending, content in stand_ins.items():
        project.apt.write(ending, content)
        pin = f'sha256 = "{sha256(content)}",\n    url = "{project.server.url}/{ending}"'
        module = re.sub(rf'sha256 = "\w+",\n    url = "https://[^"]*{ending}[^"]*"', pin, module)
    bazel.write("MODULE.bazel", module)
    return [f"@{vendor}//{package}:{name}" for package, name, _ in declared(manifest)]


@pytest.mark.parametrize(("vendor", "count", "user"), [("rocm", 47, "libamdhip64.so.7"), ("neuron", 6, "libnrt.so.1")])
def test_every_target_builds(project, vendor, count, user):
    targets = deploy(project, vendor)
    assert len(targets) == count
    assert "use_repo" not in project.bazel("build", *targets, f"@libpjrt_{vendor}//...").stderr
    if project.bazel.has_real_rules:
        _, mapped = load(project.bundle("//:sandbox") / "lib" / user)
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


LOCKS = {
    "rocm": "zml-rocm-7.2.2/packages.lock.json",
    "therock": "zml-rocm-therock-7.14/packages.lock.json",
    "neuron": "zml-neuron-2025-08/packages.lock.json",
    "newer": "zml-neuron-2026-08/packages.lock.json",
    "noble": "distroless/v1-url-field.noble.lock.json",
}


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
