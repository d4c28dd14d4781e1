"""The host's libraries, symbols and ceilings, held against real builds of glibc, libstdc++ and libgcc."""

from pathlib import Path

import pytest

from support import elf_writer
from support.bundles import brief, findings, put, verdict, write_lock
from support.elf_writer import NEEDED, Elf, Symbol
from support.elves import AARCH64_CC, Loader, write
from support.full_run import slow
from support.systems import exports, versions

LIBRARIES = ("libc.so.6", "libm.so.6", "libmvec.so.1", "libresolv.so.2", "libstdc++.so.6", "libgcc_s.so.1")


def needing(path, *needs, imports=()):
    """Writes a library that needs each (library, version)."""
    libraries = dict.fromkeys([library for library, _ in needs] + [symbol.library for symbol in imports])
    needed = [(NEEDED, library) for library in libraries]
    return write(path, Elf(path.name, needed, version_needs=list(needs), imports=list(imports)).encode())


def test_every_symbol_of_a_system_is_within_its_ceilings(tool, systems):
    for system in systems:
        imports = [
            Symbol(name, version, library, relocation=elf_writer.R_64)
            for library in LIBRARIES
            for name, version, _, _ in exports(system.library(library))
        ]
        assert len(imports) > 10_000
        library = needing(system.root / "all/liball.so", imports=imports)
        assert system.open(library).ok
        assert findings(tool, library, *system.ceilings) == []


def test_a_ceiling_refuses_just_the_versions_that_such_a_system_lacks(tool, systems):
    old, new = systems
    needs = [(library, version) for library in LIBRARIES for version in versions(new.library(library))]
    paths = [needing(old.root / f"each/lib{number}.so", need) for number, need in enumerate(needs)]
    refused = {path.name for path in paths if not old.open(path).ok}
    found = verdict(tool, old.root / "each", *old.ceilings)["findings"]
    assert {file for finding in found for file in finding["files"]} == refused
    assert {finding["need"] for finding in found} == {"GLIBC_2.41", "GLIBCXX_3.4.33", "CXXABI_1.3.15", "GCC_14.0.0"}


def test_the_aarch64_table_has_that_cpus_symbols(tool, tmp_path):
    real = [Path("/usr/aarch64-linux-gnu/lib", name) for name in ("libc.so.6", "libm.so.6", "libgcc_s.so.1")]
    public = (row for path in real for row in exports(path) if row[2] and row[1] != "GLIBC_PRIVATE")
    names = sorted({name for name, _, _, kind in public if kind == "FUNC"})
    source = '__asm__(".data\\n' + "".join(f".quad {name}\\n" for name in names) + '");'
    flags = ("-nostdlib",)
    library = put(tmp_path / "a/liba.so", source, [path.name for path in real], flags=flags, cc=AARCH64_CC)
    loader = Loader(tmp_path, AARCH64_CC)
    assert len(names) > 2000 and loader.attempt(library).returncode == 0 and findings(tool, library) == []
    put(library, "int arch_prctl(); void *p = arch_prctl;", ["libc.so.6"], flags=flags, cc=AARCH64_CC)
    assert loader.attempt(library).returncode and findings(tool, library) == [
        ("liba.so", "missing-symbol", "arch_prctl")
    ]


def test_cxx_names_are_looked_up_and_not_guessed(tool, tmp_path):
    lib, loader = tmp_path / "lib", Loader(tmp_path)
    put(lib / "libb.so", needed=["libstdc++.so.6"])
    real = ["_ZNSo5flushEv", "_ZTv0_n24_NSoD1Ev", "_ZNKSt5ctypeIcE13_M_widen_initEv", "_ZTIDu"]
    absent = ["_ZNSt12experimental10filesystem2v16statusERKNS1_7__cxx114pathE", "_ZnwmSt9nothingIE"]
    for names, missing in [(real, []), (real + absent, absent)]:
        root = put(
            lib / "liba.so", "".join(f"extern char {name}; void *p{name} = &{name};" for name in names), ["libb.so"]
        )
        assert [need for _, _, need in findings(tool, lib)] == missing
        assert bool(loader.attempt(root).returncode) == bool(missing)


def test_a_runtime_above_its_ceiling_is_one_finding(tool, tmp_path):
    for number, version in enumerate(["2.17", "2.34", "2.36", "2.34"]):
        needing(tmp_path / f"lib/lib{number}.so", ("libc.so.6", "GLIBC_2.32"), ("libc.so.6", f"GLIBC_{version}"))
    [finding] = verdict(tool, "lib", "--max-glibc=2.33")["findings"]
    assert (finding["file"], finding["need"], finding["files"]) == (
        "lib2.so",
        "GLIBC_2.36",
        ["lib1.so", "lib2.so", "lib3.so"],
    )
    text = tool("check", "lib", "--max-glibc=2.33", status=1).stdout
    assert "3 files are above it: lib1.so, lib2.so, lib3.so" in text
    assert "raise `max_glibc` to 2.36" in text and "add" not in text


def test_a_version_from_the_future_is_a_hint_unless_there_is_a_ceiling(tool, tmp_path):
    library = needing(
        tmp_path / "liba.so", imports=[Symbol("new", "GLIBC_2.90", "libc.so.6", relocation=elf_writer.R_64)]
    )
    report = verdict(tool, library)
    assert report["ok"] and report["host"]["glibc"] == "2.90"
    assert (
        brief(report["hints"])
        == findings(tool, library, "--max-glibc=2.43")
        == [("liba.so", "host-too-old", "GLIBC_2.90")]
    )
    for need in [("libc.so.6", "GLIBC_ABI_NEXT"), ("libstdc++.so.6", "CXXABI_1.3.40"), ("libgcc_s.so.1", "GCC_40.0.0")]:
        found = findings(tool, needing(library, need), "--max-glibc=2.43", "--max-glibcxx=3.4.36")
        assert found == [("liba.so", "host-too-old", need[1])]


def test_libgcc_is_named_when_it_must_be_newer_than_the_rest(tool, tmp_path):
    library = needing(tmp_path / "liba.so", ("libgcc_s.so.1", "GCC_14.0.0"), ("libstdc++.so.6", "GLIBCXX_3.4.30"))
    assert "GLIBCXX_3.4.30, the libgcc of GCC 14.0." in tool("check", library).stdout


@pytest.mark.parametrize(
    ("key", "value", "right"),
    [
        ("max_glibcxx", "12", "3.4.30"),
        ("max_glibcxx", "13.2", "3.4.31"),
        ("max_glibcxx", "6.0.28", "3.4.28"),
        ("max_glibcxx", "2.35", "3.4.30"),
        ("max_glibc", "22.04", "2.35"),
        ("max_glibc", "2", "2.35"),
        ("max_glibc", "3.4.30", "2.35"),
    ],
)
def test_a_ceiling_of_the_wrong_kind_is_refused_with_a_right_one(tool, tmp_path, key, value, right):
    library = needing(tmp_path / "liba.so")
    (tmp_path / "accel.toml").write_text(f'packages = []\n[runtime]\n{key} = "{value}"\n')
    lock = write_lock(tmp_path / "lock", {"p": {}}, runtime={key: value})
    flag = tool("check", library, f"--{key.replace('_', '-')}={value}", status=2).stderr
    for error in (flag, tool.fails("lock"), tool.fails("check", library, "--lock", lock)):
        assert f"`{value}` is not" in error and f"`{right}`" in error


def test_a_name_that_moved_into_libc_needs_its_old_library(tool, tmp_path):
    create = Symbol("pthread_create", "GLIBC_2.2.5", "libc.so.6", relocation=elf_writer.R_64)
    alone = needing(tmp_path / "alone/liba.so", imports=[create])
    assert findings(tool, alone, "--max-glibc=2.31") == [("liba.so", "host-too-old", "GLIBC_2.34")]
    assert findings(tool, alone, "--max-glibc=2.34") == []
    linked = needing(tmp_path / "linked/liba.so", ("libpthread.so.0", "GLIBC_2.2.5"), imports=[create])
    assert findings(tool, linked, "--max-glibc=2.31") == []


@pytest.mark.parametrize("tag", [elf_writer.FILTER, elf_writer.AUXILIARY])
def test_opening_a_filter_needs_glibc_2_32(tool, systems, older_systems, tag):
    for system in [*older_systems, systems[0]]:
        folder = system.root / f"filter-{tag}"
        write(folder / "libreal.so", Elf("libreal.so").encode())
        filter_ = write(folder / "libfilter.so", Elf("libfilter.so", [(tag, "libreal.so")], "$ORIGIN").encode())
        assert system.open(filter_).ok == (system.suite != "bullseye")
        assert findings(tool, folder, "--max-glibc=2.31") == [("libfilter.so", "host-too-old", "GLIBC_2.32")]
        assert findings(tool, folder, "--max-glibc=2.32") == []

        user = write(folder / "libuser.so", Elf("libuser.so", [(NEEDED, filter_.name)], "$ORIGIN").encode())
        report = verdict(tool, folder, "--max-glibc=2.31")
        assert system.open(user).ok and report["ok"]
        assert brief(report["hints"]) == [("libfilter.so", "host-too-old", "GLIBC_2.32")]


@pytest.mark.parametrize(("target", "named"), [("libreal.so", "`libreal.so`"), ("", "the running program")])
def test_the_finding_for_a_filter_names_its_target(tool, tmp_path, target, named):
    write(tmp_path / "libreal.so", Elf("libreal.so").encode())
    write(tmp_path / "libfilter.so", Elf("libfilter.so", [(elf_writer.FILTER, target)], "$ORIGIN").encode())
    (finding,) = verdict(tool, tmp_path, "--max-glibc=2.31")["findings"]
    assert f"is a filter of {named}, so" in finding["message"]


@slow
@pytest.mark.parametrize("beside", ["libc.so.6", "libpthread.so.0", "librt.so.1"])
def test_each_old_symbol_of_libc_is_refused_just_where_glibc_2_31_lacks_it(tool, systems, older_systems, beside):
    (old,) = older_systems
    offered, own = versions(old.library("libc.so.6")), {row[:2] for row in exports(old.library("libc.so.6"))}
    moved = [row[:2] for row in exports(systems[0].library("libc.so.6")) if row[1] in offered and row[:2] not in own]
    paths = []
    for number, (name, version) in enumerate(pair for pair in moved if pair[1] != "GLIBC_PRIVATE"):
        symbol = Symbol(name, version, "libc.so.6", relocation=elf_writer.R_64)
        paths.append(needing(old.root / f"{beside}/lib{number}.so", (beside, "GLIBC_2.2.5"), imports=[symbol]))
    refused = {path.name for path in paths if not old.open(path).ok}
    (finding,) = verdict(tool, old.root / beside, *old.ceilings)["findings"]
    assert set(finding["files"]) == refused and 0 < len(refused) < len(paths)
