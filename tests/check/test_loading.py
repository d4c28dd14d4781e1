"""The loader's rules. Wherever the real loader can judge, it must agree."""

import random

import pytest

from support import libs
from support.bundles import RPATH, RUNPATH, brief, findings, put, verdict
from support.elves import AARCH64_CC, Loader, run, without_sections, write
from support.full_run import FULL

ANSWER = "int answer(void) { return 42; }"
ASK = "int answer(void); int ask(void) { return answer(); }"


@pytest.fixture
def lib(tmp_path):
    (tmp_path / "bundle/lib").mkdir(parents=True)
    return tmp_path / "bundle/lib"


@pytest.fixture
def judge(tool, tmp_path):
    """The findings, after making sure that there are some just when `root` fails to load."""

    def judge(root):
        found = findings(tool, tmp_path / "bundle")
        assert (Loader(tmp_path).attempt(root).returncode != 0) == bool(found), found
        return found

    return judge


def test_an_absent_library_is_named_once(judge, lib):
    root = put(lib / "liba.so", ASK, ["libb.so.1"])
    assert judge(root) == [("lib/liba.so", "missing-library", "libb.so.1")]
    put(lib / "libb.so.1", ANSWER).rename(lib / "libb.so.1.2")
    assert judge(root) == [("lib/liba.so", "missing-library", "libb.so.1")]
    (lib / "libb.so.1").symlink_to("libb.so.1.2")
    assert judge(root) == []


def test_rpath_is_inherited_and_runpath_is_not(tool, judge, lib):
    put(lib / "libb.so", needed=["libd.so"], rpath=None)
    put(lib / "libd.so")
    unreachable = [("lib/libb.so", "unreachable-library", "libd.so")]
    assert judge(put(lib / "liba.so", needed=["libb.so"])) == []
    assert brief(verdict(tool, lib.parent)["hints"]) == unreachable
    assert judge(put(lib / "liba.so", needed=["libb.so"], rpath=None, flags=(RUNPATH + "$ORIGIN",))) == unreachable


@pytest.mark.parametrize("seed", range(60 if FULL else 8))
def test_random_graphs_get_the_loaders_verdict(tool, tmp_path, seed):
    rng = random.Random(seed)
    names = [f"lib{number}.so" for number in range(4)]
    paths = [tmp_path / "bundle" / rng.choice("aab") / name for name in names]
    for folder in "ab":
        (tmp_path / "bundle" / folder).mkdir(parents=True)
    for number, path in enumerate(paths):
        # Each needs the next, so the first is the only one that nothing needs.
        needed = names[number + 1 : number + 2] + [
            name for name in names[1:] if name != path.name and rng.random() < 0.2
        ]
        search = rng.choice(["$ORIGIN", "${ORIGIN}/../b", *["$ORIGIN/../a:$ORIGIN/../b/"] * 2, "$ORIGIN/no/../../a"])
        put(path, needed=dict.fromkeys(needed), rpath=None, flags=(rng.choice([RPATH, RPATH, RUNPATH]) + search,))
    assert verdict(tool, "bundle")["ok"] == (Loader(tmp_path).attempt(paths[0]).returncode == 0)


def test_a_strong_symbol_must_be_defined_and_a_weak_one_need_not(judge, lib):
    put(lib / "libb.so")
    assert judge(put(lib / "liba.so", ASK, ["libb.so"])) == [("lib/liba.so", "missing-symbol", "answer")]
    assert judge(put(lib / "liba.so", "__attribute__((weak)) " + ASK, ["libb.so"])) == []


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_a_symbol_may_come_from_the_library_that_loads_it(judge, lib, style):
    put(lib / "libb.so", ASK)
    root = put(lib / "liba.so", ANSWER, ["libb.so"], flags=(f"-Wl,--hash-style={style}",))
    write(root, without_sections(root.read_bytes()))
    assert judge(root) == []
    assert judge(put(lib / "libother.so", needed=["libb.so"])) == [("lib/libb.so", "missing-symbol", "answer")]


@pytest.mark.parametrize(
    ("source", "script", "expected"),
    [
        (ANSWER, "V2 { answer; };", []),
        (ANSWER, "V1 { answer; };", [("missing-version", "V2")]),
        (ANSWER, "V1 { answer; }; V2 {} V1;", [("missing-symbol", "answer@V2")]),
        (ANSWER, "{ answer; };", [("missing-version", "V2")]),
        (ANSWER + "int puts(const char *); int say(void) { return puts(0); }", "{ answer; };", []),
        ('int old(void) { return 1; } __asm__(".symver old,answer@V2");', "V1 {}; V2 {} V1;", []),
    ],
    ids=["same", "older", "other symbols", "no versions", "only needs versions", "hidden"],
)
def test_symbol_versions(judge, tmp_path, lib, source, script, expected):
    (tmp_path / "old").write_text("V2 { answer; };")
    (tmp_path / "new").write_text(script)
    built_with = put(lib / "libb.so", ANSWER, flags=(f"-Wl,--version-script={tmp_path}/old",))
    root = put(lib / "liba.so", ASK, flags=("-Wl,--no-as-needed", f"-L{lib}", "-lb"))
    put(built_with, source, flags=(f"-Wl,--version-script={tmp_path}/new",))
    assert judge(root) == [("lib/liba.so", *it) for it in expected]


def test_unversioned_imports_of_the_hosts_libraries(judge, lib):
    source = "int getpid(void); double cbrt(double); double f(double x) { return getpid() + cbrt(x); }"
    root = put(lib / "liba.so", source, flags=("-nostdlib",))
    assert judge(root) == [("lib/liba.so", "missing-symbol", "cbrt")]
    assert judge(put(root, source, ["libm.so.6"], flags=("-nostdlib",))) == []
    source = "void *_Znwm(long); extern char _ZTIi; void *f(void) { return _Znwm(_ZTIi); }"
    assert len(judge(put(root, source))) == 2
    assert judge(put(root, source, ["libstdc++.so.6"])) == []


def test_an_extension_module_gets_pythons_symbols_from_python(tool, lib):
    put(lib / "m.abi3.so", "void *PyModule_Create2(void *); void *PyInit_m(void) { return PyModule_Create2(0); }")
    report = verdict(tool, lib)
    assert report["ok"] and report["host"]["python"]


def test_a_program_needs_the_variables_that_it_copies(tool, lib):
    put(lib / "libb.so", "int value = 3;")
    flags = ("-no-pie", "-fno-pic", f"-L{lib}", "-lb", RPATH + "$ORIGIN/../lib")
    program = write(lib.parent / "bin/p", libs.executable("extern int value; int main() { return value; }", flags))
    (lib.parent / "alias").symlink_to("bin/p")
    assert (findings(tool, lib.parent), run(lib.parent / "alias").returncode) == ([], 3)
    put(lib / "libb.so")
    assert (findings(tool, lib.parent), run(program).returncode) == ([("bin/p", "missing-symbol", "value")], 127)


@pytest.mark.parametrize("entry", ["/opt/rocm/lib", "$ORIGIN/../..", "$ORIGIN/../../none", "lib", "", "$ORIGINAL"])
def test_a_search_path_may_not_leave_the_bundle(tool, lib, entry):
    put(lib / "liba.so", rpath=f"$ORIGIN/../none:{entry}:$ORIGIN/..")
    assert findings(tool, lib.parent) == [("lib/liba.so", "escaping-path", entry)]


def test_a_library_outside_the_bundle_does_not_count(tool, tmp_path, lib):
    put(tmp_path / "outside/libb.so")
    put(lib / "liba.so", needed=["libb.so"], rpath=f"{tmp_path}/outside:$ORIGIN/../../outside")
    assert ("lib/liba.so", "missing-library", "libb.so") in findings(tool, lib.parent)


def test_dangling_and_circular_links(tool, lib):
    put(lib / "liba.so")
    for name, target in {"gone.so": "none", "loop": "loop", "up": "../..", "self": "."}.items():
        (lib / name).symlink_to(target)
    assert findings(tool, lib.parent) == [
        ("lib/gone.so", "dangling-link", "none"),
        ("lib/loop", "dangling-link", "loop"),
    ]


def test_links_to_elsewhere_count_at_their_own_place(judge, tmp_path, lib):
    (lib / "liba.so").symlink_to(put(tmp_path / "1/liba.so", ASK, ["libb.so"], rpath="$ORIGIN:$ORIGIN/../more"))
    put(tmp_path / "1/libb.so", ANSWER)
    assert judge(lib / "liba.so") == [("lib/liba.so", "missing-library", "libb.so")]
    (lib.parent / "more").symlink_to(put(tmp_path / "2/libb.so", ANSWER).parent)
    assert judge(lib / "liba.so") == []


@pytest.mark.parametrize("damage", [lambda it: b"INPUT(libb.so.1)", lambda it: it[:300]], ids=["script", "cut"])
def test_a_needed_file_that_is_no_library(judge, lib, damage):
    write(lib / "libb.so", damage(libs.library("libb.so")))
    assert ("lib/liba.so", "unreadable", "libb.so") in judge(put(lib / "liba.so", needed=["libb.so"]))


def test_cpus(tool, judge, lib):
    root = put(lib / "liba.so", needed=["libb.so"], cc=AARCH64_CC)
    put(lib / "libb.so", cc=AARCH64_CC)
    for_a_gpu = libs.library("k")[:18] + b"\xe0\0" + libs.library("k")[20:]
    write(lib / "rocblas/kernel.hsaco", for_a_gpu)
    report = verdict(tool, lib.parent)
    assert (report["ok"], report["cpu"]) == (True, "aarch64")
    assert {kind for _, kind, _ in findings(tool, lib.parent, "--cpu=x86_64")} == {"wrong-cpu"}
    assert judge(put(root, needed=["libb.so"])) == [
        ("lib/liba.so", "wrong-cpu", "libb.so"),
        ("lib/libb.so", "wrong-cpu", "x86_64"),
    ]


def test_one_file_is_checked_with_what_it_loads_and_nothing_else(tool, lib):
    put(lib / "libbroken.so", needed=["libnone.so"])
    put(lib.parent / "other/libb.so", needed=["libd.so"])
    root = put(lib / "liba.so", needed=["libb.so"], rpath="$ORIGIN:$ORIGIN/../other")
    assert findings(tool, root) == [("../other/libb.so", "missing-library", "libd.so")]
