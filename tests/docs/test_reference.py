"""The reference pages say what the code offers. `RULES_ACCEL_UPDATE_DOCS=1` rewrites the generated ones."""

import os
import re

from docs import rules_page
from support.inputs import ROOT

HEAD = """# Commands

Under Bazel, run these as `bazel run @rules_accel//:accel-repo -- COMMAND`. Each exits with 0 on success,
1 on a failure or finding, and 2 on wrong usage. Data goes to stdout and all else to stderr. Caches live
under `XDG_CACHE_HOME`. This page is the output of `-h`.
"""


def assert_current(name, text):
    path = ROOT / "docs/reference" / name
    if os.environ.get("RULES_ACCEL_UPDATE_DOCS"):
        path.write_text(text)
    assert path.read_text() == text, "run this test with RULES_ACCEL_UPDATE_DOCS=1"


def test_commands(tool):
    overview = tool("--help").stdout
    commands = re.findall(r"^  (\w+) ", overview.split("Commands:")[1].split("Options:")[0], re.MULTILINE)
    pages = [(name, tool(name, "-h").stdout) for name in commands if name != "help"]
    text = (
        HEAD + f"\n```text\n{overview}```\n" + "".join(f"\n## {name}\n\n```text\n{page}```\n" for name, page in pages)
    )
    assert_current("commands.md", re.sub(r" +$", "", text, flags=re.MULTILINE))


def test_rules(bazel8):
    assert_current("rules.md", rules_page.page(bazel8))


def test_target_keys():
    keys = set(re.findall(r"^    pub (\w+):", (ROOT / "src/model/manifest/targets.rs").read_text(), re.MULTILINE))
    assert len(keys) > 20 and keys <= set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/manifest.md").read_text()))


def test_limits():
    limits = re.findall(r'"(ACCEL_REPO_MAX_\w+)"', (ROOT / "src/limits.rs").read_text())
    assert set(limits) == set(
        re.findall(r"`(ACCEL_REPO_MAX_\w+)`", (ROOT / "docs/reference/environment.md").read_text())
    )


def anchors(page):
    headings = re.findall(
        r"^#+ (.*)", re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE), re.MULTILINE
    )
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
