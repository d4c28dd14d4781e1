"""What counts as inside the bundle, and what the lock expects there."""

import json

from support.bundles import brief, findings, holding, put, verdict, write_lock
from support.elf_writer import FILTER, NEEDED, R_64, Elf, Symbol
from support.elves import Loader, write


def test_further_folders_are_inside_and_are_checked_as_far_as_they_are_loaded(tool, tmp_path):
    put(tmp_path / "hub/runtime/lib/libb.so", needed=["libd.so"])
    put(tmp_path / "hub/runtime/lib/libunused.so", needed=["libnone.so"])
    ways = "$ORIGIN/../../hub/runtime/lib:$ORIGIN/../../external/hub/runtime/lib"
    module = put(tmp_path / "wheel/package/module.so", needed=["libb.so"], rpath=ways)
    assert {kind for _, kind, _ in findings(tool, "wheel")} == {"escaping-path", "missing-library"}
    assert findings(tool, "wheel", "--with=hub/runtime") == [("hub/runtime/lib/libb.so", "missing-library", "libd.so")]
    put(tmp_path / "hub/runtime/lib/libd.so")
    assert findings(tool, "wheel", "--with=hub/runtime") == [] and Loader(tmp_path).attempt(module).returncode == 0
    assert "cannot read the further folder none" in tool.fails("check", "wheel", "--with=none")


def test_a_filter_hands_its_name_and_versions_to_its_filtee(tool, tmp_path):
    real = Elf("libb.so", exports=[Symbol("f", "V1")])
    forward = Elf("forward", [(FILTER, "$ORIGIN/real/libb.so"), (NEEDED, "libb.so")])
    user = Elf("liba.so", [(NEEDED, "libb.so")], "$ORIGIN", imports=[Symbol("f", "V1", "libb.so", relocation=R_64)])
    for path, elf in {"real/libb.so": real, "libb.so": forward, "liba.so": user}.items():
        write(tmp_path / "lib" / path, elf.encode())
    report = verdict(tool, "lib")
    assert (
        report["findings"] == report["hints"] == []
        and Loader(tmp_path).attempt(tmp_path / "lib/liba.so").returncode == 0
    )


def test_in_runfiles_only_a_search_path_from_origin_may_lead_elsewhere(tool, tmp_path):
    put(tmp_path / "app/main.runfiles/_main/liba.so", rpath="$ORIGIN/../../..:$ORIGIN/../../../none:/opt/x")
    assert [need for _, _, need in findings(tool, "app")] == ["/opt/x"]
    assert [need for _, _, need in findings(tool, "app/main.runfiles")] == ["/opt/x"]


def with_roots(lock, *roots):
    content = json.loads(lock.read_text())
    for package in content["packages"]:
        package["root"] = package["name"] in roots
    lock.write_text(json.dumps(content))
    return lock


def test_an_empty_folder_lacks_each_roots_library(tool, tmp_path):
    packages = {"a": holding("liba.so.1", "libm.so.6"), "b": holding("libb.so.2"), "other": holding("libother.so")}
    lock = with_roots(write_lock(tmp_path / "lock", packages), "a", "b")
    (tmp_path / "bundle").mkdir()
    absent = [(f"lib/{name}", "missing-library", name) for name in ("liba.so.1", "libb.so.2")]
    assert findings(tool, "bundle", "--lock", lock) == absent
    # What is there loads, so what is not may have been left out on purpose.
    put(tmp_path / "bundle/lib/liba.so.1")
    report = verdict(tool, "bundle", "--lock", lock)
    assert report["ok"] and brief(report["hints"]) == absent[1:]


def test_the_remedy_for_a_missing_library(tool, tmp_path):
    put(tmp_path / "bundle/lib/liba.so", needed=["libdrv.so.1"])
    assert "`accel-repo add --for bundle`" in tool("check", "bundle", status=1).stdout
    stub = {"libraries": [{"path": "usr/lib/stubs/libdrv.so", "soname": "libdrv.so.1"}]}
    [finding] = verdict(tool, "bundle", "--lock", write_lock(tmp_path / "lock", {"sdk": stub}))["findings"]
    assert (
        finding["package"] is None and "`sdk` has only a stub" in finding["message"] and "`host`" in finding["message"]
    )


def test_a_long_chain_is_followed_to_its_end(tool, tmp_path):
    count = 300
    for number in range(count):
        needed, imports = [(NEEDED, f"lib{number + 1}.so.1")], [Symbol(f"f{number + 1}", relocation=R_64)]
        library = Elf(f"lib{number}.so.1", needed, "$ORIGIN", exports=[Symbol(f"f{number}")], imports=imports)
        write(tmp_path / f"lib/lib{number}.so.1", library.encode())
    assert findings(tool, "lib") == [(f"lib{count - 1}.so.1", "missing-library", f"lib{count}.so.1")]
    write(tmp_path / f"lib/lib{count}.so.1", Elf(exports=[Symbol(f"f{count}")]).encode())
    report = verdict(tool, "lib")
    assert report["ok"] and len(report["files"]) == count + 1
