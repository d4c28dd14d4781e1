"""Servers that cut, cap or misread, and files that are too large."""

import json
import urllib.parse

import pytest

from support.debs import AptRepository, sha256
from support.locks import pin, write_lock
from support.project import Project

ONCE = {"ACCEL_REPO_RETRIES": "1"}


def in_pieces(data, pieces, style="length", headers=None):
    """Sends one more piece of `data` to each request, and hangs up."""

    def route(handler):
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1])
        piece = data[start : start + len(data) // pieces + 1]
        handler.send_response(206 if start else 200)
        if style != "no length":
            handler.send_header("Content-Length", len(piece) if style == "capped" and start else len(data) - start)
        if start:
            handler.send_header("Content-Range", f"bytes {start}-{start + len(piece) - 1}/{len(data)}")
        for name, value in (headers or {}).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(piece)

    return route


@pytest.mark.parametrize("style", ["length", "no length", "capped"])
def test_a_download_that_advances_is_never_given_up(fetch, site, style):
    server = site()
    server.routes["/a.deb"] = in_pieces(fetch.data, 12, style)
    fetch(server.deb)
    assert len(server.requests) == 12


def test_a_download_that_is_always_cut_at_one_place_is(fetch, site):
    server = site()
    server.routes["/a.deb"] = (200, {"Content-Length": len(fetch.data)}, fetch.data[:1000])
    assert "closed before" in fetch.fails(server.deb)
    assert len(server.requests) == 3


def test_a_mirror_that_is_passed_over_gets_one_warning(tool, site):
    bad, good = site(), site()
    for n in range(3):
        bad.routes[f"/{n}"], good.routes[f"/{n}"] = (200, {}, b"<html>"), (200, {}, bytes([n]))
    write_lock(tool.folder, *(pin(f"p{n}", bytes([n]), f"{bad.url}/{n}", f"{good.url}/{n}") for n in range(3)))
    assert tool("mirror", "out").stderr.count(f"warning: skipping {bad.url}/") == 1


def test_a_file_that_declares_too_much_is_refused_at_once(tool, site, fetch):
    server = site()
    write_lock(tool.folder, pin("aa", fetch.data, server.deb, size=40 * 10**9))
    assert "ACCEL_REPO_MAX_DOWNLOAD_SIZE" in tool.fails("mirror", "out") and server.requests == []
    server.routes["/a.deb"] = (200, {"Content-Length": 40 * 10**9}, b"")
    assert "ACCEL_REPO_MAX_DOWNLOAD_SIZE" in fetch.fails(server.deb) and len(server.requests) == 1


def test_one_package_that_is_too_large_stops_the_whole_scan(tool, serve):
    repo = AptRepository(tool.folder / "apt").add("small", depends="big").add("big")
    repo.stanzas[1] = ("amd64", repo.stanzas[1][1].replace("Size: ", "Size: 40000000"))
    server = serve(repo.publish().root)
    (tool.folder / "accel.toml").write_text(f'packages = ["small"]{repo.source(server.url)}')
    said = tool.fails("lock")
    assert "big_1.0" in said and "ACCEL_REPO_MAX_DOWNLOAD_SIZE" in said
    assert not [path for path in server.paths if path.endswith(".deb")]


def like_s3(server, repo, status=404):
    """A bare `+` is read as a space, so the file is not found."""
    for file in (repo.root / "pool").iterdir():
        server.routes[f"/pool/{file.name}"] = (status, {}, b"")


@pytest.mark.parametrize("status", [403, 404])
def test_a_plus_in_a_file_name(tool, serve, status):
    repo = AptRepository(tool.folder / "apt").add("liba++1", "1+b1").publish()
    like_s3(server := serve(repo.root), repo, status)
    (tool.folder / "accel.toml").write_text(f'packages = ["liba++1"]{repo.source(server.url)}')
    assert "warning" not in tool("lock").stderr
    assert server.paths[-1] == "/pool/" + urllib.parse.quote("liba++1_1+b1_amd64.deb")


def test_bazel_downloads_a_plus_and_refuses_an_invalid_lock(bazel, tool, serve):
    project = Project(bazel, tool, serve)
    project.apt.add("a", "1+b1", {"usr/share/only-here": str(tool.folder)}).add("b")
    project.lock('packages = ["a", "b"]')
    like_s3(project.server, project.apt)
    path = bazel.workspace / "accel.lock.json"
    text = path.read_text()

    path.write_bytes(text.encode("utf-16"))
    error = bazel.fails("build", "@hub//a:files")
    assert "UTF-16" in error and "bazel run @hub//:lock" in error
    path.write_text(json.dumps(json.loads(text) | {"packages": json.loads(text)["packages"][:1]}))
    assert "lacks `b`" in bazel.fails("build", "@hub//a:files")
    path.write_text(json.dumps(json.loads(text) | {"wheels": [{"name": "w"}]}))
    assert "damaged" in bazel.fails("build", "@hub//a:files")
    path.write_text(text)
    assert [file.name for file in bazel.files("@hub//a:files")] == ["only-here"]


def unframed(*bodies):
    """Answers with no Content-Length. The last body is repeated."""
    queue = list(bodies)

    def route(handler):
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(queue.pop(0) if queue[1:] else queue[0])

    return route


NAMES = [f"w-{version}-py3-none-any.whl" for version in ("1.0", "2.0")]
LINKS = "".join(f'<a href="{name}#sha256={sha256(name.encode())}">{name}</a>\n' for name in NAMES)
PAGES = {
    "html": f"<!DOCTYPE html>\n<html><body>\n{LINKS}</body></html>\n",
    "bare": LINKS,
    "json": json.dumps({"files": [{"filename": n, "url": n, "hashes": {"sha256": "0" * 64}} for n in NAMES]}),
}


@pytest.fixture
def lock_wheel(tool, site):
    server = site()

    def lock(page, status=0):
        server.routes["/w/"] = page
        (tool.folder / "accel.toml").write_text(f'[[wheel]]\nname = "w"\nindex = "{server.url}"')
        said = tool("lock", "--update", status=status, env=ONCE).stderr
        return said if status else json.loads((tool.folder / "accel.lock.json").read_text())["wheels"][0]

    lock.server = server
    return lock


@pytest.mark.parametrize("style", PAGES)
@pytest.mark.parametrize("end", ["between links", "in a link"])
def test_an_index_page_that_is_cut_unseen(lock_wheel, style, end):
    page = PAGES[style].encode()
    cut = page[: page.index(b"w-2.0") - (len('<a href="') if end == "between links" else 0)]
    assert lock_wheel(unframed(cut, page))["version"] == "2.0"
    if (style, end) != ("bare", "between links"):
        assert "cut short" in lock_wheel(unframed(cut), status=1)


def test_a_wheel_with_no_hash_is_not_pinned_in_part(lock_wheel, fetch):
    page = (200, {}, f'<a href="/{NAMES[0]}">w</a>'.encode())
    lock_wheel.server.routes[f"/{NAMES[0]}"] = in_pieces(fetch.data, 8, headers={"ETag": '"1"'})
    assert lock_wheel(page)["sha256"] == sha256(fetch.data)
    assert lock_wheel.server.requests[-1][1]["If-Range"] == '"1"'
    lock_wheel.server.routes[f"/{NAMES[0]}"] = unframed(b"PK\3\4 and no more")
    assert "cut short" in lock_wheel(page, status=1)


def test_a_bad_link_matters_only_if_it_is_chosen(lock_wheel):
    bad = '<a href="w-{}-py3-none-any.whl#sha256=12">w</a><a href="mailto:w-0-py3-none-any.whl">\xe9</a>'
    assert lock_wheel((200, {}, (bad.format("0.1") + LINKS).encode("latin-1")))["version"] == "2.0"
    assert "bad hash" in lock_wheel((200, {}, (bad.format("3.0") + LINKS).encode("latin-1")), status=1)


def test_no_fit_among_thousands_names_the_nearest_few(lock_wheel):
    names = [f"w-1.{n}-py3-none-{system}.whl" for n in range(1500) for system in ("win_amd64", "macosx_11_0_arm64")]
    said = lock_wheel((200, {}, "".join(f'<a href="{name}">w</a>' for name in names).encode()), status=1)
    assert len(said) < 3000 and "w-1.1499-" in said and "more" in said
