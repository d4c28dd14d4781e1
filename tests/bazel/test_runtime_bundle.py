"""`runtime_bundle` and `runtime_bundle_test`."""

import pytest

from ship.image import file_names
from support.libs import executable, library
from support.project import USR_LIB, installed, load, returning

BUILD = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle", "runtime_bundle_test")

runtime_bundle(
    name = "mine",
    runtime = "@hub//:runtime",
    srcs = ["plugin.so", "libbase.so.1"],
    binaries = ["program"],
    data = {"notes.txt": "share/mine"},
)
runtime_bundle_test(name = "mine_test", bundle = ":mine", args = ["--json"])
runtime_bundle(name = "strict", runtime = "@hub//:runtime", srcs = ["plugin.so"], complete = False)
"""
PLUGIN = "const char* name(void); const char* ask(void) { return name(); }"
FINDS_ROCM_PATH = """
load("@rules_cc//cc:cc_test.bzl", "cc_test")
cc_test(
    name = "finds_rocm_path",
    srcs = ["finds.c"],
    data = [":mine"],
    env = {"ROCM_PATH": "$(ROCM_PATH)", "RLOCATION": "$(RUNTIME_RLOCATIONPATH)"},
    toolchains = [":mine"],
)
"""
FINDS = """
#include <stdlib.h>
int main() { return system("test -f $ROCM_PATH/share/mine/notes.txt && $TEST_SRCDIR/$RLOCATION/bin/program") != 0; }
"""


@pytest.mark.bazel(7)
def test_a_users_files_pull_in_what_they_need(project):
    apt, bazel = project.apt, project.bazel
    base = installed(USR_LIB, "libbase.so.1", returning("whose", "the lock's")) | installed(USR_LIB, "libown.so.1")
    apt.add("base", files=base, depends="rocblas, unused")
    rocblas = installed(USR_LIB, "librocblas.so.5", returning("name", "rocblas"), ["libown.so.1"])
    apt.add("rocblas", files=rocblas | {f"{USR_LIB}/rocblas/library/a.dat": "kernels"})
    apt.add("unused", files=installed(USR_LIB, "libunused.so.1"))
    project.lock('packages = ["base"]')
    bazel.write("plugin.so", library("", PLUGIN, ("librocblas.so.5",), ("-Wl,-rpath,/opt/rocm/lib",)))
    bazel.write("libbase.so.1", library("libbase.so.1", returning("whose", "the user's")))
    bazel.write("program", executable("int main() {}")).chmod(0o755)
    bazel.write("notes.txt", "")
    bazel.write("finds.c", FINDS)
    bazel.write("BUILD.bazel", BUILD + (FINDS_ROCM_PATH if bazel.has_real_rules else ""))

    error = bazel.fails("build", "//:strict")
    assert "librocblas.so.5" in error and "rocblas" in error.replace("librocblas", "") and project.fetched == ["base"]

    bundle = project.bundle("//:mine")
    assert load(bundle / "lib/libbase.so.1", "whose")[0] == "the user's"
    assert load(bundle / "lib/plugin.so", "ask")[0] == "rocblas"
    added = {str(path.relative_to(bundle / "extra")) for path in bundle.glob("extra/**/*") if path.is_file()}
    assert "lib/librocblas.so.5\n" in (bundle / "extra/added.txt").read_text()
    assert added == {"added.txt", "lib/librocblas.so.5", "lib/librocblas.so", "lib/rocblas/library/a.dat"}
    bazel("test", "//:all", "--build_tests_only")
    assert bazel("run", "//:mine_test").stdout.count('"findings"') == 1


@pytest.mark.parametrize("runtime", ['":renamed"', 'select({"//conditions:default": "@hub//:runtime"})'])
def test_the_runtime_may_be_an_alias_or_a_select(project, runtime):
    project.apt.add("base", files=installed(USR_LIB, "libbase.so.1"), depends="more")
    project.apt.add("more", files=installed(USR_LIB, "libmore.so.1", returning("name", "more")))
    project.lock('packages = ["base"]')
    project.bazel.write("plugin.so", library("", PLUGIN, ("libmore.so.1",)))
    project.bazel.write(
        "BUILD.bazel",
        f"""
        load("@rules_accel//bazel:defs.bzl", "runtime_bundle")
        alias(name = "renamed", actual = "@hub//:runtime")
        runtime_bundle(name = "aliased", runtime = {runtime}, srcs = ["plugin.so"])
        """,
    )
    assert load(project.bundle("//:aliased") / "lib/plugin.so", "ask")[0] == "more"


@pytest.mark.bazel(7)
def test_a_files_name_need_not_be_ascii(project):
    project.apt.add("base", files=installed(USR_LIB, "libbase.so.1"))
    project.lock('packages = ["base"]')
    project.bazel.write("libé.so", library("libé.so"))
    project.bazel.write(
        "BUILD.bazel",
        """
        load("@rules_accel//bazel:defs.bzl", "runtime_bundle", "runtime_tar")
        runtime_bundle(name = "accented", runtime = "@hub//:runtime", srcs = ["libé.so"])
        runtime_tar(name = "tar", bundle = ":accented", prefix = "é")
        """,
    )
    assert "é/lib/libé.so" in file_names(*project.bazel.files("//:tar"))
