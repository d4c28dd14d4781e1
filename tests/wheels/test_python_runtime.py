"""A Python program that depends on a hub's `:python`, on a host that has the same libraries."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from ship.image import contained, python_root
from support.docs import snippet
from support.elves import write
from support.full_run import slow
from support.libs import executable, finding_itself, library
from support.needs import need_namespaces
from support.project import USR_LIB, Project, installed, returning
from wheels.builders import LINUX, wheel, write_all

VERSIONED = ("-Wl,--default-symver",)
HIP = returning("whose", "ours") + "int count(void) { static int n; return ++n; }"
# This machine has only the second.
GENERAL = ["libgeneral.so.1", "libz.so.1"]
BUILD = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle")
load("@rules_accel//bazel:python.bzl", "py_import")
load("@rules_python//python:defs.bzl", "py_binary", "py_library")

# As rules_python's `pip` offers a wheel.
py_library(name = "from_pip", data = glob(["site-packages/**"]), imports = ["site-packages"])
py_library(name = "customised", srcs = ["own/sitecustomize.py"], imports = ["own"])
py_binary(name = "main", srcs = ["main.py"], deps = [":from_pip", "@hub//:python", ":customised"])

runtime_bundle(name = "bundle", srcs = ["libmine.so"], runtime = "@hub//:runtime")
py_import(name = "edited", wheel = glob(["*.whl"])[0], runtime = ":bundle")
py_binary(name = "twice", srcs = ["twice.py"], deps = [":from_pip", ":edited"])

runtime_bundle(name = "other", srcs = ["libamdhip64.so.7"], complete = False, runtime = "@hub//:runtime")
py_import(name = "elsewhere", wheel = "pure/pure-1-py3-none-any.whl", runtime = ":other")
py_binary(name = "mixed", srcs = ["train.py"], main = "train.py", deps = [":elsewhere", "@hub//:python"])
py_binary(name = "alike", srcs = ["train.py"], main = "train.py", deps = [":edited", "@hub//:python"])
"""
MAIN = """
import ctypes, json, os, subprocess, sys
import probe

def text(library, function):
    function = getattr(ctypes.CDLL(library), function)
    function.restype = ctypes.c_char_p
    return function().decode()

os.chdir("/")
folder, root = os.path.dirname(probe.__file__), os.environ["ROCM_PATH"]
# The module comes first, so that its needs are the first names that the loader searches for.
found = {"module": text(f"{folder}/ext.so", "ask"), "root": root, "customised": sys.is_customised}
found["data"] = [ctypes.CDLL(f"lib{name}.so{end}").has_data() for name, end in [("rocblas", ".5"), ("hipblaslt", "")]]
names = ["libamdhip64.so", "libamdhip64.so.7", f"{root}/lib/libamdhip64.so"]
found["counts"] = [ctypes.CDLL(name).count() for name in names]
found["program"] = subprocess.check_output([f"{folder}/program"], text=True)
if sys.argv[1:] != ["child"]:
    found["child"] = json.loads(subprocess.check_output([sys.executable, __file__, "child"]))
    found["given"] = [*sys.argv[1:], sys.stdin.read()]
print(json.dumps(found))
"""
PROGRAM = r"""
#include <dlfcn.h>
#include <stdio.h>
const char* whose(const char* name) {
  const char* (*function)(void) = dlsym(dlopen(name, RTLD_NOW), "whose");
  return function ? function() : "system";
}
int main(void) {
  printf("%s %s %s ", whose("libamdhip64.so.7"), whose("libgeneral.so.1"), whose("libz.so.1"));
  FILE* self = fopen("/proc/self/exe", "r");
  fseek(self, -7, SEEK_END);
  for (int c; (c = getc(self)) != EOF;) putchar(c);
}
"""
TWICE = """
import ctypes, os, probe
ask = ctypes.CDLL(os.path.dirname(probe.__file__) + "/stubborn.so").ask
ask.restype = ctypes.c_char_p
assert ask() == b"ours"
print(ctypes.CDLL(os.path.dirname(probe.__file__) + "/plugins/plugin.so").plug(), ctypes.CDLL("libmine.so").mine())
print(ctypes.CDLL("libhipextra.so").count(), probe.__file__, os.environ["ROCM_PATH"])
print(open(os.path.dirname(probe.__file__) + "/program", "rb").read()[-7:].decode())
"""


def reading_data(name, way):
    return finding_itself(f"{name}.", way) + f'int has_data(void) {{ return !!beside("{name}/library/a.dat"); }}'


def probe_wheel(folder, host):
    """Its module links the versioned symbols of HIP, and its plugin a library that it has no path to.

    `stubborn.so` has the host's folder as DT_RPATH, which only an edit can overrule.
    """
    source = "const char* whose(void); const char* ask(void) { return whose(); }"
    hip = write(folder / "libamdhip64.so.7", library("libamdhip64.so.7", HIP, flags=VERSIONED))
    flags = (f"-Wl,--enable-new-dtags,-rpath,{host}/lib", "-xnone", str(hip))
    return {
        "probe/stubborn.so": library("", source, (), (f"-Wl,--disable-new-dtags,-rpath,{host}/lib", *flags[1:])),
        "probe/ext.so": library("", source, ("librocblas.so.5",), flags),
        "probe/extra.so": library("", "", ("libhipextra.so.1",)),
        "probe/program": executable(PROGRAM) + b"payload",
        "probe/_C/libcore.so": library("libcore.so", "int core(void) { return 7; }"),
        "probe/plugins/plugin.so": library("", "int core(void); int plug(void) { return core(); }", ("libcore.so",)),
        "probe.libs/libamdhip64-0123abcd.so.7": library("libamdhip64-0123abcd.so.7"),
    }


@pytest.mark.bazel(7)
def test_a_program_and_its_children_use_the_runtime(bazel, tool, serve, tmp_path):
    project, host = Project(bazel, tool, serve), tmp_path / "opt/rocm"
    general = [installed(USR_LIB, name, returning("whose", "ours")) for name in GENERAL]
    project.apt.add("general", files=general[0] | general[1])
    project.apt.add("extra", files=installed(USR_LIB, "libhipextra.so.1", HIP))
    hip = installed(USR_LIB, "libamdhip64.so.7", HIP, GENERAL, flags=VERSIONED)
    project.apt.add("hip", files=hip, depends="general, extra")
    files = {f"{USR_LIB}/{name}/library/a.dat": "" for name in ["rocblas", "hipblaslt"]}
    files |= installed(USR_LIB, "librocblas.so.5", reading_data("rocblas", "last"), ["libamdhip64.so.7"])
    files |= installed(USR_LIB, "libhipblaslt.so.1", reading_data("hipblaslt", "first"))
    project.apt.add("blas", files=files, depends="hip")
    project.lock('packages = ["blas"]')
    for name in ["libamdhip64.so", "libamdhip64.so.7", "libgeneral.so.1"]:
        write(host / "lib" / name, library(name, returning("whose", "theirs"), flags=VERSIONED))

    write_all(bazel.workspace, wheel(f"probe-1-py3-none-{LINUX}.whl", probe_wheel(tmp_path, host)))
    tool("unpack", *bazel.workspace.glob("*.whl"), "--out", bazel.workspace / "site-packages")
    (bazel.workspace / "site-packages/probe/program").chmod(0o755)
    bazel.write("libmine.so", library("libmine.so", "int mine(void) { return 8; }", ("libhipextra.so.1",)))
    bazel.write("libamdhip64.so.7", library("libamdhip64.so.7", HIP, flags=VERSIONED))
    write_all(bazel.workspace / "pure", wheel("pure-1-py3-none-any.whl"))
    bazel.write("own/sitecustomize.py", "import sys; sys.is_customised = True")
    for name, text in {"main.py": MAIN, "twice.py": TWICE}.items():
        bazel.write(name, text)
    bazel.write("train.py", "import ctypes; print(ctypes.CDLL('libamdhip64.so').count())")
    manual = snippet("guides/wheels.md", "train.py", {"@pypi//hip_python": ":from_pip", "@rocm": "@hub"})
    bazel.write("BUILD.bazel", BUILD + manual)
    built = bazel("build", "//:all").stderr
    assert "probe.libs/libamdhip64-0123abcd.so.7 is a second copy of the runtime's lib/libamdhip64.so.7" in built

    main, tree = (bazel.workspace / "bazel-bin").resolve() / "main", bazel.workspace / "bazel-bin/main.runfiles"
    (runtime,) = tree.resolve().glob("*hub/runtime")
    env = {"PATH": os.defpath, "ROCM_PATH": str(host), "LD_LIBRARY_PATH": f"{host}/lib"}

    def check(*command, is_customised=True, **options):
        options = {"env": env, "input": "typed", "capture_output": True, "text": True} | options
        result = subprocess.run([*command, "a b", ""], check=False, **options)
        assert result.stderr == ""
        found = json.loads(result.stdout)
        # A child's own zlib and the like stay the host's.
        expected = {"module": "ours", "data": [1, 1], "counts": [1, 2, 3], "program": "ours ours system payload"}
        expected |= {"root": str(runtime), "customised": is_customised}
        assert found == expected | {"child": expected, "given": ["a b", "", "typed"]}

    assert subprocess.check_output([main.with_name("train")], env=env) == b"1\n"
    check(main)
    check(main, cwd=tree / "_main", env=env | {"ROCM_PATH": f"../{runtime.parent.name}/runtime"})

    # An image may set the search path that an embedded interpreter asks for, over a base with its own ROCM_PATH.
    ours = [f"{runtime}.by_name", f"{runtime}.by_name/general/libgeneral.so.1"]
    check(main, env=env | {"LD_LIBRARY_PATH": ":".join(ours)})

    # rules_python 1.x starts a venv, whose `.pth` file puts the imports after the standard library.
    imports = [tree / "_main/site-packages", *tree.glob("*/_python/python_accel_runtime"), *tree.glob("*/bazel/site")]
    for number, python in enumerate(["/usr/bin/python3", sys.executable]):
        venv = tmp_path / f"venv{number}"
        subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
        folders = [str(path).replace(str(tree), str(tree.resolve())) for path in imports]
        (packages,) = venv.glob("lib/*/site-packages")
        (packages / "bazel.pth").write_text(f"import sys; sys.path += {folders}; sys.is_customised = False\n")
        check(venv / "bin/python", tree / "_main/main.py", is_customised=False)

    # The manual's remedy, for a start that imports no `sitecustomize`.
    late = f"import sys; sys.path += {folders}; import rules_accel_site; exec(open('train.py').read())"
    assert subprocess.check_output([sys.executable, "-S", "-c", late], env=env, cwd=bazel.workspace) == b"1\n"

    # A program that only holds an interpreter is never started again. It works once it has what it asks for.
    embedder = [shutil.copy("/usr/bin/python3", tmp_path / "embedder"), "-S", "-c", late]
    result = subprocess.run(embedder, env=env, cwd=bazel.workspace, capture_output=True, text=True, check=False)
    (wanted,) = re.findall(r"is embedded or privileged; start it with LD_LIBRARY_PATH=(.*)", result.stderr)
    assert subprocess.check_output(embedder, env=env | {"LD_LIBRARY_PATH": wanted}, cwd=bazel.workspace) == b"1\n"

    said = subprocess.check_output([bazel.workspace / "bazel-bin/twice"], env=env, text=True).split()
    assert said[:3] == ["7", "8", "1"] and "/edited_unpacked_wheel/" in said[3] and said[4].endswith("/_main/bundle")
    assert said[5] == "payload"

    for name, warns in {"mixed": True, "alike": False}.items():
        result = subprocess.run([main.with_name(name)], env=env, capture_output=True, text=True, check=True)
        assert (result.stdout, result.stderr.count("warning: this process may load both")) == ("1\n", warns)
        assert ("/other/lib/libamdhip64.so.7" in result.stderr) == warns


@slow
def test_libraries_open_by_name_on_glibc_2_31(bazel8, tool, serve, tmp_path):
    need_namespaces()
    project, root = Project(bazel8, tool, serve), python_root(tmp_path / "root", "bullseye")
    project.apt.add("general", files=installed(USR_LIB, GENERAL[0], "int general(void) { return 7; }"))
    project.apt.add("hip", files=installed(USR_LIB, "libamdhip64.so.7", HIP, GENERAL[:1]), depends="general")
    project.lock('packages = ["hip"]')
    train = """
        from ctypes import CDLL
        print(CDLL("libamdhip64.so").count(), CDLL("libamdhip64.so.7").count(), CDLL("libgeneral.so.1").general())
    """
    bazel8.write("train.py", train)
    manual = snippet("guides/wheels.md", "train.py", {'"@pypi//hip_python",': "", "@rocm": "@hub"})
    bazel8.write("BUILD.bazel", 'load("@rules_python//python:defs.bzl", "py_binary")\n' + manual)
    bazel8("build", "//:train")
    subprocess.run(["cp", "-rL", *bazel8.workspace.glob("bazel-bin/train*"), root], check=True)
    (root / "proc").mkdir()
    assert subprocess.check_output(contained(root, "/train"), env={"PATH": os.defpath}) == b"1 2 7\n"
