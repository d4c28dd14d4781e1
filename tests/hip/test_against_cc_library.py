"""Builds the same host code with `cc_library` and with `hip_library`, on the host's GCC, and compares the programs."""

import re

import pytest

from hip import twins
from hip.workspace import GFX, kernel, launching, write
from support import hip
from support.full_run import slow

pytestmark = pytest.mark.xdist_group("hip")

FOLDER_RULE = r"""
def _impl(ctx):
    out = ctx.actions.declare_directory(ctx.label.name)
    ctx.actions.run_shell(outputs = [out], command = "cd " + out.path + " && " + ctx.attr.cmd)
    return [DefaultInfo(files = depset([out]))]

folder = rule(implementation = _impl, attrs = {"cmd": attr.string()})
"""
EVERY_ATTRIBUTE = r'''
load("//:folder.bzl", "folder")

genrule(name = "made_header", outs = ["made/made.h"], cmd = "echo '#define MADE 1' > $@")
genrule(name = "mixed", outs = ["mixed.cpp", "mixed.txt"], cmd = "echo 'int Made() { return 2; }' | tee $(OUTS) > /dev/null")
folder(name = "sources.cc", cmd = """mkdir deep && echo '#define OWN 3' > deep/own.h &&
    printf '#include "own.h"\\nint InFolder() { return OWN; }' > deep/a.cc""")
folder(name = "headers.h", cmd = "echo '#define IN_FOLDER 4' > listed.h")
library(name = "prefixed", hdrs = ["api/v1/api.hpp"], strip_include_prefix = "api/v1", include_prefix = "lib")
library(name = "hidden", hdrs = ["hidden.hh"], defines = ["HIDDEN=5"])
cc_library(name = "wide", includes = ["a/folder/with/a/name/that/is/rather/long/%d" % i for i in range(400)])
library(
    name = "all",
    srcs = ["all.cc", "private.hxx", "private.inc", ":mixed", ":sources.cc"],
    hdrs = ["inc/all.h", "made/made.h", ":headers.h"],
    textual_hdrs = ["table.def"],
    includes = ["inc", "made"],
    defines = [r"""TEXT='"a b\tc\\n"'""", "MODE=$(COMPILATION_MODE)", "ORDER=1"],
    local_defines = [r"""LOCAL='"it'"'"'s $$HOME é"'""", "FILE_PATH='\"$(rootpath data.txt)\"'"],
    copts = ["-include $(location forced.h)", "-UORDER -DORDER=2", r"""'-DSPACED="x  y"'"""],
    additional_compiler_inputs = ["forced.h", "data.txt"],
    linkopts = ["-Wl,--defsym=linked=main", "-Wl,--version-script=$(location symbols.lds)"],
    additional_linker_inputs = ["symbols.lds"],
    data = ["data.txt"],
    linkstatic = True,
    deps = [":prefixed", ":wide", "@far//SIDE:far"],
    implementation_deps = [":hidden"],
)
cc_binary(name = "main", srcs = ["main.cc"], deps = [":all"])
'''
ALL = r"""
#include <all.h>
#include <far.h>
#include <made.h>
#include <cstdio>
#include "SIDE/headers.h/listed.h"
#include "hidden.hh"
#include "lib/api.hpp"
#include "private.hxx"
#include "private.inc"
int Made(), InFolder();
void All() {
  std::printf("numbers %d %d %d %d %d %d %d %d %d %d %d\n", MADE, Made(), InFolder(), IN_FOLDER, HIDDEN, API, FORCED, Far(), kPrivate,
#include "table.def"
              , ORDER);
  for (const char* text : {TEXT, LOCAL, SPACED}) {
    while (*text) std::printf("%02x", *text++ & 255);
    std::puts("");
  }
  std::printf("data %d, file %s\n", !!std::fopen(FILE_PATH, "r"), __FILE__ + sizeof "SIDE");
}
"""
MAIN = r"""
#include <all.h>
#include <cstdio>
#include "lib/api.hpp"
extern "C" char linked;
int main() {
  All();
#if defined LOCAL || defined HIDDEN || defined SPACED || __has_include("SIDE/hidden.hh")
  std::puts("leaked");
#endif
  std::printf("user %s %d %d\n", TEXT, ORDER, !!&linked);
}
"""


@pytest.mark.bazel(7)
def test_every_attribute_and_kind_of_file(workspace):
    far = 'bazel_dep(name = "far")\nlocal_path_override(module_name = "far", path = "far")\n'
    workspace.module(hip.INSTALL + hip.REGISTER + far)
    workspace.write(".bazelignore", "far")
    workspace.write(
        "far/MODULE.bazel", 'module(name = "far")\nbazel_dep(name = "rules_accel")\nbazel_dep(name = "rules_cc")'
    )
    far = 'library(name = "far", srcs = ["far.cxx"], hdrs = ["i/far.h"], includes = ["i"], visibility = ["//visibility:public"])'
    far = {"BUILD.bazel": far, "i/far.h": "int Far();", "far.cxx": '#include "SIDE/i/far.h"\nint Far() { return 8; }'}
    twins.write(workspace, far, "far")
    workspace.write("folder.bzl", FOLDER_RULE)
    files = {"BUILD.bazel": EVERY_ATTRIBUTE, "all.cc": ALL, "main.cc": MAIN}
    files |= {"inc/all.h": "#include <initializer_list>\nvoid All();", "hidden.hh": "", "private.inc": ""}
    files |= {"api/v1/api.hpp": "#define API 6", "forced.h": "#define FORCED 7", "table.def": "10"}
    files |= {"private.hxx": "const int kPrivate = 9;", "data.txt": "", "symbols.lds": "{ global: *; };"}
    twins.write(workspace, files)

    printed = twins.agreed(workspace, ["main"])["main"]
    texts = ["a b\tc\\n", "it's $HOME é", "x  y"]
    assert printed == [
        "numbers 1 2 3 4 5 6 7 8 9 10 2",
        *(text.encode().hex() for text in texts),
        "data 1, file all.cc",
        "user a b\tc\\n 1 1",
    ]


CPU = ["-march=skylake-avx512", "-mno-avx512f"]
ABI = ["-mf16c", "-fshort-enums", "-funsigned-char", "-fno-rtti", "-D_GLIBCXX_USE_CXX11_ABI=0", "-std=gnu++20"]
OTHERS = [
    ["-march=x86-64-v3", "-mno-fma", "-mtune=znver2", "-Os", "-fno-exceptions", "-fstack-protector-strong"],
    ["-mbmi2", "-maes", "-mpopcnt", "-fshort-wchar", "-ffast-math", "-D_GLIBCXX_DEBUG", "-pthread", "-fcf-protection"],
]
# Two compilers spell these differently, or only one has them.
SPELLING = (
    r"__(GCC|GNUC|GXX_(?!RTTI)|cpp_(?!rtti|exceptions)|tune_|k8|skylake|corei7|BIGGEST|FLT|DEC|BFLT|CHAR8|WCHAR|WINT).*"
)
SPELLING += r"|__(NO_MATH_ERRNO|NO_SIGNED_ZEROS|NO_TRAPPING_MATH|ASSOCIATIVE_MATH|RECIPROCAL_MATH|HLE|SGX|ABM|MWAIT)__"
SPELLING += r"|__(FP_FAST_FMA|STDC_IEC|SSP_STRONG).*"


def watched_macros():
    """Each macro that one of this file's flags changes for GCC, and those that Bazel's toolchain sets."""
    plain = twins.predefined("g++", "-std=c++17")
    changed = {"NDEBUG", "_FORTIFY_SOURCE", "__OPTIMIZE__", "__DATE__", "__TIME__", "__SSP__", "__GLIBCXX__", "FEATURE"}
    for flags in [CPU, CPU[:1], ABI, *OTHERS]:
        changed |= {name for name, _ in plain.items() ^ twins.predefined("g++", "-std=c++17", *flags).items()}
    return {name for name in changed if not re.fullmatch(SPELLING, name)}


def report(bazel, *flags):
    # Bazel 7's toolchain asks for C++14, which is too old for HIP's headers.
    return twins.agreed(bazel, ["report"], "--cxxopt=-std=c++17", *flags)["report"]


def cxxopts(flags):
    return [f"--cxxopt={flag}" for flag in flags]


@pytest.mark.bazel(7)
def test_host_code_sees_the_cpu_and_the_abi_of_other_code(workspace):
    twins.write_reporter(workspace, watched_macros())
    seen = report(workspace, "-c", "opt", *(f"--copt={flag}" for flag in CPU), *cxxopts(ABI))
    assert {"__AVX2__=1", "__F16C__=1", "sizeof(Small)=1", "NDEBUG=1", "sizeof(std::string)=8"} <= set(seen)
    assert not [line for line in seen if "AVX512" in line]


@slow
def test_every_mode_and_further_flags(workspace):
    twins.write_reporter(workspace, watched_macros())
    for mode in ["fastbuild", "dbg", "opt"]:
        assert ("__OPTIMIZE__=1" in report(workspace, "-c", mode)) == (mode == "opt")
    for flags in OTHERS:
        assert report(workspace, *cxxopts(flags)) != report(workspace)
    twins.write_reporter(workspace, watched_macros(), 'copts = ["-DFEATURE=a b"], features = ["no_copts_tokenization"]')
    assert "FEATURE=a b" in report(workspace)
    twins.write_reporter(workspace, watched_macros(), 'features = ["-default_compile_flags", "opt"]')
    report(workspace, "-c", "dbg")
    if workspace.major >= 8:
        twins.write_reporter(
            workspace, watched_macros(), 'copts = ["-DFEATURE=1"], cxxopts = ["-UFEATURE -DFEATURE=2"]'
        )
        assert "FEATURE=2" in report(workspace)


@slow
def test_flags_that_clang_cannot_honour_are_named(workspace):
    write(workspace, 'hip_library(name = "a", srcs = ["a.hip"], copts = ["--save-temps"])', a_hip=kernel("a"))
    said = workspace("build", "//:a", *cxxopts(["-fabi-version=11", "-mhle", "-mavx", "-flto", "-fshort-wchar"])).stderr
    assert "cannot honour `-fabi-version=11`, `-mhle` for HIP sources" in said
    assert "cannot honour `-fshort-wchar` for device code" in said


@slow
def test_a_targets_werror_is_for_its_own_warnings(workspace):
    """The toolchain's `-Wall` was never fatal to such a target."""
    source = "void F() { int idle; }"
    write(workspace, 'hip_library(name = "a", srcs = ["a.hip"])', a_hip=source)
    assert "unused variable" in workspace("build", "//:a", "--copt=-Werror").stderr
    write(workspace, 'hip_library(name = "a", srcs = ["a.hip"], copts = ["-Werror"])')
    workspace("build", "//:a")
    write(workspace, 'hip_library(name = "a", srcs = ["a.hip"], copts = ["-Werror", "-Wall"])')
    assert "error: unused variable" in workspace.fails("build", "//:a")


@slow
def test_sanitizers_watch_host_code(workspace):
    source = "int Read(int at) { int* x = new int[2]{}; int y = x[at]; delete[] x; return y << at * 20; }"
    build = 'library(name = "a", srcs = ["a.cc"])\ncc_binary(name = "main", srcs = ["main.cc"], deps = [":a"])'
    twins.write(workspace, {"BUILD.bazel": build, "a.cc": source, "main.cc": "int Read(int); int main() { Read(2); }"})
    for sanitizer, finding in [("address", "heap-buffer-overflow"), ("undefined", "shift exponent 40")]:
        flags = [
            f"--copt=-fsanitize={sanitizer}",
            f"--linkopt=-fsanitize={sanitizer}",
            "--copt=-fno-sanitize-recover=all",
        ]
        _, found = twins.outputs(workspace, ["main"], *flags, status=1)
        assert all(finding in "\n".join(side["main"]) for side in found.values()), found


LINKING = """
library(name = "idle", srcs = ["idle.cc"], copts = ['-DNAME=\\\\"idle\\\\"'], linkstatic = True)
library(name = "forced", srcs = ["idle.cc"], copts = ['-DNAME=\\\\"forced\\\\"'], alwayslink = True)
library(name = "count", srcs = ["count.cc"])
library(name = "user", srcs = ["user.cc"], deps = [":count"])
cc_shared_library(name = "count_shared", deps = [":count"])
cc_shared_library(name = "user_shared", deps = [":user"], dynamic_deps = [":count_shared"])
cc_binary(name = "libboth.so", linkshared = True, srcs = ["empty.cc"], deps = [":user"], linkopts = ["-Wl,-u,_Z4Userv"])
cc_binary(name = "static", srcs = ["main.cc"], deps = [":user", ":idle", ":forced"])
cc_binary(name = "dynamic", srcs = ["main.cc"], deps = [":user", ":idle", ":forced"], linkstatic = False)
cc_binary(name = "shared", srcs = ["main.cc"], deps = [":user"], dynamic_deps = [":user_shared", ":count_shared"])
cc_binary(name = "linkshared", srcs = ["main.cc", ":libboth.so"])
"""


@slow
def test_static_and_shared_linking(workspace):
    files = {"idle.cc": "#include <cstdio>\nstatic int started = std::puts(NAME);", "empty.cc": ""}
    files["count.cc"] = "int Count() { static int calls; return ++calls; }"
    files["user.cc"] = "int Count(); int User() { return Count(); }"
    files["main.cc"] = '#include <cstdio>\nint Count(), User();\nint main() { User(); std::printf("%d\\n", Count()); }'
    twins.write(workspace, files | {"BUILD.bazel": LINKING})
    printed = twins.agreed(workspace, ["static", "shared", "linkshared", "dynamic"], "--linkopt=-Wl,--no-as-needed")
    assert printed == {"static": ["forced", "2"], "dynamic": ["forced", "2"], "shared": ["2"], "linkshared": ["2"]}


SHARED_KERNELS = """
load("@rules_cc//cc:cc_shared_library.bzl", "cc_shared_library")
hip_library(name = "a", srcs = ["a.cu", "a.cuh"])
hip_library(name = "b", srcs = ["b.hip"])
cc_shared_library(name = "a_shared", deps = [":a"])
cc_binary(name = "main", srcs = ["main.cc"], deps = [":a", ":b"], dynamic_deps = [":a_shared"])
"""


@pytest.mark.bazel(7)
def test_kernels_in_a_program_and_in_its_shared_library(workspace):
    files = {"a_cu": '#include "a.cuh"', "a_cuh": kernel("a"), "b_hip": kernel("b"), "main_cc": launching("a", "b")}
    write(workspace, SHARED_KERNELS, **files)
    assert hip.dispatches(workspace, "//:main") == {(GFX[0], "a"): 1, (GFX[0], "b"): 1}


@slow
def test_a_file_that_only_cc_library_takes_is_refused(workspace):
    write(
        workspace,
        'filegroup(name = "all", srcs = ["a.hip", "b.c"])\nhip_library(name = "a", srcs = [":all"])',
        a_hip="",
        b_c="",
    )
    assert "has b.c, which is neither HIP, C++ nor a header" in workspace.fails("build", "//:a")
