"""Takes commands from the manual and from workflows, so that tests run what users read."""

import re
import textwrap

from support.inputs import ROOT


def snippets(page):
    return re.findall(r"^```\w*\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


def snippet(page, containing, replace=None):
    """The one fenced block that holds `containing`, with its placeholders replaced."""
    (text,) = [text for text in snippets(page) if containing in text]
    for old, new in (replace or {}).items():
        assert old in text, f"{old} is not in {text}"
        text = text.replace(old, str(new))
    return text


def files_of(page):
    """A page's snippets that start with a comment that names their file."""
    files = {}
    for text in snippets(page):
        if name := re.match(r"(?:#|//) (\S+)\n", text):
            files[name[1]] = files.get(name[1], "") + text
    return files


def steps(workflow):
    """The scripts of a GitHub workflow's `run` steps."""
    found = re.findall(r"^ +(?:- )?run: (?:\|\n((?: {10,}.*\n)+)|(.*\n))", (ROOT / workflow).read_text(), re.MULTILINE)
    return [textwrap.dedent(block or line) for block, line in found]
