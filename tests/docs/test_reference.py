"""The reference pages say what the code offers. `RULES_ACCEL_UPDATE_DOCS=1` rewrites docs/commands.md."""

import ast
import os
import re

import pytest

from support.inputs import ROOT

HEAD = """# Commands

Under Bazel, run these as `bazel run @rules_accel//:accel-repo -- COMMAND`. Each exits with 0 on success,
1 on a failure or finding, and 2 on wrong usage. Data goes to stdout and all else to stderr. Caches live
under `XDG_CACHE_HOME`. This page is the output of `--help`.
"""


def test_commands(tool):
    overview = tool("--help").stdout
    commands = re.findall(r"^  (\w+) ", overview.split("Commands:")[1].split("Options:")[0], re.MULTILINE)
    pages = [(name, tool(name, "--help").stdout) for name in commands if name != "help"]
    text = (
        HEAD + f"\n```text\n{overview}```\n" + "".join(f"\n## {name}\n\n```text\n{page}```\n" for name, page in pages)
    )
    text = re.sub(r" +$", "", text, flags=re.MULTILINE)
    if os.environ.get("RULES_ACCEL_UPDATE_DOCS"):
        (ROOT / "docs/commands.md").write_text(text)
    assert (ROOT / "docs/commands.md").read_text() == text


def starlark(path):
    """The top-level definitions of a .bzl file, which Python can parse."""
    body = ast.parse((ROOT / "bazel" / path).read_text()).body
    functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
    return functions | {node.targets[0].id: node.value for node in body if isinstance(node, ast.Assign)}


def attributes(node, definitions):
    match node:
        case ast.FunctionDef():
            return {argument.arg for argument in node.args.args} - {"name"}
        case ast.Call():
            return attributes(next(word.value for word in node.keywords if word.arg == "attrs"), definitions)
        case ast.BinOp():
            return attributes(node.left, definitions) | attributes(node.right, definitions)
        case ast.Name():
            return attributes(definitions[node.id], definitions)
    return {key.value for key in node.keys}


def first_column(page, heading):
    section = (ROOT / page).read_text().split(f"# `{heading}`")[1].split("\n#")[0]
    return {
        name for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE) for name in re.findall(r"`(\w+)[`(]", cell)
    }


@pytest.mark.parametrize(
    ("heading", "file", "symbol"),
    [
        ("rocm_packages", "packages_extension.bzl", "_install"),
        ("accel_tool", "tool_extension.bzl", "_prebuilt"),
        ("patchelf", "patchelf.bzl", "patchelf"),
        ("runtime_bundle", "bundle.bzl", "runtime_bundle"),
        ("runtime_bundle_test", "bundle.bzl", "runtime_bundle_test"),
        ("runtime_tar", "runtime_tar.bzl", "runtime_tar"),
        ("http_deb_archive", "archive.bzl", "http_deb_archive"),
        ("simple_repository", "archive.bzl", "simple_repository"),
    ],
)
def test_attributes(heading, file, symbol):
    definitions = starlark(f"private/{file}")
    assert first_column("docs/rules.md", heading) == attributes(definitions[symbol], definitions)


def test_public_symbols():
    rows = re.findall(r"^\| `(\w+\.bzl)` \| (.*) \|", (ROOT / "docs/rules.md").read_text(), re.MULTILINE)
    files = [path.name for path in (ROOT / "bazel").glob("*.bzl")]
    public = {file: {name for name in starlark(file) if name[0] != "_"} for file in files}
    assert {file: set(re.findall(r"`(\w+)`", cell)) for file, cell in rows} == public
    assert first_column("docs/rules.md", "packages") == {
        word.arg for word in starlark("packages.bzl")["packages"].keywords
    }


def test_target_keys():
    keys = set(re.findall(r"^    pub (\w+):", (ROOT / "src/model/manifest/targets.rs").read_text(), re.MULTILINE))
    assert len(keys) > 20 and keys <= set(re.findall(r"`(\w+)`", (ROOT / "docs/targets.md").read_text()))


def test_limits():
    limits = re.findall(r'"(ACCEL_REPO_MAX_\w+)"', (ROOT / "src/limits.rs").read_text())
    assert set(limits) == set(re.findall(r"`(ACCEL_REPO_MAX_\w+)`", (ROOT / "docs/guarantees.md").read_text()))


def anchors(page):
    headings = re.findall(
        r"^#+ (.*)", re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE), re.MULTILINE
    )
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links():
    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
