"""What each edit does."""

import pytest

from support import libs
from support.elves import Loader, complaints, dynamic, output, run, symbols, write

ANSWER = "int answer(void) { return 42; }"
RUNPATH = ("-Wl,--enable-new-dtags,-rpath,/a:/b",)


def versioned(folder, soname, source, script):
    (folder / f"{soname}.map").write_text(script)
    flags = (f"-Wl,--version-script={folder}/{soname}.map",)
    return write(folder / soname, libs.library(soname, source, flags=flags))


def linked_to(folder, source, *names, flags=()):
    flags = (*flags, f"-L{folder}", "-Wl,--no-as-needed,-rpath,$ORIGIN", *(f"-l:{name}" for name in names))
    return write(folder / "libuser.so", libs.library("libuser.so", source, flags=flags))


def test_no_edit_is_a_copy(tool, tmp_path):
    for content in (libs.library("libx.so", ANSWER, flags=RUNPATH), libs.executable("int main() {}", ("-static",))):
        write(tmp_path / "in", content)
        tool("patch", "in", "--out", "new/folder/out")
        assert (tmp_path / "new/folder/out").read_bytes() == content


def test_every_edit_in_one_pass(tool, tmp_path):
    write(tmp_path / "in", libs.library("libx.so", ANSWER, ("liba.so", "libb.so", "libc.so.6"), RUNPATH))
    edits = "--soname=liby.so.2 --add-needed=libz.so --add-needed=libd.so --add-needed=libc.so.6"
    edits += " --remove-needed=liba.so --replace-needed=libb.so=libb.so.3 --remove-rpath=/a --add-rpath=$ORIGIN"
    assert tool("patch", "in", "--out", "out", *edits.split(), "--rename-symbol=answer=reply").stderr == ""
    found = {tag: dynamic(tmp_path / "out", tag) for tag in ("SONAME", "NEEDED", "RPATH", "RUNPATH")}
    assert found == {
        "SONAME": ["liby.so.2"],
        "NEEDED": ["libz.so", "libd.so", "libb.so.3", "libc.so.6"],
        "RPATH": ["/b:$ORIGIN"],
        "RUNPATH": [],
    }
    assert ("FUNC", "GLOBAL", False, "reply") in symbols(tmp_path / "out")
    tool("patch", "in", "--out", "again", *edits.split(), "--rename-symbol=answer=reply")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "out").read_bytes()


@pytest.mark.parametrize(
    ("edits", "rpath", "runpath"),
    [
        ("--set-rpath=/a:/b", ["/a:/b"], []),
        ("--set-rpath=", [], []),
        ("--set-rpath= --add-rpath=/c", ["/c"], []),
        ("--add-rpath=/b:/c --add-rpath=", ["/a:/b:/c"], []),
        ("--remove-rpath=/a --remove-rpath=/b", [], []),
        ("--soname=other", [], ["/a:/b"]),
    ],
)
def test_search_paths(tool, tmp_path, edits, rpath, runpath):
    path = write(tmp_path / "x", libs.library("libx.so", ANSWER, flags=RUNPATH))
    tool("patch", path, "--out", path, *edits.split())
    assert (dynamic(path, "RPATH"), dynamic(path, "RUNPATH")) == (rpath, runpath)


def test_a_renamed_import_loses_its_version_and_binds_to_the_shim(tool, tmp_path):
    versioned(tmp_path, "libshim.so", "void *hook(void) { return (void *)7; }", "SHIM_1 { global: hook; local: *; };")
    source = """
        #include <dlfcn.h>
        #include <stdio.h>
        int opened(void) { return (long)dlopen("libnone.so", RTLD_NOW) + (long)fopen("/none", "r"); }"""
    path = linked_to(tmp_path, source)
    assert any(name.startswith("dlopen@GLIBC_") for *_, name in symbols(path))
    renames = ["--rename-symbol=dlopen=hook", "--rename-symbol=fopen=hook"]
    tool("patch", path, "--out", "out", "--add-needed=libshim.so", *renames)
    assert Loader(tmp_path).call(tmp_path / "out", "opened") == ["14"]
    assert complaints(tmp_path / "out") <= complaints(path)


@pytest.mark.parametrize("style", ["gnu", "sysv", "both"])
def test_renamed_definitions_keep_their_versions_and_their_callers(tool, tmp_path, style):
    count = 200
    source = "".join(f"int f{n}(void) {{ return {n}; }}" for n in range(count))
    source += f"int (*all[])(void) = {{ {','.join(f'f{n}' for n in range(count))} }};"
    source += f"int sum(void) {{ int s = f7(); for (int i = 0; i < {count}; i++) s += i * all[i](); return s; }}"
    (tmp_path / "map").write_text("ODD { *1; *3; *5; *7; *9; }; REST { *; };")
    path = linked_to(tmp_path, source, flags=(f"-Wl,--hash-style={style},--version-script={tmp_path}/map",))
    renames = {f"f{n}": f"renamed{n}" for n in range(3, count, 2)} | {"f0": "f1", "f1": "f0"}
    tool("patch", path, "--out", "out", *(f"--rename-symbol={old}={new}" for old, new in renames.items()))
    names = [renames.get(f"f{n}", f"f{n}") for n in range(count)]
    expected = [*range(count), 7 + sum(n * n for n in range(count)), "absent"]
    assert Loader(tmp_path).call(tmp_path / "out", *names, "sum", "f3") == list(map(str, expected))
    assert {"renamed3@@ODD", "f2@@REST", "f1@@REST"} <= {name for *_, name in symbols(tmp_path / "out")}
    assert complaints(tmp_path / "out") <= complaints(path)


def test_a_rename_may_not_define_a_name_twice(tool, tmp_path):
    write(tmp_path / "in", libs.library("libx.so", ANSWER + "int other(void) { return 1; }"))
    assert "would define `answer` twice" in tool.fails("patch", "in", "--out", "out", "--rename-symbol=other=answer")


def test_version_needs_follow_a_replaced_library(tool, tmp_path):
    old = versioned(tmp_path, "libold.so", ANSWER, "V1 { answer; };")
    versioned(tmp_path, "libnew.so", ANSWER.replace("42", "43"), "V1 { answer; };")
    path = linked_to(tmp_path, "int answer(void); int ask(void) { return answer(); }", "libold.so")
    old.unlink()
    tool("patch", path, "--out", path, "--replace-needed=libold.so=libnew.so")
    assert Loader(tmp_path).call(path, "ask") == ["43"]


@pytest.mark.parametrize("flags", [(), ("-nostdlib",)], ids=["one of two", "the only one"])
def test_version_needs_go_with_a_removed_library(tool, tmp_path, flags):
    old = versioned(tmp_path, "libold.so", ANSWER, "V1 { answer; };")
    write(tmp_path / "libplain.so", libs.library("libplain.so", ANSWER))
    path = linked_to(tmp_path, "int answer(void); int ask(void) { return answer(); }", "libold.so", flags=flags)
    old.unlink()
    out = tmp_path / "out"
    tool("patch", path, "--out", out, "--remove-needed=libold.so", "--add-needed=libplain.so")
    assert "libold" not in output("readelf", "-V", out)
    assert complaints(out) <= complaints(path)
    assert Loader(tmp_path).call(out, "ask") == ["42"]
    for strip in ("strip", "llvm-strip"):
        assert run(strip, out, "-o", tmp_path / strip).stderr == ""
        assert Loader(tmp_path).call(tmp_path / strip, "ask") == ["42"]


@pytest.mark.parametrize(
    "edit", ["--rename-symbol=nope=x", "--remove-needed=nope", "--replace-needed=nope=x", "--remove-rpath=nope"]
)
def test_an_absent_name_is_a_warning_unless_strict(tool, tmp_path, edit):
    write(tmp_path / "in", libs.library("libx.so", ANSWER))
    assert "`nope`" in tool.fails("patch", "in", "--out", "out", edit, "--strict")
    assert not (tmp_path / "out").exists()
    warning = tool("patch", "in", "--out", "out", edit).stderr
    assert warning.startswith("warning: in ") and "`nope`" in warning
    assert (tmp_path / "out").read_bytes() == (tmp_path / "in").read_bytes()


def test_a_read_only_linked_input_stays_untouched(tool, tmp_path):
    content = libs.library("libx.so", ANSWER)
    write(tmp_path / "real", content).chmod(0o4555)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    tool("patch", "link", "--out", "link", "--soname=new")
    assert (tmp_path / "real").read_bytes() == content
    assert (tmp_path / "link").lstat().st_mode == 0o100755


def test_wrong_usage(tool):
    for edit in ("--rename-symbol=a", "--replace-needed==b", "--soname=", "--add-needed="):
        tool("patch", "in", "--out", "out", edit, status=2)
    assert "both `b` and `c`" in tool.fails("patch", "in", "--out", "o", "--rename-symbol=a=b", "--rename-symbol=a=c")
