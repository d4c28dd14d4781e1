"""`add` and `remove`, which edit the manifest and lock."""

import threading

import pytest

from support import vendors
from support.project import USR_LIB, installed


@pytest.fixture
def source(repo):
    repo.add("a", depends="b").add("b").add("c", "1.0").add("c", "2.0").add("d").add("broken", depends="absent")
    return repo.publish().source()


def run(project, *args, **options):
    return project.tool(*args, *project.flags, **options).stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("packages = []", 'packages = ["c"]'),
        ('packages = ["a"]  # why', 'packages = ["a", "c"]  # why'),
        ("packages = [ 'a', 'd', ]", "packages = [ 'a', \"c\", 'd', ]"),
        ('packages = ["d", "a"]', 'packages = ["d", "a", "c"]'),
        ('packages = [\n  "a",  # first\n]', 'packages = [\n  "a",  # first\n  "c",\n]'),
        ('packages = [\n\t"a" # a, b]\n]', 'packages = [\n\t"a", # a, b]\n\t"c"\n]'),
        (
            'packages = [\n    "a",\n    # About d.\n    "d",\n    # "e",\n]',
            'packages = [\n    "a",\n    "c",\n    # About d.\n    "d",\n    # "e",\n]',
        ),
        ("packages = [\n    # None yet.\n]", 'packages = [\n    # None yet.\n    "c",\n]'),
        ('packages = ["a",\n            "b"]', 'packages = ["a",\n            "b", "c"]'),
        ('# Ours.\n\narches = ["amd64"]', '# Ours.\n\npackages = ["c"]\narches = ["amd64"]'),
        ("# Ours.\n\n# The GPU.\n[rocm]", '# Ours.\n\npackages = ["c"]\n\n# The GPU.\n[rocm]'),
    ],
)
@pytest.mark.parametrize(("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_add_changes_nothing_but_the_list(project, source, before, after, line_end, encoding):
    project.manifest.write_bytes((before + source).replace("\n", line_end).encode(encoding))
    run(project, "add", "c")
    assert project.manifest.read_bytes() == (after + source).replace("\n", line_end).encode()
    assert "c" in project.roots
    project.lock("--check")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('["c", "a"]', '["a"]'),
        ('["a", "c (>= 1)", "d"]  # why', '["a", "d"]  # why'),
        ('["a", "c"]', '["a"]'),
        ('[ "a", "c", ]', '[ "a", ]'),
        ('["c [amd64]", "a", "c (<< 2)"]', '["a"]'),
        ('[\n  "a",  # first\n  "c",  # second\n  # "e",\n]', '[\n  "a",  # first\n  # "e",\n]'),
        ('[\n  # Maths.\n  "c",\n  "a"\n]', '[\n  # Maths.\n  "a"\n]'),
        ('[\n  "a", # first\n  "c"\n]', '[\n  "a", # first\n]'),
        ('[ "c"\n, "a"\n]', '[ \n"a"\n]'),
    ],
)
def test_remove_changes_nothing_but_the_list(project, source, before, after):
    project.manifest.write_text(f"packages = {before}{source}")
    project.lock()
    assert "removed" in run(project, "remove", "c")
    assert project.manifest.read_text() == f"packages = {after}{source}"
    assert "c" not in project.packages
    project.lock("--check")


def test_adding_again_changes_the_version_or_nothing(project, source):
    project.write(["a"], source).lock()
    run(project, "add", "c (<< 2)", "d", "d")
    assert (project.listed, project.versions["c"]) == (["a", "c (<< 2)", "d"], "1.0")
    assert "already" in run(project, "add", "c")
    assert project.listed == ["a", "c (<< 2)", "d"]
    run(project, "add", "c(>=2)")
    assert (project.listed, project.versions["c"]) == (["a", "c (>= 2)", "d"], "2.0")


def test_adding_moves_no_pin(project, repo, source):
    project.write(["a"], source).lock()
    repo.add("b", "2.0").publish()
    run(project, "add", "d")
    assert project.versions == {"a": "1.0", "b": "1.0", "d": "1.0"}


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["add", "d", "broken"], "`absent`"),
        (["add", "d", "nowhere"], "`nowhere`"),
        (["add", 'd", "c'], "cannot add"),
        (["add", "./libx.so"], "--for"),
        (["remove", "aa"], "`a`"),
        (["remove", "c", "b"], "`exclude`"),
        (["remove", "c", "a"], "asks for nothing"),
    ],
)
def test_a_failure_leaves_both_files(project, source, command, said):
    project.write(["a", "c"], source).lock()
    before = project.manifest.read_bytes(), project.bytes
    assert said in run(project, *command, status=1)
    assert (project.manifest.read_bytes(), project.bytes) == before


def test_a_lock_that_cannot_be_written_leaves_the_manifest(project, source):
    before = project.write(["a"], source).manifest.read_bytes()
    assert "cannot write" in run(project, "add", "d", "--lock", "/proc/self/accel.lock.json", status=1)
    assert project.manifest.read_bytes() == before


def test_an_edit_that_is_made_meanwhile_is_not_lost(project, repo, serve, source):
    server, edited = serve(repo.root), threading.Event()
    project.write(["a"], repo.source(server.url))

    def edit_then_serve(_):
        project.manifest.write_text("# Mine.\n" + project.manifest.read_text())
        edited.set()
        return 200, {}, (repo.root / "pool/d_1.0_amd64.deb").read_bytes()

    server.routes["/pool/d_1.0_amd64.deb"] = edit_then_serve
    assert "changed while" in run(project, "add", "d", status=1)
    assert edited.is_set() and project.manifest.read_text().startswith("# Mine.") and project.bytes is None


def test_with_no_manifest_the_hint_is_init(project):
    assert "accel-repo init" in run(project, "add", "a", status=1)


def test_therocks_names_need_no_series(project, internet):
    project.write(
        ["amdrocm-runtime"], '[rocm]\nrelease = "7.14"\ngfx = ["gfx942"]\n' + vendors.publish_therock(internet)
    )
    run(project, "add", "amdrocm-blas")
    assert "amdrocm-blas7.14-gfx942" in project.roots
    run(project, "remove", "amdrocm-blas-host7.14")
    assert project.listed == ["amdrocm-runtime"]


def test_why_takes_a_soname(project, repo):
    hip = installed(USR_LIB, "libamdhip64.so.7", needed=["libz.so.1", "libgone.so.2"])
    repo.add("hip", files=hip, depends="zlib1g, comgr").add("zlib1g", files=installed(USR_LIB, "libz.so.1"))
    project.write(["hip"], repo.add("comgr", files=installed(USR_LIB, "libamd_comgr.so.3")).publish().source()).lock()

    def why(name):
        return project.tool("why", name).stdout

    for name in ("libz.so.1", "libz.so", "libz.so.1.0.1"):
        assert "libz.so.1 (amd64)\n  is in zlib1g\n  is needed by libamdhip64.so.7, of hip\n" in why(name)
        assert "hip -> zlib1g" in why(name)
    assert "is opened by libamdhip64.so.7, of hip" in why("libamd_comgr.so.3")
    assert "is in no locked package\n  is needed by libamdhip64.so.7" in why("libgone.so.2")
    assert "`libz.so.1`" in project.tool.fails("why", "libz.so.2")
    assert "add --for" in project.tool.fails("why", "libunheardof.so.1")
    project.path.unlink()
    project.lock("--no-scan")
    assert "--no-scan" in project.tool.fails("why", "libz.so.1")


def test_add_leaves_each_other_lines_end_as_it_is(project, source):
    text = f'# One.\r\n# Two.\npackages = ["a"]\n{source}'
    project.manifest.write_bytes(text.encode())
    run(project, "add", "c")
    assert project.manifest.read_bytes() == text.replace('"a"]', '"a", "c"]').encode()


@pytest.mark.parametrize(
    ("added", "after"),
    [
        ("c (>= 1)", ["c (>= 1)", "c (<< 3)"]),
        ("c (<< 3)", ["c (>= 1)", "c (<< 3)"]),
        ("c (>> 1.0)", ["c (>> 1.0)", "c (<< 3)"]),
        ("c (<= 1.0)", ["c (>= 1)", "c (<= 1.0)"]),
        ("c (= 1.0)", ["c (= 1.0)"]),
    ],
)
def test_a_bound_replaces_only_its_own_side(project, source, added, after):
    project.write(["c (>= 1)", "c (<< 3)"], source)
    run(project, "add", added)
    assert project.listed == after
