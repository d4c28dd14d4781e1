"""Runs every snippet of docs/guides/wheels.md, and examples/jax, against stand-ins."""

import ast
import json
import re
import shlex
import subprocess

import pytest

from support.debs import sha256
from support.full_run import slow
from support.inputs import ROOT, jax_wheel
from support.libs import library
from wheels.builders import LINUX, pair, plugin, wheel, wheelhouse, write_all

MANUAL = (ROOT / "docs/guides/wheels.md").read_text()
# A snippet that is added to the page stops this file from loading until it has a name, and so a test.
# test_python_runtime.py follows the first.
_, MODULE, PY_TEST, COMMAND, WORKSPACE, JAX_TABLES, NEURON_TABLES, PY_BINARY, PY_IMPORT = re.findall(
    r"^```\w+\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL
)
FLAG = "--@rules_python//python/config_settings:"


def redirected(text, github):
    """Points every rule and table in `text` at the stand-in."""
    attribute = f'github_api_url = "{github.api_url}"'
    text, rules = re.subn(r"(?=jaxlib_version =)", f"{attribute}, ", text)
    text, tables = re.subn(r"(?=github =)", f"{attribute}\n", text)
    assert rules or tables
    return text


def hub(bazel, tool, name, manifest, **env):
    bazel.write("accel.toml", manifest)
    bazel.module(f"""
        packages = use_extension("@rules_accel//bazel:extensions.bzl", "{name}_packages")
        packages.install(name = "{name}", manifest = "//:accel.toml", lock = "//:accel.lock.json")
        use_repo(packages, "{name}")
    """)
    tool("lock", cwd=bazel.workspace, env=env)


@slow
def test_the_example_with_the_real_wheels(bazel7, bazel9, github):
    files = {path.name: path.read_bytes() for path in map(jax_wheel, ("plugin", "pjrt"))}
    github.release("rocm-jax-v0.9.1", files)
    example = ROOT / "examples/jax"
    assert MODULE in (example / "MODULE.bazel").read_text()
    for bazel, command in [(bazel7, "test"), (bazel9, "build")]:
        for name in ("BUILD.bazel", "plugin_test.py"):
            bazel.write(name, (example / name).read_text())
        bazel.module(redirected(MODULE, github))
        assert "from release" in bazel(command, "//:plugin_test", "--test_output=errors").stderr
    (library,) = bazel9.workspace.glob("bazel-bin/plugin_test.runfiles/*/*/jax_plugins/xla_rocm7/xla_rocm_plugin.so")
    assert library.stat().st_size > 500_000_000

    github.requests.clear()
    write_all(bazel7.workspace / "dist", files)
    result = bazel7("test", "//:plugin_test", "--test_output=errors", "--nocache_test_results")
    assert f"from {bazel7.workspace}/dist" in result.stderr and github.requests == []


def test_from_a_workspace_file(bazel7, github):
    github.release("rocm-jax-v0.9.1", pair("0.9.1", "cp311"))
    bazel7.write(
        "WORKSPACE", f'local_repository(name = "rules_accel", path = "{ROOT}")\n{redirected(WORKSPACE, github)}'
    )
    bazel7.write("BUILD.bazel", PY_TEST)
    bazel7.write("plugin_test.py", "import jax_rocm7_pjrt, jax_rocm7_plugin\n")
    bazel7("test", "--config=workspace", "//:plugin_test", "--test_output=errors")


def test_the_command(tool, github):
    files = pair("0.9.1", "cp311")
    github.release("rocm-jax-v0.9.1", files)
    said = tool(*shlex.split(COMMAND)[1:], "--api-url", github.api_url).stdout
    assert ast.literal_eval(said.partition("pins = ")[2].rstrip(",\n")) == {
        sha256(files[asset["name"]]): [asset["browser_download_url"]] for asset in github.releases[0]["assets"]
    }


@pytest.mark.bazel(9)
def test_locked_wheels_select_on_python_and_download_lazily(bazel, tool, github):
    files = pair("0.9.1+rocm7.2.0", "cp311") | plugin("0.9.1+rocm7.2.0") | plugin("0.9.1+rocm7.2.0", "cp313t")
    py311, pjrt, py312, py313t = files
    github.release("rocm-jax-v0.9.1", files)
    bazel.write("BUILD.bazel", PY_IMPORT + 'platform(name = "arm", constraint_values = ["@platforms//cpu:aarch64"])')
    hub(bazel, tool, "rocm", redirected(JAX_TABLES, github).replace('"3.12"', '"3.12", "3.13-ft"'))
    github.requests.clear()

    (folder,) = bazel.files("//:plugin_unpacked_wheel")
    assert py311 in (folder / "jax_rocm7_plugin/__init__.py").read_text() and (folder / "jax_rocm7_pjrt").is_dir()
    assert sorted(github.downloads) == [pjrt, py311] and github.api_calls == []

    def selected(*flags):
        return bazel("cquery", "@rocm//jax-rocm7-plugin:whl", "--output=files", *flags, ok=None)

    assert py312 in selected(f"{FLAG}python_version=3.12.4").stdout
    assert py313t in selected(f"{FLAG}python_version=3.13", f"{FLAG}py_freethreaded=yes").stdout
    for flag in (f"{FLAG}python_version=3.13", "--platforms=//:arm"):
        assert "only for Python 3.11 on amd64, Python 3.12 on amd64, Python 3.13-ft on amd64" in selected(flag).stderr

    bazel.write("accel.toml", redirected(JAX_TABLES, github))
    assert "bazel run @rocm//:lock" in bazel.fails("build", "@rocm//jax-rocm7-plugin", "//:plugin")


def test_the_tables_lock_a_release_that_has_only_a_zip_of_post_releases(tool, github):
    files = pair("0.9.1.post5", "cp311") | plugin("0.9.1.post5")
    github.release("rocm-jax-v0.9.1", wheelhouse("wheelhouse_post5_generic_archs_theRock7.12", files))
    manifest = tool.folder / "accel.toml"
    manifest.write_text(redirected(JAX_TABLES, github).replace("0.9.1.*", "0.9.1"))
    assert "0.9.1.post5" in tool.fails("lock").split("hint:")[1]
    manifest.write_text(redirected(JAX_TABLES, github))
    tool("lock")
    locked = json.loads((tool.folder / "accel.lock.json").read_text())["wheels"]
    assert {wheel["filename"] for wheel in locked} == set(files)


def test_a_locked_wheel_from_a_private_wheelhouse(bazel7, tool, github):
    files = pair("0.9.1", "cp311") | plugin("0.9.1")
    github.private = True
    github.release("rocm-jax-v0.9.1", wheelhouse("wheelhouse_theRock7.14", files))
    hub(bazel7, tool, "rocm", redirected(JAX_TABLES, github), GITHUB_TOKEN="good-token")
    bazel7.env["GITHUB_TOKEN"] = "good-token"
    (file,) = bazel7.files("@rocm//jax-rocm7-pjrt:whl")
    assert file.read_bytes() == files[file.name]


def test_neurons_library_and_compiler(bazel7, tool, tmp_path):
    pjrt = {"libneuronxla/libneuronpjrt.so": library("libneuronpjrt.so")}
    for project, files in [
        ("libneuronxla", wheel("libneuronxla-2.2.4410.0+835a67fb-py3-none-linux_x86_64.whl", pjrt)),
        ("neuronx-cc", wheel(f"neuronx_cc-2.19.8089.0+8ab9f450-cp311-cp311-{LINUX}.whl")),
    ]:
        write_all(tmp_path / project, files | {"index.html": f'<a href="{next(iter(files))}">'.encode()})
    # In place of a `[neuron]` release, whose choice of index and versions tests/lock covers.
    manifest = NEURON_TABLES.replace("[[wheel]]", f'[[wheel]]\nindex = "{tmp_path.as_uri()}"')
    manifest += '[package.libneuronxla.filegroup]\nboth.srcs = [":pjrt", "libneuronxla/__init__.py"]\n'
    manifest += 'missing.srcs = ["libneuronxla/absent.so"]\n'
    bazel7.write("BUILD.bazel", PY_BINARY)
    bazel7.write("compile.py", "import neuronx_cc\nprint(neuronx_cc.FILE)\n")
    hub(bazel7, tool, "neuron", manifest)

    assert "cp311" in bazel7("run", "//:compile", f"{FLAG}python_version=3.12").stdout
    both = {file.name: file for file in bazel7.files("@neuron//libneuronxla:both")}
    assert set(both) == {"libneuronpjrt.so", "__init__.py"}
    assert b"rpath: [$ORIGIN]" in subprocess.check_output(["readelf", "-d", both["libneuronpjrt.so"]])
    assert "no file `libneuronxla/absent.so`" in bazel7.fails("build", "@neuron//libneuronxla:missing")
