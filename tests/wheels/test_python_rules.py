"""`py_import` and `py_binary_with_script` in real Bazel."""

import pytest

from support.debs import zipped
from support.full_run import slow
from support.libs import library
from wheels.builders import wheel, write_all

LOADS = """
load("@rules_accel//bazel:python.bzl", "py_binary_with_script", "py_import")
load("@rules_python//python:py_library.bzl", "py_library")
load("@rules_python//python:py_test.bzl", "py_test")
"""


def workspace(bazel, build, files):
    write_all(bazel.workspace, files)
    bazel.write("BUILD.bazel", LOADS + build)
    bazel.module()


def test_an_import_behaves_like_an_install(bazel):
    flags = ("-Wl,-rpath,$ORIGIN/../b/lib",)
    front = library("liba.so", "int b(void); int a(void) { return b() + 1; }", ("libb.so",), flags)
    a = {"a/liba.so": front, "a/sub/BUILD": "", "a/sub/odd name é.txt": "kept", "space/a.py": ""}
    a |= {"a-1.data/purelib/spread.py": "", "a-1.data/scripts/tool": "#!/bin/sh\necho ran\n"}
    files = wheel("a-1-py3-none-any.whl", a) | wheel("c-1-py3-none-any.whl", {"space/c.py": ""})
    files |= wheel("b-1-py3-none-any.whl", {"b/lib/libb.so": library("libb.so", "int b(void) { return 41; }")})
    files |= wheel("d-1-py3-none-any.whl") | {"extra.zip": zipped({"a/extra.txt": "zipped"})}
    bazel.write("pip/site-packages/e/__init__.py", "")
    bazel.write(
        "use_test.py",
        """
        import ctypes, importlib.metadata, os, pathlib, subprocess
        import a, b, d, e, space.a, space.c, spread

        root = pathlib.Path(a.__file__).parent.parent
        assert "LD_LIBRARY_PATH" not in os.environ
        assert ctypes.CDLL(str(root / "a/liba.so")).a() == 42
        assert {pathlib.Path(module.__file__).parent.parent for module in (b, d, e)} == {root}
        assert (root / "a/sub/odd name é.txt").read_text() == "kept"
        assert (root / "a/extra.txt").read_text() == "zipped"
        files = {file.name: file.locate() for file in importlib.metadata.files("a")}
        assert all(path.exists() for path in files.values())
        assert subprocess.check_output([files["tool"]]) == b"ran\\n"
        """,
    )
    build = """
py_import(name = "c", wheel = "c-1-py3-none-any.whl")
py_import(name = "d", wheel = "d-1-py3-none-any.whl")
py_library(name = "e", srcs = ["pip/site-packages/e/__init__.py"])
py_import(
    name = "a",
    wheel = "a-1-py3-none-any.whl",
    deps = [":c"],
    wheel_deps = ["b-1-py3-none-any.whl", ":d", ":e"],
    zip_deps = ["extra.zip"],
    testonly = True,
)
py_test(name = "use_test", srcs = ["use_test.py"], deps = [":a"])
"""
    workspace(bazel, build, files)
    bazel("test", "//:use_test", "--test_output=errors", env={"LD_LIBRARY_PATH": None})


@slow
def test_a_wheel_with_more_members_than_a_plain_zip_can_count(bazel7):
    files = wheel("a-1-py3-none-any.whl", {f"a/{n // 256}/{n}.txt": "" for n in range(65_536)})
    workspace(bazel7, 'py_import(name = "a", wheel = "a-1-py3-none-any.whl")', files)
    (folder,) = bazel7.files("//:a_unpacked_wheel")
    assert len(list(folder.glob("a/*/*.txt"))) == 65_536


@pytest.mark.bazel(9)
def test_faults_name_their_cause(bazel):
    files = wheel("bad-1-py3-none-any.whl", {"bad/core.py": "good"}, tampered={"bad/core.py": "evil"})
    files |= wheel("a-1-py3-none-any.whl") | {"extra.zip": zipped({})}
    bazel.write("site-packages/a", "a file")
    build = """
py_import(name = "corrupt", wheel = "bad-1-py3-none-any.whl")
py_import(name = "misplaced", wheel = "a-1-py3-none-any.whl", wheel_deps = ["extra.zip"])
py_import(name = "clash", wheel = "a-1-py3-none-any.whl", wheel_deps = ["site-packages/a"])
py_import(name = "for_tests", wheel = "a-1-py3-none-any.whl", testonly = True)
py_library(name = "product", deps = [":for_tests"])
"""
    workspace(bazel, build, files)
    error = bazel.fails("build", "--keep_going", "//:all")
    assert "bad/core.py" in error and "RECORD" in error
    assert "Put a zip in zip_deps" in error
    assert "a file where the other has a folder, at `a`" in error
    assert "depends on testonly target '//:for_tests'" in error


SETTINGS = """
FLAGS = "@rules_python//python/config_settings:"
config_setting(name = "script", flag_values = {FLAGS + "bootstrap_impl": "script"})
config_setting(name = "v3.12", flag_values = {FLAGS + "python_version": "3.12"})
py_library(
    name = "marks",
    data = select({":script": ["script.mark"], "//conditions:default": []}) +
           select({":v3.12": ["3.12.mark"], "//conditions:default": []}),
)
py_binary_with_script(name = "plain", srcs = ["src/plain.py"], deps = [":marks"])
py_binary_with_script(
    name = "pinned",
    srcs = ["src/plain.py"],
    main = "src/plain.py",
    python_version = "3.12",
    deps = [":marks"],
    data = ["input.txt"],
    args = ["$(location input.txt)"],
    env = {"GREETING": "hello"},
)
py_library(name = "takes_py_info", deps = [":pinned"])
genrule(name = "as_tool", outs = ["said.txt"], tools = [":plain"], cmd = "$(location :plain) tool >$@")
"""


def with_settings(bazel):
    bazel.write("src/plain.py", "import os, sys\nprint(os.environ.get('GREETING'), *sys.argv[1:])\n")
    workspace(bazel, SETTINGS, dict.fromkeys(["script.mark", "3.12.mark", "input.txt"], b""))


@pytest.mark.bazel(7)
def test_the_binary_and_its_dependencies_get_the_flags(bazel):

    def marks(name, *flags):
        (program,) = bazel.files(f"//:{name}", *flags)
        return sorted(path.stem for path in program.with_suffix(".runfiles").glob("*/*.mark"))

    with_settings(bazel)
    assert marks("plain") == ["script"]
    assert marks("pinned") == ["3.12", "script"]
    assert marks("plain", "--@rules_python//python/config_settings:python_version=3.12") == ["3.12", "script"]
    bazel("build", "//:takes_py_info")


@pytest.mark.bazel(7)
def test_the_binary_runs(bazel):
    with_settings(bazel)
    assert bazel("run", "//:pinned").stdout == "hello ./input.txt\n"
    assert bazel.files("//:as_tool")[0].read_text() == "None tool\n"
