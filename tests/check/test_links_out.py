"""Links that lead out of the folder under check."""

from support.bundles import brief, put, verdict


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
