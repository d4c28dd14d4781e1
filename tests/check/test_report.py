"""What the host must have, and the forms of the answer."""

import re

import pytest

from support.bundles import findings, holding, opener, put, verdict, write_lock
from support.elves import write


@pytest.fixture
def root(tmp_path):
    return tmp_path / "bundle"


def test_host_versions_and_their_ceilings(tool, tmp_path, root):
    source = """
        int getrandom(), getpid(), _ZSt24__throw_out_of_range_fmtPKcz();
        int f(void) { return getrandom() + getpid() + _ZSt24__throw_out_of_range_fmtPKcz(); }"""
    put(root / "liba.so", source, flags=("-l:libstdc++.so.6",))
    assert "The host needs glibc 2.25, libstdc++ with GLIBCXX_3.4.20." in tool("check", root).stdout
    assert findings(tool, root, "--max-glibc=2.25.0", "--max-glibcxx=GLIBCXX_3.4.20") == []
    too_new = [("liba.so", "host-too-old", "GLIBCXX_3.4.20"), ("liba.so", "host-too-old", "GLIBC_2.25")]
    assert findings(tool, root, "--max-glibc=2.9", "--max-glibcxx=3.4.3") == too_new
    lock = write_lock(tmp_path / "lock", {"p": {}}, runtime={"max_glibc": "2.17", "max_glibcxx": "3.4.19"})
    assert findings(tool, root, "--lock", lock) == too_new
    assert findings(tool, root, "--lock", lock, "--max-glibc=2.28") == too_new[:1]
    tool("check", root, "--max-glibc=new", status=2)


def test_libraries_can_be_left_to_the_host_or_taken_from_it(tool, tmp_path, root):
    put(root / "liba.so", "int deflate(); int f(void) { return deflate(); }", ["libz.so.1", "libgcc_s.so.1"])
    assert findings(tool, root) == [("liba.so", "missing-library", "libz.so.1")]
    report = verdict(tool, root, "--host=libz.so.1")
    assert report["ok"] and "libz.so.1" in report["host"]["libraries"]
    assert [hint["need"] for hint in report["hints"]] == ["deflate"]
    lock = write_lock(tmp_path / "lock", {"p": {}}, runtime={"host": ["libz.so.1"], "include": ["libgcc_s.so.1"]})
    assert findings(tool, root, "--lock", lock) == [("liba.so", "missing-library", "libgcc_s.so.1")]


def test_text_names_the_file_the_need_and_the_package(tool, tmp_path, root):
    put(root / "lib/liba.so", needed=["libb.so.1"])
    lock = write_lock(tmp_path / "lock", {"b1": holding("libb.so.1"), "b0": holding("libb.so.0")})
    lines = tool("check", root, "--lock", lock, status=1).stdout.splitlines()
    assert lines[0] == "error: lib/liba.so needs `libb.so.1`, which is absent; the locked package `b1` supplies it"
    assert re.fullmatch(r"Checked 1 file for x86_64 \(.* KiB\): 1 finding\.", lines[-1])


def test_a_flood_of_symbols_is_cut_short_in_text_only(tool, root):
    put(root / "liba.so", "".join(f"int f{n}(); void *p{n} = f{n};" for n in range(25)))
    assert "and 15 more symbols" in tool("check", root, status=1).stdout
    assert len(findings(tool, root)) == 25


@pytest.mark.parametrize(
    ("form", "node", "edge"),
    [
        ("mermaid", r'(n\d+)\["([^"]*)<br>([^"]*)"\]', r"(n\d+) (?:-->|-\. (dlopen) \.->) (n\d+)"),
        ("dot", r'(n\d+) \[label="([^"]*)\\n([^"]*)"', r"(n\d+) ->(?=.*(dlopen)|) (n\d+)"),
    ],
)
def test_graphs(tool, root, form, node, edge):
    hip = put(root / "libamdhip64.so.7", opener("libamd_comgr.so.3"), ["libnone.so"])
    put(root / "libamd_comgr.so.3")
    put(root / 'a"b.so', needed=[hip.name])
    result = tool("check", root, "--graph", form, status=1)
    nodes = {key: (name, note) for key, name, note in re.findall(node, result.stdout)}
    assert {(hip.name, f"{hip.stat().st_size / 1024:.1f} KiB"), ("libnone.so", "missing")} < set(nodes.values())
    edges = [(nodes[a][0].replace("&", ""), how, nodes[b][0]) for a, how, b in re.findall(edge, result.stdout)]
    assert edges == [
        ("a#34;b.so", "", hip.name),
        (hip.name, "dlopen", "libamd_comgr.so.3"),
        (hip.name, "", "libnone.so"),
    ]
    assert "libnone.so" in result.stderr


def test_nothing_to_check_is_an_error(tool, root):
    assert "No such file" in tool.fails("check", root)
    text = write(root / "README", b"text")
    assert "has no shared library" in tool.fails("check", root)
    assert "not an ELF file" in tool.fails("check", text)
    assert "missing or empty" in tool.fails("check", root, "--lock", "none.json")
