"""A linked library finds the data beside it, however it looks for itself and wherever the program is."""

import itertools
import shutil
import subprocess
import sys

import pytest

from ship.test_runfiles import packaged
from support.libs import finding_itself
from support.project import USR_LIB, Project, installed

WAYS = ("dladdr", "first", "last")
ORDERS = list(itertools.permutations(WAYS))
# A library looks in its constructor too, before any other has had a chance to prepare for it.
LOOKS = """
static int early;
__attribute__((constructor)) static void start(void) { early = !!beside("WAY/data"); }
int by_WAY(void) { return early && beside("WAY/data") && beside("../share/WAY/data"); }
"""
ASKS = """
int by_dladdr(void), by_first(void), by_last(void);
int found(void) { return 100 * by_dladdr() + 10 * by_first() + by_last(); }
"""
BUILD = f"""
load("@rules_accel//bazel:defs.bzl", "runtime_bundle")
load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

[(
    cc_library(name = "asks%d" % n, srcs = ["asks.c"], deps = ["@hub//:" + way for way in order]),
    cc_binary(name = "main%d" % n, srcs = ["main.c"], deps = [":asks%d" % n]),
    cc_shared_library(name = "shared%d" % n, deps = [":asks%d" % n]),
    cc_binary(name = "through%d" % n, srcs = ["main.c"], dynamic_deps = [":shared%d" % n], deps = [":asks%d" % n]),
    cc_binary(name = "module%d.so" % n, srcs = ["asks.c"], linkshared = True, deps = ["@hub//:" + way for way in order]),
) for n, order in enumerate({ORDERS})]

runtime_bundle(name = "app", binaries = [":main%d" % n for n in range({len(ORDERS)})], runtime = "@hub//:runtime")
"""
IMPORT = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).found())"


def printed(*argv):
    return subprocess.check_output(argv, env={}, cwd="/", text=True).strip()


@pytest.mark.bazel(7)
def test_each_way_of_looking_in_each_link_order_and_layout(real_bazel, tool, serve, tmp_path):
    project, tables = Project(real_bazel, tool, serve), ""
    for way in WAYS:
        # One library needs another, so the loader may meet that one before its forwarder.
        needed = ["liblast.so.1"] * (way == "first")
        source = finding_itself(f"lib{way}.so", way) + LOOKS.replace("WAY", way)
        files = installed(USR_LIB, f"lib{way}.so.1", source, needed, flags=("-Wl,--default-symver",))
        project.apt.add(way, files=files | {f"{USR_LIB}/{way}/data": "", f"usr/share/{way}/data": ""})
        for to, origin in [(f"lib/{way}", f"LIB/{way}"), (f"share/{way}", f"share/{way}")]:
            tables += f'[[runtime.data]]\nto = "{to}"\nfrom = ["{origin}"]\nby = ["lib{way}"]\n'
    project.lock(f"packages = {list(WAYS)}\n{tables}")
    real_bazel.write("asks.c", ASKS)
    real_bazel.write("main.c", '#include <stdio.h>\nint found(void);\nint main(void) { printf("%d", found()); }')
    real_bazel.write("BUILD.bazel", BUILD)
    real_bazel("build", "//...", "--nolegacy_external_runfiles")
    built, bundle = real_bazel.workspace / "bazel-bin", project.bundle("//:app", "--nolegacy_external_runfiles")

    answers = {}
    for n in range(len(ORDERS)):
        answers[f"bundle {n}"] = printed(bundle / f"bin/main{n}")
        for name, start in [(f"main{n}", ()), (f"through{n}", ()), (f"module{n}.so", (sys.executable, "-c", IMPORT))]:
            copy = packaged(built / name, tmp_path / name)
            places = [built / name, built / f"{name}.runfiles/_main/{name}", f"{copy}.runfiles/_main/{name}", copy]
            answers |= {str(place): printed(*start, place) for place in places}
            shutil.rmtree(tmp_path / name)
    assert {place: answer for place, answer in answers.items() if answer != "111"} == {}
