"""The manual has every key, and its examples load."""

import re

import pytest

from support.inputs import ROOT

MANIFEST = (ROOT / "docs/reference/manifest.md").read_text()
LOCK = (ROOT / "docs/reference/lock.md").read_text()


@pytest.mark.parametrize("table", ["", "[rocm]", "[neuron]", "[[source]]", "[[wheel]]", "[[archive]]", "[runtime]"])
def test_every_manifest_key_is_documented(project, table):
    project.manifest.write_text(f"{table}\nzzzzzzzzzzzz = 1")
    keys = set(re.findall(r"`(\w+)`", project.fails("--check").split("the keys here are")[1]))
    section = MANIFEST.split(f"\n## `{table}`\n" if table else "\n## Top level\n")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"`\[*(\w+)\]*`", first_cells)) >= keys


@pytest.mark.parametrize(
    "struct", ["LockFile", "LockedRelease", "Artifact", "LockedWheel", "Contents", "Library", "Program", "Demands"]
)
def test_every_lock_key_is_documented(struct):
    code = "".join(path.read_text() for path in (ROOT / "src").rglob("*.rs"))
    [body] = re.findall(rf"Serialize.*\n(?:#.*\n)*(?:pub )?struct {struct} \{{\n((?:    .*\n)+)\}}", code)
    documented = re.findall(r"`(\w+)`", LOCK.split("\n## Format\n")[1])
    keys = re.findall(r"(?<!skip\)\])(?<!flatten\)\])\n    (?:pub )?(\w+):", "\n" + body)
    assert keys and set(keys) <= set(documented)


def test_the_examples_load(project):
    examples = re.findall(r"```toml\n(.*?)```", MANIFEST + LOCK, re.DOTALL)
    assert examples
    for example in examples:
        project.manifest.write_text(example)
        assert "accel.lock.json is missing" in project.fails("--check")
