"""Links that lead out of the folder under check, or to what is no file."""

import os
import shutil

import pytest

from support import libs
from support.bundles import RPATH, brief, findings, put, verdict
from support.elves import Loader, run, write


def test_a_link_to_a_file_outside_is_a_hint_except_in_bazels_trees(tool, tmp_path):
    outside = put(tmp_path / "host/libz.so.1")
    for top, hints in [("bundle", 2), ("main.runfiles/bundle", 0), ("bazel-out/bundle", 0)]:
        put(tmp_path / top / "lib/liba.so", needed=["libz.so.1"])
        (tmp_path / top / "lib/libz.so.1").symlink_to(outside)
        (tmp_path / top / "lib/libb.so").symlink_to("liba.so")
        (tmp_path / top / "plugins").symlink_to(outside.parent)
        report = verdict(tool, tmp_path / top)
        expected = [("lib/libz.so.1", "escaping-path", str(outside)), ("plugins", "escaping-path", str(outside.parent))]
        assert report["ok"] and brief(report["hints"]) == expected[:hints]


@pytest.mark.parametrize("target", ["{top}/bundle/lib/real.so", "../../bundle/lib/real.so"])
def test_a_link_that_breaks_when_the_folder_moves_is_a_hint(tool, tmp_path, target):
    put(tmp_path / "bundle/lib/real.so")
    put(tmp_path / "bundle/lib/liba.so", needed=["libb.so"])
    (tmp_path / "bundle/lib/libb.so").symlink_to(target := target.format(top=tmp_path))
    report = verdict(tool, "bundle")
    assert report["ok"] and brief(report["hints"]) == [("lib/libb.so", "escaping-path", target)]
    assert Loader(tmp_path).attempt(shutil.move(tmp_path / "bundle", tmp_path / "moved") / "lib/liba.so").returncode


def test_a_link_to_a_program_outside_is_a_hint_since_it_searches_from_there(tool, tmp_path):
    library = put(tmp_path / "bundle/libb.so")
    flags = ("-Wl,--no-as-needed", f"-L{library.parent}", "-lb", RPATH + "$ORIGIN")
    (tmp_path / "bundle/tool").symlink_to(write(tmp_path / "host/tool", libs.executable("int main() {}", flags)))
    assert run(tmp_path / "bundle/tool").returncode == 127
    assert [hint[:2] for hint in brief(verdict(tool, "bundle")["hints"])] == [("tool", "escaping-path")]


def test_a_device_or_a_pipe_under_a_librarys_name(tool, tmp_path):
    root = put(tmp_path / "lib/liba.so", needed=["libb.so"], rpath="$ORIGIN:$ORIGIN/real")
    put(tmp_path / "lib/real/libb.so")
    (tmp_path / "lib/libb.so").symlink_to("/dev/null")
    for name in ("libpipe.so", "pipe"):
        os.mkfifo(tmp_path / "lib" / name)
    assert Loader(tmp_path).attempt(root).returncode
    assert findings(tool, "lib") == [
        ("liba.so", "unreadable", "libb.so"),
        ("libb.so", "unreadable", ""),
        ("libpipe.so", "unreadable", ""),
    ]
