"""The network as `lock` meets it."""

import contextlib
import json
import os
import pty
import subprocess

import pytest

from support.debs import AptRepository
from support.docs import snippet
from support.locks import stored
from support.tool import TOOL
from support.user import shell


@pytest.fixture
def apt(tmp_path, serve):
    apt = AptRepository(tmp_path / "apt").add("aa", depends="bb").add("bb").publish()
    apt.server = serve(apt.root)
    (tmp_path / "accel.toml").write_text('packages = ["aa"]\n' + apt.source(apt.server.url))
    return apt


def urls(tool):
    return json.loads((tool.folder / "accel.lock.json").read_text())["packages"][0]["urls"]


def as_documented(tool, script):
    shell(script, tool.folder, tool.env | {"PATH": f"{TOOL.parent}:/usr/bin:/bin", "no_proxy": "*"})


def test_rewritten_urls_stay_canonical_in_the_lock(tool, apt, serve):
    upstream = serve(tool.folder / "nothing")
    (tool.folder / "accel.toml").write_text('packages = ["aa"]\n' + apt.source(upstream.url))
    hosts = {
        "apt.example.com": upstream.url.removeprefix("http://"),
        "https://artifacts.example.com": f"http://localhost:{apt.server.server_port}",
        "artifacts.example.com": "localhost",
    }
    (tool.folder / "downloader.cfg").write_text(snippet("guides/network.md", "block *", hosts))
    as_documented(tool, snippet("guides/network.md", "--downloader-config"))
    assert urls(tool) == [f"{upstream.url}/pool/aa_1.0_amd64.deb"] and not upstream.requests


def test_a_helpers_token_reaches_the_server_and_no_file(tool, apt):
    helper = tool.folder / "tools/credentials"
    helper.parent.mkdir()
    helper.write_text("""#!/bin/sh\necho '{"headers": {"Authorization": ["Bearer s3'cret'"]}}'""")
    helper.chmod(0o755)
    as_documented(tool, snippet("guides/network.md", "--credential-helper", {"apt.example.com": "127.0.0.1"}))
    assert {headers["Authorization"] for _, headers in apt.server.requests} == {"Bearer s3cret"}
    assert not [path for path in tool.folder.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def test_a_mirror_that_is_down_is_reported_once_and_stays_in_the_lock(tool, apt, serve):
    down = serve(apt.root)
    for path in ("InRelease", "Release", "main/binary-amd64/Packages.gz"):
        down.routes[f"/dists/stable/{path}"] = (503, {}, b"")
    (tool.folder / "accel.toml").write_text('packages = ["aa"]\n' + apt.source(f'{down.url}", "{apt.server.url}'))
    assert tool("lock", env={"ACCEL_REPO_RETRIES": "1"}).stderr.count("503") == 1
    assert [url.split("/pool")[0] for url in urls(tool)] == [down.url, apt.server.url]


def test_an_oversized_release_file_is_refused(tool, apt):
    error = tool.fails("lock", env={"ACCEL_REPO_MAX_RESPONSE_SIZE": "50"})
    assert "/dists/stable/Release" in error and "ACCEL_REPO_MAX_RESPONSE_SIZE" in error


def test_a_cut_scan_keeps_the_old_lock_and_resumes(tool, apt):
    tool("lock", "--no-scan")
    old = (tool.folder / "accel.lock.json").read_bytes()
    debs = sorted(apt.root.glob("pool/*"), key=lambda path: (-path.stat().st_size, path))
    last = f"/pool/{debs[-1].name}"
    apt.server.routes[last] = (200, {"Content-Length": 9999}, b"cut")
    assert "closed before" in tool.fails("lock", env={"ACCEL_REPO_RETRIES": "1"})
    assert (tool.folder / "accel.lock.json").read_bytes() == old
    apt.server.routes.clear()
    apt.server.requests.clear()
    tool("lock")
    assert [path for path in apt.server.paths if path.endswith(".deb")] == [last]


def test_mirror_takes_what_it_can_from_the_cache_and_the_rest_from_the_server(tool, apt):
    tool("lock")
    kept, damaged = (path.read_bytes() for path in sorted(apt.root.glob("pool/*")))
    stored(tool.cache / "accel-repo/downloads", damaged).write_bytes(b"")
    apt.server.requests.clear()
    tool("mirror", "out")
    assert apt.server.paths == ["/pool/bb_1.0_amd64.deb"]
    assert [stored(tool.folder / "out", data).read_bytes() for data in (kept, damaged)] == [kept, damaged]


def test_progress_shows_only_on_a_terminal(tool, apt):
    assert "Downloading" not in tool("lock").stderr
    ours, theirs = pty.openpty()
    subprocess.run(
        [TOOL, "mirror", "out"], cwd=tool.folder, env=tool.env | {"TERM": "xterm"}, stderr=theirs, check=True
    )
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert b"Downloading: 0 of 2 files" in shown
