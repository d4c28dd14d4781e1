"""What a bundle does to programs and data that are not plain dynamically linked files."""

import pytest

from support.elves import output, write
from support.libs import executable, library
from support.project import USR_LIB, Project, installed, load, returning

BUILD = """
load("@rules_accel//bazel:defs.bzl", "runtime_bundle")
load(":tree.bzl", "tree")

tree(name = "plugins", srcs = ["plugin.so", "libhelper.so", "static"])
runtime_bundle(
    name = "app",
    binaries = ["static", "static-pie", "script", "packed"],
    data = {":plugins": "share", "plugin.so": "share/one", "libhelper.so": "share/one"},
    runtime = "@hub//:runtime",
)
runtime_bundle(name = "wrong", binaries = ["tree.bzl"], runtime = "@hub//:runtime", tags = ["manual"])
"""
TREE = """
def _impl(ctx):
    out = ctx.actions.declare_directory(ctx.label.name)
    arguments = [out.path] + [file.path for file in ctx.files.srcs]
    ctx.actions.run_shell(command = 'to=$1; shift; cp "$@" $to', arguments = arguments, inputs = ctx.files.srcs, outputs = [out])
    return [DefaultInfo(files = depset([out]))]

tree = rule(_impl, attrs = {"srcs": attr.label_list(allow_files = True)})
"""
READS_ITS_END = r"""
#include <stdio.h>
int main(void) {
  FILE* self = fopen("/proc/self/exe", "r");
  fseek(self, -6, SEEK_END);
  for (int c; (c = getc(self)) != EOF;) putchar(c);
}
"""


@pytest.mark.bazel(9)
def test_each_kind_of_file_runs_from_the_bundle(bazel, tool, serve):
    project = Project(bazel, tool, serve)
    project.apt.add("base", files=installed(USR_LIB, "libbase.so.1", returning("name", "base")))
    project.lock('packages = ["base"]')
    asks = "const char* name(void); const char* ask(void) { return name(); }"
    files = {
        "static": executable('int puts(const char*); int main() { puts("static"); }', ("-static",)),
        "static-pie": executable('int puts(const char*); int main() { puts("static-pie"); }', ("-static-pie",)),
        "script": b"#!/bin/sh\necho script\n",
        "packed": executable(READS_ITS_END) + b"packed",
        "plugin.so": library("", asks, ("libbase.so.1", "libhelper.so"), ("-Wl,-rpath,/opt/rocm/lib",)),
        "libhelper.so": library("libhelper.so"),
    }
    for name, content in files.items():
        write(bazel.workspace / name, content)
    bazel.write("tree.bzl", TREE)
    bazel.write("BUILD.bazel", BUILD)

    app = project.bundle("//:app")
    for name in ["static", "static-pie", "script", "packed"]:
        assert output(app / "bin" / name).strip() == name
    for path in ["bin/static", "bin/script", "share/plugins/static", "share/one/libhelper.so"]:
        assert (app / path).read_bytes() == files[path.rpartition("/")[2]]
    for folder in ["plugins", "one"]:
        assert load(app / "share" / folder / "plugin.so", "ask")[0] == "base"
    assert "cannot patch tree.bzl" in bazel.fails("build", "//:wrong")
