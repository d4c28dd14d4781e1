"""`http_deb_archive`, `simple_repository`, `patchelf` and `packages`, as a hand-written extension uses them."""

import base64
import hashlib
import json
import random
import re
import subprocess

import pytest

from support.debs import Symlink, deb, sha256, tarball
from support.libs import library
from support.project import installed

ARCHIVE = 'archive = use_repo_rule("@rules_accel//bazel:repositories.bzl", "http_deb_archive")\n'
EXTENSION = """
load("@rules_accel//bazel:packages.bzl", "packages")
load("@rules_accel//bazel:repositories.bzl", "http_deb_archive", "simple_repository")

_BUILD = "\\n".join([
    'package(default_visibility = ["//visibility:public"])',
    packages.load_("@rules_accel//bazel:defs.bzl", "patchelf"),
    packages.patchelf(
        name = "nrt",
        src = "lib/libnrt.so.1",
        soname = "libnew.so.2",
        add_needed = ["libshim.so"],
        remove_needed = ["libgone.so"],
        replace_needed = {"libold.so": "libnewer.so"},
        set_rpath = "$ORIGIN:/drop",
        add_rpath = ["$ORIGIN/more"],
        remove_rpath = ["/drop"],
        rename_dynamic_symbols = {"dlopen": "shim_dlopen"},
    ),
    packages.patchelf(name = "plain", src = "lib/libnrt.so.1"),
    packages.filegroup(name = "group", srcs = [":plain", "include/a.h"]),
    packages.cc_library(name = "one", hdrs = ["include/a.h"], includes = ["include"]),
    packages.cc_library_hdrs_glob(name = "many", hdrs_glob = ["include/**/*.h"]),
    packages.cc_import(name = "imported", shared_library = "lib/libnrt.so.1"),
    packages.cc_import_glob_hdrs(name = "both", hdrs_glob = ["include/*.h"], shared_library = "lib/libnrt.so.1"),
])

def _impl(module_ctx):
    flat = packages.read(module_ctx, [Label("//:lock.json")], arch = "amd64")
    if packages.read(module_ctx, Label("//:lock.json"))["nrt"]["amd64"] != flat["nrt"]:
        fail("the two shapes differ")
    entry = flat["nrt"]
    http_deb_archive(name = "nrt", urls = entry["urls"], sha256 = entry["sha256"], strip_prefix = "./opt/x", build_file_content = _BUILD)
    simple_repository(name = "glue", build_file_content = packages.filegroup(name = "glue", srcs = ["@nrt//:group"]))

mine = module_extension(_impl)
"""


def declare(bazel, folder, content, attrs=""):
    (folder / "x.deb").write_bytes(content)
    url = (folder / "x.deb").as_uri()
    bazel.module(f'{ARCHIVE}archive(name = "x", url = "{url}", sha256 = "{sha256(content)}", {attrs})')


def contents(bazel, target):
    """A target's files by their path in the repository. JSON carries names that no shell should see."""
    bazel.write("list.cquery", "def format(t):\n  return json.encode([f.path for f in t.files.to_list()])")
    listed = bazel("cquery", target, "--output=starlark", "--starlark:file=list.cquery").stdout
    return {
        path.split("/", 2)[2]: (bazel.output_base / path).read_text("utf-8", "replace") for path in json.loads(listed)
    }


@pytest.mark.bazel(9)
def test_a_hand_written_extension(bazel, tmp_path):
    source = "#include <dlfcn.h>\nvoid* f(char* name) { return dlopen(name, 0); }"
    files = installed("opt/x/lib", "libnrt.so.1", source, ["libgone.so", "libold.so"]) | {"opt/x/include/a.h": ""}
    (tmp_path / "nrt.deb").write_bytes(package := deb(files))
    entry = {"name": "nrt", "arch": "amd64", "url": (tmp_path / "nrt.deb").as_uri(), "sha256": sha256(package)}
    bazel.write("lock.json", json.dumps({"version": 1, "packages": [entry]}))
    bazel.write("mine.bzl", EXTENSION)
    bazel.module('use_repo(use_extension("//:mine.bzl", "mine"), "glue", "nrt")')

    bazel("build", "@nrt//...")
    assert [path.parts[-2:] for path in bazel.files("@glue")] == [("plain", "libnrt.so.1"), ("include", "a.h")]
    (edited,) = bazel.files("@nrt")
    dump = subprocess.check_output(["readelf", "-dW", "--dyn-syms", edited], text=True)
    assert edited.parts[-2:] == ("nrt", "libnew.so.2") and " shim_dlopen" in dump
    assert set(re.findall(r"\((?:NEEDED|SONAME|RPATH|RUNPATH)\).*?(\w+: \[.*\])", dump)) == {
        "library: [libshim.so]",
        "library: [libnewer.so]",
        "library: [libc.so.6]",
        "soname: [libnew.so.2]",
        "rpath: [$ORIGIN:$ORIGIN/more]",
    }


@pytest.mark.bazel(9)
def test_filters_prefixes_patches_and_credentials(bazel, serve, tmp_path):
    archive = tarball({"opt/x/a.txt": "old\n", "opt/x/b.txt": "", "opt/x/c.bin": "", "usr/d.txt": ""}, "xz")
    server = serve(tmp_path)
    server.routes["/x.tar.xz"] = lambda request: (
        (200, {}, archive) if request.headers["Authorization"] == "Bearer secret" else (401, {}, b"")
    )
    netrc = bazel.write("netrc", "machine 127.0.0.1 login me password secret\n")
    bazel.write("fix.patch", "--- a/sub/a.txt\n+++ b/sub/a.txt\n@@ -1 +1 @@\n-old\n+new\n")
    integrity = base64.b64encode(hashlib.sha256(archive).digest()).decode()
    bazel.module(f"""{ARCHIVE}archive(
        name = "x", urls = ["{server.url}/absent", "{server.url}/x.tar.xz"], integrity = "sha256-{integrity}",
        strip_prefix = "opt/x", add_prefix = "sub", includes = ["*.txt"], excludes = ["b.*"],
        patches = ["//:fix.patch"], patch_args = ["-p1"], canonical_id = "x",
        netrc = "{netrc}", auth_patterns = {{"127.0.0.1:{server.server_port}": "Bearer <password>", "127.0.0.1": "Bearer <password>"}},
    )""")
    assert contents(bazel, "@x") == {"sub/a.txt": "new\n"}


def test_bad_archives_are_explained(bazel9, tmp_path):
    package = deb({"opt/rocm-7.2.0/lib/libx.so.1": library("libx.so.1")})
    declare(bazel9, tmp_path, package, 'strip_prefix = "opt/rocm-7.2"')
    assert "opt/rocm-7.2.0" in bazel9.fails("build", "@x")
    declare(bazel9, tmp_path, package[:-300])
    assert re.search(r"error: .*x\.deb", bazel9.fails("build", "@x"))
    assert not list(bazel9.output_base.glob("external/*archive+x/opt"))


@pytest.mark.bazel(7)
def test_awkward_names_and_links(bazel, tmp_path):
    kept = ["a b", 'q"uote', "é.txt", ".kpack/k", "deep/beside", "files", "@at", "$(dollar)/include/a.h"]
    renamed = {"a\\x2db.slice": "a%5Cx2db.slice", "A::B.3.gz": "A%3A%3AB.3.gz", "c:d/e": "c%3Ad/e"}
    renamed |= {name: f"{name}.upstream" for name in ["deep/BUILD", "deep/BUILD.bazel", "BUILD.bazel"]}
    links = {"absolute": "/deep/beside", "host": "/etc/passwd", "deep/X11": ".", "self": "self", "dangling": "no"}
    package = deb({name: name for name in [*kept, *renamed]} | {name: Symlink(to) for name, to in links.items()})
    expected = {name: name for name in kept} | {new: old for old, new in renamed.items()} | {"absolute": "deep/beside"}

    declare(bazel, tmp_path, package)
    warnings = bazel("build", "@x", "@x//:headers").stderr
    assert all(name in warnings for name in ["a\\x2db.slice", "A::B.3.gz", "deep/BUILD", "deep/X11"])
    assert contents(bazel, "@x") == expected

    globbed = """'filegroup(name = "x", srcs = glob(["**"], ["BUILD.bazel", "REPO.bazel", "WORKSPACE", "@*"]))'"""
    declare(bazel, tmp_path, package, f"build_file_content = {globbed}")
    assert set(contents(bazel, "@x")) == set(expected) - {"@at"}


def hostile_text(rng):
    pieces = ['"', "'", '"""', "\\", "\n", "#", ")", "]", ",", " ", "$(x)", "`x`", "%s", "{}", "é", "\x1b[2J", ":"]
    pieces += ['fail("ran")', '"+fail("ran")+"', "\t", "\x7f", "\x011", "\x85", "*", "a"]
    return "x" + "".join(rng.choices(pieces, k=rng.randint(1, 6)))


def test_text_stays_text(project):
    rng = random.Random(7)
    names = {hostile_text(rng) for _ in range(300)}
    rpaths = [text for text in sorted(names) if text.isprintable() and ":" not in text][:8]
    project.apt.add("a", files={f"usr/{name}": "" for name in names} | installed("lib", "liba.so.1"))
    edits = "".join(
        f'patchelf.p{i} = {{ src = "lib/liba.so.1", set_rpath = {json.dumps(text)} }}\n'
        for i, text in enumerate(rpaths)
    )
    project.lock(f'packages = ["a"]\n[package.a]\n{edits}')

    assert "\x1b" not in project.bazel("build", "@hub//a:all").stderr
    assert len(contents(project.bazel, "@hub//a")) == len(names) + 2
    (folder,) = project.bazel.workspace.glob("bazel-bin/external/*hub/a")
    for i, text in enumerate(rpaths):
        assert text.encode() + b"\0" in (folder / f"p{i}/liba.so.1").read_bytes()
