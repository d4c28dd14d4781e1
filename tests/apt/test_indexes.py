"""Repository layouts, and indexes that are odd, damaged or too large."""

import gzip
import resource
import subprocess

import pytest

from support.debs import sha256

INDEX = "dists/stable/main/binary-amd64/Packages"


def stanza(name="a", **fields):
    fields = {"Version": "1", "Architecture": "amd64", "Filename": f"./{name}.deb", "SHA256": "0" * 64, **fields}
    return f"Package: {name}\n" + "".join(f"{key}: {value}\n" for key, value in fields.items() if value) + "\n"


def flat(project, index, name="Packages", suite="./"):
    """The source table of a flat repository that has nothing but this index."""
    project.repo.write(f"{suite}{name}", index.encode() if isinstance(index, str) else index)
    return f'[[source]]\nurls = ["{project.repo.root.as_uri()}"]\nsuite = "{suite}"\ntrusted = true\n'


@pytest.mark.parametrize("suite", ["./", "debs/x86/"])
def test_flat_repository(project, suite):
    project.run("a", sources=flat(project, stanza() + stanza(Version="2", Architecture="arm64"), suite=suite))
    assert (project["a"]["version"], project["a"]["urls"]) == ("1", [f"{project.repo.root.as_uri()}/a.deb"])


@pytest.mark.parametrize("compression", ["xz", "gz", "bz2", "zst", ""])
def test_each_compression_alone(project, compression):
    assert project.solve("a", sources=project.repo.add("a").publish([compression]).source()) == {"a": "1.0"}


def test_stanzas_that_straddle_xz_blocks(project):
    index = "".join(stanza(f"p{n}", Depends=f"p{n + 1}" if n < 300 else "", Description="x" * 9000) for n in range(301))
    packed = subprocess.run(
        ["xz", "-0", "--block-size=1100001"], input=index.encode(), capture_output=True, check=False
    ).stdout
    assert len(project.solve("p0", sources=flat(project, packed, "Packages.xz"))) == 301


def test_a_listed_index_that_is_not_served_gives_way_to_the_next(project):
    source = project.repo.add("a").publish(["xz", "gz"]).source()
    (project.repo.root / f"{INDEX}.xz").unlink()
    assert project.solve("a", sources=source) == {"a": "1.0"}
    (project.repo.root / f"{INDEX}.gz").unlink()
    project.lock_file.unlink()
    assert "no mirror has" in project.fails("a", sources=source)


def test_a_separate_index_for_architecture_all(project):
    project.repo.arches = ["amd64", "all"]
    project.repo.add("a", depends="data").publish([""])
    data = stanza("data", Architecture="all").encode()
    project.repo.write("dists/stable/main/binary-all/Packages.gz", packed := gzip.compress(data))
    with open(project.repo.root / "dists/stable/Release", "a") as release:
        release.write(f" {sha256(packed)} {len(packed)} main/binary-all/Packages.gz\n")
    assert set(project.solve("a", sources=project.repo.source())) == {"a", "data"}


@pytest.mark.parametrize("served_by_hash", [True, False])
def test_by_hash(project, serve, served_by_hash):
    repo = project.repo.add("a").publish(release_fields="Acquire-By-Hash: yes\n")
    index = (repo.root / f"{INDEX}.gz").read_bytes()
    by_hash = f"dists/stable/main/binary-amd64/by-hash/SHA256/{sha256(index)}"
    if served_by_hash:
        repo.write(by_hash, index)
        repo.write(f"{INDEX}.gz", b"the mirror has moved on")
    server = serve(repo.root)
    assert project.solve("a", sources=repo.source(server.url)) == {"a": "1.0"}
    assert f"/{by_hash}" in server.paths


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_mirror_gives_way_and_stays_in_the_lock(project, serve, status):
    repo = project.repo.add("a").publish()
    busy, idle = serve(repo.root), serve(repo.root)
    for path in ("dists/stable/InRelease", "dists/stable/Release", f"{INDEX}.gz"):
        busy.routes[f"/{path}"] = (status, {}, b"")
    project.run("a", sources=repo.source(f'{busy.url}", "{idle.url}'), env={"ACCEL_REPO_RETRIES": "0"})
    assert project["a"]["urls"] == [f"{server.url}/pool/a_1.0_amd64.deb" for server in (busy, idle)]


def test_a_bucket_that_answers_403_for_a_missing_inrelease(project, serve):
    server = serve(project.repo.add("a").publish().root)
    server.routes["/dists/stable/InRelease"] = (403, {}, b"AccessDenied")
    assert project.solve("a", sources=project.repo.source(server.url)) == {"a": "1.0"}


def test_wrong_suite_component_or_arch(project):
    source = project.repo.add("a").publish().source()
    assert "no apt repository" in project.fails("a", sources=source.replace('"stable"', '"stabel"'))
    assert "its components are `main`" in project.fails("a", sources=source.replace('"main"', '"mian"'))
    assert "has no index for arm64" in project.fails("a", sources=source, arches=["arm64"])


def test_crlf_a_byte_order_mark_odd_case_and_latin_1(project):
    index = stanza(depends="b,\n\tc", Description="x\n Depends: gone\n .") + "\n\n" + stanza("b") + stanza("c").strip()
    index = b"\xef\xbb\xbf" + index.replace("\n", "\r\n").encode() + b"\r\nMaintainer: Ren\xe9"
    assert set(project.solve("a", sources=flat(project, index))) == {"a", "b", "c"}


@pytest.mark.parametrize(
    "field, value",
    [
        ("Filename", "../../etc/passwd"),
        ("Filename", "pool/../../a.deb"),
        ("Filename", "/etc/passwd"),
        ("Filename", "file:///etc/passwd"),
        ("Filename", "..\\a.deb"),
        ("Filename", "a\x1b[2J.deb"),
        ("Filename", ""),
        ("SHA256", "../" * 21 + "x"),
        ("SHA256", ""),
        ("Size", "-1"),
        ("Version", '1"); fail("'),
        ("Version", "1\x1b[2J"),
        ("Version", "1/../../x"),
        ("Version", ""),
        ("Depends", "../b"),
        ("Depends", "b (>= $(id))"),
        ("Conflicts", "b (>= 1"),
    ],
)
def test_a_bad_field_never_reaches_the_lock(project, field, value):
    source = flat(project, stanza(**{field: value}) + stanza("b"))
    error = project.fails("a", sources=source)
    assert "`a`" in error and "\x1b" not in error and not project.lock_file.exists()
    assert project.solve("b", sources=source) == {"b": "1"}


def test_a_bad_name_cannot_come_in_as_a_provider(project):
    assert "no source has `a`" in project.fails("a", sources=flat(project, stanza("../x", Provides="a")))


def test_a_filename_is_encoded_once_and_whole(project):
    project.run("a", sources=flat(project, stanza(Filename='%2e%2e/a+b~1 "é"?#.deb')))
    assert project["a"]["urls"][0].endswith("/repo/%252e%252e/a+b~1%20%22%C3%A9%22%3F%23.deb")


@pytest.mark.parametrize(
    "index, message",
    [
        (b"<html>\nPlease log in\n", "line 1 is not a field"),
        ((stanza().strip() + "\n" + stanza("b")).encode(), "line 6 repeats a field"),
        (gzip.compress(stanza().encode())[:-9], "truncated"),
    ],
    ids=["html", "no blank line", "cut"],
)
def test_a_damaged_index_is_refused(project, index, message):
    assert message in project.fails("a", sources=flat(project, index))


def within_bounds():
    resource.setrlimit(resource.RLIMIT_DATA, (128 << 20, 128 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize(
    "start, piece, limit, bound",
    [
        (b"", b"x", "LINE_LENGTH", ""),
        (b"Depends: a\n", b" , abcdefghijklmnopqrstuvwxyz\n", "LINE_LENGTH", ""),
        (b"", b"Description: " + b"x" * 9000 + b"\n", "INDEX_SIZE", "200000000"),
        (b"", b"Package: a\nProvides: b, c, d\n\n", "INDEX_NAMES", "50000"),
    ],
    ids=["line", "folded line", "size", "names"],
)
def test_a_bomb_is_refused_in_bounded_memory_and_time(project, start, piece, limit, bound):
    bomb = gzip.compress(start) + gzip.compress(piece * ((4 << 20) // len(piece))) * 512
    variable = f"ACCEL_REPO_MAX_{limit}"
    source = flat(project, bomb, "Packages.gz")
    assert variable in project.fails("a", sources=source, env={variable: bound}, preexec_fn=within_bounds)


def test_a_limit_can_be_raised(project):
    source = flat(project, stanza(Description="x" * (2 << 20)))
    project.fails("a", sources=source)
    assert project.solve("a", sources=source, env={"ACCEL_REPO_MAX_LINE_LENGTH": "3000000"}) == {"a": "1"}
