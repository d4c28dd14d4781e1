"""One package of host code, written twice: in `cc/` its libraries are `cc_library`, and in `hip/` they are `hip_library`."""

import difflib
import functools
import re
import subprocess

RULES = {
    "cc": 'load("@rules_cc//cc:cc_library.bzl", library = "cc_library")\n',
    "hip": 'load("@rules_accel//bazel:hip.bzl", library = "hip_library")\n',
}
LOADS = """
load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_shared_library.bzl", "cc_shared_library")
"""


def write(bazel, files, repository="."):
    """`SIDE` in a file stands for its package."""
    for side, rule in RULES.items():
        for name, text in files.items():
            head = rule + LOADS if name == "BUILD.bazel" else ""
            bazel.write(f"{repository}/{side}/{name}", head + text.replace("SIDE", side))


def outputs(bazel, programs, *flags, status=0):
    """Builds both sides' programs, and returns Bazel's messages and what each program of each side printed."""
    said = bazel("build", *(f"//{side}:{name}" for side in RULES for name in programs), *flags).stderr
    found = {side: {} for side in RULES}
    for side in RULES:
        for name in programs:
            program = bazel.workspace / "bazel-bin" / side / name
            folder = program.with_suffix(".runfiles") / "_main"
            result = subprocess.run([program], cwd=folder, env={}, capture_output=True, text=True, check=False)
            assert result.returncode == status, f"{side}: {result.stdout}{result.stderr}"
            found[side][name] = (result.stdout + result.stderr).splitlines()
    return said, found


def agreed(bazel, programs, *flags):
    """What each program printed, which must be the same on both sides."""
    _, found = outputs(bazel, programs, *flags)
    for name in programs:
        theirs, ours = found["cc"][name], found["hip"][name]
        assert ours == theirs, "\n".join(difflib.unified_diff(theirs, ours, "cc_library", "hip_library", n=0))
    return found["hip"]


@functools.cache
def predefined(*command):
    text = subprocess.check_output([*command, "-dM", "-E", "-x", "c++", "/dev/null"], text=True)
    return dict(re.findall(r"^#define (\w+) ?(?!\()(.*)$", text, re.MULTILINE))


# Prints what flags change and no macro tells.
FACTS = r"""
#include <string>
#include <vector>
enum Small { kOne };
struct Mixed { char c; long l; };
void Facts() {
  SHOW(sizeof(Small)) SHOW(sizeof(Mixed)) SHOW(sizeof(wchar_t)) SHOW(sizeof(long double)) SHOW(char(-1) < 0)
  SHOW(sizeof(std::string)) SHOW(sizeof(std::vector<int>))
}
"""


def reporter(macros):
    """A source whose `Report()` prints those macros' values, and the sizes of some types."""
    shown = "".join(f'#ifdef {name}\n  std::puts("{name}=" VALUE({name}));\n#endif\n' for name in sorted(macros))
    head = "#include <cstdio>\n#define TEXT(...) #__VA_ARGS__\n#define VALUE(...) TEXT(__VA_ARGS__)\n"
    head += '#define SHOW(x) std::printf("%s=%d\\n", #x, int(x));\n'
    return f"{head}{FACTS}void Report() {{\n{shown}  Facts();\n}}\n"


def write_reporter(bazel, macros, attributes=""):
    build = f'library(name = "reporter", srcs = ["reporter.cc"], {attributes})\n'
    build += 'cc_binary(name = "report", srcs = ["main.cc"], deps = [":reporter"])\n'
    main = "void Report(); int main() { Report(); }"
    write(bazel, {"BUILD.bazel": build, "reporter.cc": reporter(macros), "main.cc": main})
