"""What imports after `pip install` imports from `py_import` targets, and is the same file."""

import json
import subprocess
import sys

import pytest

from wheels.builders import wheel, write_all

# What setuptools writes for a namespace package in the style of pkg_resources.
NSPKG = (
    "import sys, types, os; p = os.path.join(sys._getframe(1).f_locals['sitedir'], 'old');"
    "m = sys.modules.setdefault('old', types.ModuleType('old')); m.__dict__.setdefault('__path__', []).append(p)\n"
)
EXTENDS = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"
IN_BOTH = {"CHANGELOG.md": "", "regular/__init__.py": "", "extended/__init__.py": EXTENDS}
MODULES = {
    "one": [
        "implicit/a",
        "regular/a",
        "extended/a",
        "old/a",
        "host/plugins/__init__",
        "host/__init__",
        "dsl/pkgs/cute",
    ],
    "two": [
        "implicit/b",
        "regular/b/__init__",
        "extended/b",
        "old/b",
        "host/plugins/extra",
        "dsl/pkgs/base",
        "libs/pkgs/core",
        "hook",
    ],
}
PTH_FILES = {
    "one": {"dsl.pth": "# A comment\ndsl/pkgs\nlibs/pkgs\nabsent\n", "one-nspkg.pth": NSPKG},
    "two": {"hook.pth": "import hook\n", "two-nspkg.pth": NSPKG},
}
REPORT = """
import importlib, importlib.metadata, json, sys

found = {"hooked": "hook" in sys.modules, "versions": [importlib.metadata.version(name) for name in ["one", "two"]]}
for name in sys.argv[1:]:
    try:
        found[name] = importlib.import_module(name).WHO
    except ImportError:
        found[name] = None
print(json.dumps(found))
"""
BUILD = """
load("@rules_accel//bazel:python.bzl", "py_import")
load("@rules_python//python:py_binary.bzl", "py_binary")

py_import(name = "one", wheel = "one-1-py3-none-any.whl")
py_import(name = "two", wheel = "two-1-py3-none-any.whl")
py_import(name = "both", wheel = "one-1-py3-none-any.whl", wheel_deps = ["two-1-py3-none-any.whl"])
py_binary(name = "apart", srcs = ["report.py"], main = "report.py", deps = [":one", ":two"])
py_binary(name = "together", srcs = ["report.py"], main = "report.py", deps = [":both"])
"""


@pytest.mark.bazel(7)
def test_the_same_modules_import(bazel, tmp_path):
    names = ["absent", "regular.absent", "shared"]
    for name, paths in MODULES.items():
        files = {f"{path}.py": f"WHO = '{name}/{path}'" for path in [*paths, "shared"]}
        files |= IN_BOTH | PTH_FILES[name] | {"CHANGELOG.md": name}
        write_all(bazel.workspace, wheel(f"{name}-1-py3-none-any.whl", files))
        names += [path.rpartition("pkgs/")[2].removesuffix("/__init__").replace("/", ".") for path in paths]
    bazel.write("report.py", REPORT)
    bazel.write("BUILD.bazel", BUILD)
    bazel.module()

    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    install = [sys.executable, "-m", "pip", "-q", "--python", python, "install", "--no-index", "--no-compile"]
    for name in ["two", "one"]:
        subprocess.run([*install, bazel.workspace / f"{name}-1-py3-none-any.whl"], check=True)
    expected = json.loads(subprocess.check_output([python, bazel.workspace / "report.py", *names]))
    assert [name for name, who in expected.items() if not who] == ["absent", "regular.absent"]

    assert "other content for `CHANGELOG.md`, `shared.py`" in bazel("build", "//:all").stderr
    for program in ["apart", "together"]:
        assert json.loads(subprocess.check_output([bazel.workspace / "bazel-bin" / program, *names])) == expected
