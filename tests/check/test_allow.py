"""`[runtime] allow`."""

import pytest

from support.bundles import brief, findings, put, verdict, write_lock

SOURCE = "int one(), two(); void *p[] = {one, two};"


@pytest.fixture
def root(tmp_path):
    put(tmp_path / "bundle/lib/liba.so.1", SOURCE)
    put(tmp_path / "bundle/lib/libb.so.1", SOURCE, rpath="/opt/x")
    return tmp_path / "bundle"


def allowing(tmp_path, *entries, **runtime):
    entries = [{"kind": "missing-symbol", "reason": "never called", **entry} for entry in entries]
    return "--lock", write_lock(tmp_path / "lock", {"p": {}}, runtime={"allow": entries, **runtime})


def test_an_entry_accepts_one_kind_on_one_file(tool, tmp_path, root):
    lock = allowing(tmp_path, {"file": "lib/libb.so.1"}, {"file": "liba.so.*", "need": "one"})
    report = verdict(tool, root, *lock)
    assert brief(report["findings"]) == [
        ("lib/liba.so.1", "missing-symbol", "two"),
        ("lib/libb.so.1", "escaping-path", "/opt/x"),
    ]
    assert [(one["need"], one["reason"]) for one in report["allowed"]] == [
        (need, "never called") for need in ("one", "one", "two")
    ]
    assert report["warnings"] == []


def test_what_is_allowed_stays_in_sight(tool, tmp_path, root):
    result = tool("check", root, *allowing(tmp_path, {"file": "*"}, {"file": "libb.so.1", "kind": "escaping-path"}))
    assert "allowed: lib/libb.so.1 searches `/opt/x`, a folder of the host (never called)" in result.stdout
    assert result.stdout.endswith("complete, with 5 allowed.\n") and result.stderr == ""


def test_one_file_may_be_above_the_ceiling(tool, tmp_path):
    for name in "ab":
        put(tmp_path / f"new/lib{name}.so", "int getrandom(); void *p = getrandom;")
    lock = allowing(tmp_path, {"file": "liba.so", "kind": "host-too-old"}, max_glibc="2.17")
    assert findings(tool, "new", *lock) == [("libb.so", "host-too-old", "GLIBC_2.25")]


def test_an_entry_that_matches_nothing_warns(tool, tmp_path, root):
    lock = allowing(tmp_path, {"file": "a.so.1"}, {"file": "liba.so.1", "need": "three"})
    first, second = tool("check", root, *lock, status=1).stderr.splitlines()
    assert first.startswith("warning: ") and "`missing-symbol` on `a.so.1`, which matches nothing" in first
    assert "for `three`" in second
    # The entry for another file may be needed by another part of the runtime.
    assert tool("check", root / "lib/liba.so.1", *lock, status=1).stderr.splitlines() == [second]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('kind = "missing-symbol", file = "a"', "reason"),
        ('kind = "missing-symbol", file = "a", reason = " "', "empty `file` or `reason`"),
        ('kind = "missing-symbols", file = "a", reason = "r"', "missing-symbol`"),
        ('kind = "missing-symbol", file = "[a", reason = "r"', "not a valid pattern"),
    ],
)
def test_a_bad_entry_is_refused(tool, tmp_path, entry, words):
    (tmp_path / "accel.toml").write_text(f"packages = []\n[runtime]\nallow = [{{ {entry} }}]\n")
    assert words in tool.fails("lock")
