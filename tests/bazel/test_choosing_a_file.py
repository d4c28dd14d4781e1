"""Which file of a package a runtime takes, where several have one soname, or are one command."""

import json

from support.debs import Executable, Symlink
from support.elves import AARCH64_CC, run
from support.libs import executable, library
from support.project import USR_LIB, Project, load, returning


def saying(name, text, **options):
    return library(f"lib{name}.so.1", returning("which", text), **options)


def linked(folder, name, text, **options):
    return {
        f"{folder}/lib{name}.so.1.10": saying(name, text, **options),
        f"{folder}/lib{name}.so.1": Symlink(f"lib{name}.so.1.10"),
    }


PACKAGES = {
    "older": linked(USR_LIB, "older", "right") | {f"{USR_LIB}/libolder.so.1.9": saying("older", "wrong")},
    "newer": linked(USR_LIB, "newer", "right") | {f"{USR_LIB}/libnewer.so.1.11": saying("newer", "wrong")},
    "backup": linked(USR_LIB, "backup", "right") | {"lib/libbackup.so.1.bak": saying("backup", "wrong")},
    "cpu": linked(USR_LIB, "cpu", "right") | linked("usr/lib", "cpu", "wrong", cc=AARCH64_CC),
    "equal": linked(USR_LIB, "equal", "right") | linked("usr/lib", "equal", "right"),
    "hidden": {
        f"{USR_LIB}/libhidden.so.1": Symlink("hidden/fast/real.so.1"),
        f"{USR_LIB}/hidden/fast/real.so.1": saying("hidden", "right"),
        f"{USR_LIB}/hidden/libhidden.so.1": saying("hidden", "wrong"),
    },
    "colon": linked("opt/a:b/lib", "colon", "right") | {"opt/a:b/include/colon.h": ""},
}


def answers(project, names):
    bundle = project.bundle()
    return {name: load(bundle / f"lib/lib{name}.so.1", "which")[0] for name in names}


def test_the_link_decides_and_then_the_cpu(bazel, tool, serve):
    project = Project(bazel, tool, serve)
    for name, files in PACKAGES.items():
        project.apt.add(name, files=files)
    project.apt.add("tie", files=linked(USR_LIB, "tie", "one") | linked("usr/lib", "tie", "other"))
    project.lock(f"packages = {list(PACKAGES)}")
    assert answers(project, PACKAGES) == dict.fromkeys(PACKAGES, "right")

    # An earlier scan has no links. The newest version is then the best guess.
    path = bazel.workspace / "accel.lock.json"
    project.lock('packages = ["older", "backup", "tie"]')
    lock = json.loads(path.read_text())
    for package in lock["packages"]:
        for found in package["contents"]["libraries"]:
            del found["variant"]
    scanned = path.read_text()
    path.write_text(json.dumps(lock))
    assert answers(project, ["older", "backup"]) == {"older": "right", "backup": "right"}

    path.write_text(scanned)
    message = bazel.fails("build", "@hub//:runtime")
    assert "no link tells apart" in message and "/usr/lib/libtie.so.1.10" in message and f"{USR_LIB}/libtie" in message


def test_the_highest_bin_folder_decides_a_command(bazel, tool, serve):
    def ending(status):
        return Executable(executable(f"int main() {{ return {status}; }}"))

    project, real = Project(bazel, tool, serve), "lib/tool/version-2/real"
    files = {"usr/bin/tool": Symlink(f"../{real}"), f"usr/{real}": ending(2), "usr/lib/1/bin/tool": ending(1)}
    project.apt.add("tools", files=files | {"a/bin/tie": ending(3), "b/bin/tie": ending(4)})
    project.lock('packages = ["tools"]\n[runtime]\nprograms = ["tool"]')
    assert run(project.bundle() / "bin/tool").returncode == 2
    project.lock('packages = ["tools"]\n[runtime]\nprograms = ["tie"]')
    message = bazel.fails("build", "@hub//:runtime")
    assert "no link tells apart" in message and "a/bin/tie" in message and "b/bin/tie" in message
