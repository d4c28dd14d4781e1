"""Every library name, path and `#include` in Debian's ROCm libraries has a rule, or a reason in unneeded_strings.toml."""

import re
import subprocess
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from support.elves import dynamic, output
from support.full_run import slow
from support.inputs import debian
from support.project import USR_LIB
from support.stacks import ROCM, STACKS

REASONS = tomllib.loads(Path(__file__).with_name("unneeded_strings.toml").read_text())["unneeded"]
RULES = ROCM["runtime"]
IS_ROCM = re.compile(r"lib(roc|hip|amd|hsa|MIOpen|miopen|rccl|drm.amdgpu)")
# Random bytes in a table can look like a short path.
PATH = rb"(?<=\0)(?=[^\0]*[a-z]{4})(?:/|\.\./|share/|lib/)[\w.%+-][\w./%+-]+(?=\0)"


def literals(path):
    sections = re.findall(r"\] \.(?:l?rodata\S*|data) +PROGBITS +\w+ (\w+) (\w+)", output("readelf", "-SW", path))
    with path.open("rb") as file:
        return b"\0".join(file.seek(int(start, 16)) and file.read(int(size, 16)) for start, size in sections)


def strings_of(path):
    data = b"\0" + literals(path) + b"\0"
    found = {*re.findall(rb"lib[\w+-]+\.so", data), *re.findall(PATH, data)}
    for header in re.findall(rb'#[ \t]*include[ \t]*[<"]([\w./+-]+)[>"]', data):
        # A library that has a header's name by itself carries that header.
        if header.rpartition(b"/")[2] + b"\0" not in data:
            found.add(b"<" + header + b">")
    linked = {re.sub(r"(?<=\.so).*", "", name) for name in [*dynamic(path, "NEEDED"), path.name]}
    return {text.decode() for text in found} - linked


def has_rule(stem, text):
    if text.endswith(".so"):
        opened = [
            name
            for rule in RULES["dlopen"]
            if rule["by"] == stem
            for name in rule.get("needs", []) + rule.get("tries", [])
        ]
        return any(fnmatchcase(text, f"{name}.so") for name in opened)
    if text.startswith("<"):
        stems = [stem, "libhiprtc"]
        folders = [rule["to"] for rule in RULES["data"] if set(stems) & set(rule["by"])]
        has_cxx = any(stem in rule["by"] and rule["to"] == "include/c++" for rule in RULES["toolchain_headers"])
        return f"include/{text[1:].split('/')[0]}" in folders or (has_cxx and "." not in text)
    endings = [ending.removeprefix("LIB/") for rule in RULES["data"] if stem in rule["by"] for ending in rule["from"]]
    return any(f"/{ending}/" in f"{text}/" for ending in endings)


def has_reason(stem, text):
    entries = [entry for entry in REASONS if any(fnmatchcase(stem, pattern) for pattern in entry["by"])]

    def matches(patterns):
        return any(fnmatchcase(text, pattern) for pattern in patterns)

    return any(entry["reason"] and matches(entry["strings"]) and not matches(entry.get("but", [])) for entry in entries)


@slow
@pytest.mark.parametrize("suite", STACKS)
def test_each_string_is_accounted_for(suite, tmp_path, tool):
    unexplained, seen = {}, 0
    for deb in debian(suite, *STACKS[suite])[1]:
        if IS_ROCM.match(deb.name) and not re.search("-dev|-data", deb.name):
            tool("unpack", deb, "--out", "one", "--include", f"{USR_LIB}/*.so*")
            for path in (tmp_path / "one" / USR_LIB).iterdir():
                if not path.is_symlink():
                    stem, seen = path.name.split(".so")[0], seen + 1
                    left = [
                        text for text in strings_of(path) if not has_rule(stem, text) and not has_reason(stem, text)
                    ]
                    unexplained |= {stem: sorted(left)} if left else {}
            subprocess.run(["rm", "-r", tmp_path / "one"], check=True)
    assert seen > 15 and not unexplained, "\n".join(f"{stem}: {texts}" for stem, texts in unexplained.items())
