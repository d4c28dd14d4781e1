"""What real linkers produce and the loader or the kernel refuses, and how `check` words it."""

import shutil

import pytest

from support import libs
from support.bundles import RPATH, brief, findings, put, verdict
from support.elves import AARCH64_CC, write

MAIN = "int answer(void); int main(void) { return answer(); }"
ANSWER = "int answer(void) { return 0; }"
POINTERS = "static int x; int *p[] = {&x, &x, &x}; int puts(); int f(void) { return puts(); }"
THREAD_DATA = '__thread char data[%d] __attribute__((tls_model("initial-exec"))); char *f(void) { return data; }'


@pytest.fixture
def system(systems):
    return systems[-1]


@pytest.fixture
def lib(system):
    yield system.root / "bundle/lib"
    shutil.rmtree(system.root / "bundle")


def program(path, lib, *flags):
    return write(path, libs.executable(MAIN, (f"-L{lib}", "-lb", *flags)))


@pytest.mark.parametrize(
    ("source", "flags", "expected"),
    [
        ("", "-Wl,-z,nodlopen", ("cannot-dlopen", "nodlopen")),
        ("", "-Wl,-z,nodefaultlib -Wl,--no-as-needed -lm", ("unreachable-library", "libm.so.6")),
        ("", "-Wl,--filter=libnone.so", ("missing-library", "libnone.so")),
        ("", "-Wl,--auxiliary=libnone.so", None),
        ("", "-Wl,--undefined=unused", None),
        ("", "-Wl,-z,nodelete,-z,now,-z,initfirst,-Bsymbolic", None),
        (POINTERS, "-Wl,-z,pack-relative-relocs", None),
        (POINTERS, "-fuse-ld=mold", None),
        (POINTERS, "-fuse-ld=lld -Wl,--pack-dyn-relocs=relr", ("unreadable", "")),
        (POINTERS, "-fuse-ld=lld -Wl,--pack-dyn-relocs=android", ("unreadable", "")),
        (POINTERS, "-fuse-ld=lld -Wl,-z,rel", ("unreadable", "")),
        (THREAD_DATA % 1664, "", None),
        (THREAD_DATA % 1744, "", ("cannot-dlopen", "static TLS")),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_link_flags_of_a_dependency(tool, system, lib, source, flags, expected):
    put(lib / "libb.so", source, flags=tuple(flags.split()))
    root = put(lib / "liba.so", needed=["libb.so"])
    assert system.open(root).ok == (expected is None)
    found = findings(tool, lib)
    assert ("libb.so", *expected) in found if expected else found == []


def test_what_only_dlopen_refuses_is_fine_for_a_program(tool, system, lib):
    put(lib / "libb.so", ANSWER + THREAD_DATA % 4096, flags=("-Wl,-z,nodlopen,-z,execstack",))
    assert system.start(program(lib / "tool", lib, RPATH + "$ORIGIN")).ok
    report = verdict(tool, lib, *system.ceilings)
    assert report["ok"] and {hint["kind"] for hint in report["hints"]} == {"cannot-dlopen", "executable-stack"}


def test_storage_that_runs_out_only_under_dlopen_is_a_hint(tool, system, lib):
    names = [put(lib / f"lib{number}.so", "static " + THREAD_DATA % 704).name for number in range(3)]
    root = put(lib / "libb.so", ANSWER, names)
    assert system.start(program(lib / "tool", lib, RPATH + "$ORIGIN")).ok and not system.open(root).ok
    report = verdict(tool, lib)
    [hint] = report["hints"]
    assert report["ok"] and hint["need"] == "static TLS" and "keeps libb.so from being opened alone" in hint["message"]


def test_a_plugin_is_opened_though_a_program_links_it(tool, system, lib):
    put(lib / "librocfft.so.0")
    plugin = put(lib / "rocfft/libb.so", ANSWER, flags=("-Wl,-z,nodlopen",))
    assert (
        system.start(program(lib / "tool", plugin.parent, RPATH + "$ORIGIN/rocfft")).ok and not system.open(plugin).ok
    )
    assert findings(tool, lib) == [("rocfft/libb.so", "cannot-dlopen", "nodlopen")]


def test_the_hosts_library_stops_at_a_script_with_the_name_of_its_need(tool, system, lib):
    root = put(lib / "liba.so", needed=["libstdc++.so.6"])
    write(lib / "libm.so.6", b"/* GNU ld script */\nGROUP ( /lib/libm.so.6 )\n" * 2)
    assert not system.open(root).ok and findings(tool, lib) == [("libm.so.6", "unreadable", "libm.so.6")]


@pytest.mark.parametrize("subfolder", ["tls", "x86_64"])
def test_an_old_loader_prefers_a_subfolder(tool, systems, subfolder):
    for system, expected in zip(systems, [[("liba.so", "missing-symbol", "answer")], []], strict=True):
        lib = system.root / "old"
        put(lib / "libb.so", ANSWER)
        put(lib / subfolder / "libb.so")
        root = put(lib / "liba.so", MAIN, ["libb.so"])
        assert system.open(root).ok != bool(expected) and findings(tool, lib, *system.ceilings) == expected
        shutil.rmtree(lib)


def test_an_executable_stack_is_a_hint_unless_every_host_refuses_it(tool, system, lib):
    library = put(lib / "liba.so", flags=("-Wl,-z,execstack",))
    report, expected = verdict(tool, lib, "--max-glibc=2.36"), [("liba.so", "executable-stack", "execstack")]
    assert report["ok"] and brief(report["hints"]) == expected and "--clear-execstack" in report["hints"][0]["message"]
    assert findings(tool, lib, *system.ceilings) == expected and not system.open(library).ok
    tool("patch", library, "--out", library, "--clear-execstack")
    assert verdict(tool, lib)["hints"] == [] and system.open(library).ok


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (bytes(9000), "zeros"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        (b"<html>404</html>", "not an ELF file"),
    ],
    ids=["empty", "zeros", "lfs", "html"],
)
def test_a_library_that_nothing_needs_must_still_be_one(tool, lib, content, words):
    write(lib / "liba.so", content)
    write(lib / "libscript.so", b"/* GNU ld script */\nGROUP ( libscript.so.1 )\n")
    for name in ("liba.so.1-gdb.py", "ld.so.8", "rocblas/Kernels.so-000-gfx90a.hsaco"):
        write(lib / name, content)
    [finding] = verdict(tool, lib.parent)["findings"]
    assert (finding["file"], finding["kind"]) == ("lib/liba.so", "unreadable") and words in finding["message"]


def test_a_program_in_a_data_folder_is_started_and_not_opened(tool, system, lib):
    put(lib / "libb.so", ANSWER)
    put(lib / "librocfft.so.0", needed=["libb.so"])
    helper = program(lib / "rocfft/1.0/rocfft_rtc_helper", lib)
    path = "rocfft/1.0/rocfft_rtc_helper"
    assert findings(tool, lib) == [(path, "unreachable-library", "libb.so")] and not system.start(helper).ok
    program(helper, lib, RPATH + "$ORIGIN/../..")
    assert findings(tool, lib) == [] and system.start(helper).ok
    helper.chmod(0o644)
    assert findings(tool, lib) == [(path, "cannot-start", "permission")] and not system.start(helper).ok
    program(helper, lib, RPATH + "$ORIGIN/../..", "-Wl,--dynamic-linker=/opt/glibc/ld.so")
    assert findings(tool, lib) == [(path, "cannot-start", "/opt/glibc/ld.so")] and not system.start(helper).ok


def test_a_program_gets_nothing_from_python(tool, system, lib):
    put(lib / "libb.so", "int Py_IsInitialized(void); int answer(void) { return Py_IsInitialized(); }")
    assert findings(tool, lib) == []
    assert not system.start(program(lib / "tool", lib, RPATH + "$ORIGIN", "-Wl,--allow-shlib-undefined")).ok
    assert findings(tool, lib) == [("libb.so", "missing-symbol", "Py_IsInitialized")]


def test_what_depends_on_the_machine_is_a_hint(tool, system, lib):
    put(lib / "glibc-hwcaps/x86-64-v2/libb.so")
    put(lib / "x86_64-linux-gnu/libc2.so")
    put(lib / "libv3.so", flags=("-Wl,-z,x86-64-v3",))
    root = put(lib / "liba.so", needed=["libb.so", "libc2.so"], rpath="$ORIGIN:$ORIGIN/../$LIB")
    assert system.open(root).ok and not system.open(root, old_cpu=True).ok
    report = verdict(tool, lib.parent)
    assert report["ok"] and [hint["need"] for hint in report["hints"]] == ["x86-64-v2", "$ORIGIN/../$LIB", "x86-64-v3"]
    small_pages = put(lib / "arm/liba.so", flags=("-Wl,-z,max-page-size=4096",), cc=AARCH64_CC)
    assert brief(verdict(tool, small_pages)["hints"]) == [("liba.so", "wrong-cpu", "64 KiB pages")]
