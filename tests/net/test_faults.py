"""Servers that fail, stall, cut and lie, and a cache that is damaged or shared."""

import email.utils
import os
import resource
import signal
import subprocess
import threading
import time

import pytest

from support.debs import sha256
from support.locks import pin, stored, write_lock
from support.tool import TOOL


def first(server, *answers):
    """The server gives these answers, then the file."""
    queue = list(answers)

    def route(handler):
        answer = queue.pop(0)
        if not queue:
            del server.routes["/a.deb"]
        return answer(handler) if callable(answer) else answer

    server.routes["/a.deb"] = route


def half(data, then=lambda handler: None):
    def route(handler):
        handler.send_response(200)
        handler.send_header("Content-Length", len(data))
        handler.end_headers()
        handler.wfile.write(data[: len(data) // 2])
        then(handler)

    return route


def hang(handler):
    """Waits until the client leaves."""
    handler.rfile.read(1)


def test_retries_errors_and_cut_answers(fetch, site):
    server = site()
    first(server, (503, {}, b""), half(fetch.data), lambda handler: None)
    fetch(server.deb, ACCEL_REPO_RETRIES=3)
    assert len(server.requests) == 4


@pytest.mark.parametrize("rest", ["fits", "is wrong", "is refused"])
def test_a_cut_download_resumes_or_starts_over(fetch, site, rest):
    server, middle = site(), len(fetch.data) // 2
    answers = {"fits": (206, {}, fetch.data[middle:]), "is wrong": (206, {}, b"x"), "is refused": (416, {}, b"")}
    first(server, half(fetch.data), answers[rest])
    fetch(server.deb, ACCEL_REPO_RETRIES=2)
    ranges = [headers["Range"] for _, headers in server.requests]
    assert ranges == [None, f"bytes={middle}-"] + ([] if rest == "fits" else [None])


@pytest.mark.parametrize(("status", "requests"), [(500, 3), (429, 3), (400, 1), (403, 1), (404, 1)])
def test_retries_are_bounded_and_only_for_passing_faults(fetch, site, status, requests):
    server = site()
    server.routes["/a.deb"] = (status, {}, b"")
    error = fetch.fails(server.deb, ACCEL_REPO_RETRIES=2)
    assert server.deb in error
    assert ("no such file" if status == 404 else f"answered {status}") in error
    assert len(server.requests) == requests


def test_waits_as_long_as_retry_after_asks(fetch, site):
    server, times = site(), []
    note = lambda answer: lambda handler: times.append(time.monotonic()) or answer
    first(server, note((429, {"Retry-After": 1}, b"")), note((200, {}, fetch.data)))
    fetch(server.deb)
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("form", ["seconds", "date", "quota"])
def test_never_sleeps_through_a_long_rate_limit(fetch, site, form):
    server, later = site(), int(time.time()) + 3600
    headers = {
        "seconds": {"Retry-After": 3600},
        "date": {"Retry-After": email.utils.formatdate(later, usegmt=True)},
        "quota": {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": later},
    }
    server.routes["/a.deb"] = (429, headers[form], b"")
    assert "asks for a pause of 3" in fetch.fails(server.deb)
    assert len(server.requests) == 1


@pytest.mark.parametrize("answer", [(429, {"Retry-After": 10}, b""), (503, {}, b""), (404, {}, b""), (200, {}, b"x")])
def test_moves_on_to_the_next_mirror_at_once(fetch, site, answer):
    bad, good = site(), site()
    bad.routes["/a.deb"] = answer
    fetch(bad.deb, good.deb)
    assert (len(bad.requests), len(good.requests)) == (1, 1)


def test_a_failing_mirror_goes_last_for_later_files(tool, site):
    bad, good = site(), site()
    for n in range(3):
        bad.routes[f"/{n}"], good.routes[f"/{n}"] = (503, {}, b""), (200, {}, bytes([n]))
    write_lock(tool.folder, *(pin(f"p{n}", bytes([n]), f"{bad.url}/{n}", f"{good.url}/{n}") for n in range(3)))
    tool("mirror", "out", env={"ACCEL_REPO_JOBS": "1"})
    assert (len(bad.requests), len(good.requests)) == (1, 3)


@pytest.mark.parametrize("when", ["before the headers", "in the body"])
def test_gives_up_on_a_stall(fetch, site, when):
    server = site()
    server.routes["/a.deb"] = hang if when == "before the headers" else half(fetch.data, hang)
    error = fetch.fails(server.deb, ACCEL_REPO_TIMEOUT=1, ACCEL_REPO_RETRIES=0)
    assert "silent for 1 s" in error and "ACCEL_REPO_TIMEOUT" in error


def test_a_slow_but_steady_download_outlasts_the_timeout(fetch, site):
    def trickle(handler):
        for start in range(len(fetch.data) // 2, len(fetch.data), len(fetch.data) // 32):
            time.sleep(0.15)
            handler.wfile.write(fetch.data[start : start + len(fetch.data) // 32])

    server = site()
    server.routes["/a.deb"] = half(fetch.data, trickle)
    fetch(server.deb, ACCEL_REPO_TIMEOUT=2, ACCEL_REPO_RETRIES=0)


@pytest.mark.parametrize("tail", [b"", b"?", b"longer"])
def test_wrong_bytes_give_the_url_and_both_hashes(fetch, site, tail):
    server, wrong = site(), fetch.data[:-1] + tail
    server.routes["/a.deb"] = (200, {}, wrong)
    error = fetch.fails(server.deb, f"{server.url}/absent.deb")
    assert server.deb in error and sha256(wrong) in error and sha256(fetch.data) in error


def test_a_local_file_is_verified_too(fetch, tmp_path):
    file = tmp_path / "é +.deb"
    file.write_bytes(b"other")
    assert sha256(b"other") in fetch.fails(file.as_uri())
    file.write_bytes(fetch.data)
    fetch(file.as_uri())


def test_an_endless_answer_is_cut_off(fetch, site):
    def endless(handler):
        handler.send_response(200)
        handler.end_headers()
        with pytest.raises(OSError):
            while True:
                handler.wfile.write(fetch.data)

    server = site()
    server.routes["/a.deb"] = endless
    assert f"longer than the expected {len(fetch.data)} bytes" in fetch.fails(server.deb)
    assert "ACCEL_REPO_MAX_DOWNLOAD_SIZE" in fetch.fails(server.deb, ACCEL_REPO_MAX_DOWNLOAD_SIZE=1000)


def test_redirects_are_followed_up_to_a_limit(fetch, site):
    server = site()
    server.routes["/x/one"] = (301, {"Location": "two?k=v"}, b"")
    server.routes["/x/two"] = (307, {"Location": "../a.deb"}, b"")
    fetch(f"{server.url}/x/one", ACCEL_REPO_MAX_REDIRECTS=2)
    assert server.paths == ["/x/one", "/x/two?k=v", "/a.deb"]
    assert "ACCEL_REPO_MAX_REDIRECTS" in fetch.fails(f"{server.url}/x/one", ACCEL_REPO_MAX_REDIRECTS=1)


def test_a_server_cannot_redirect_to_a_local_file(fetch, site, tmp_path):
    server = site()
    server.routes["/a.deb"] = (302, {"Location": (tmp_path / "site/a.deb").as_uri()}, b"")
    assert "less secure" in fetch.fails(server.deb)


def test_a_damaged_entry_is_noticed_and_replaced(fetch, site, tool):
    server = site()
    fetch(server.deb)
    tool("mirror", fetch.mirror)
    assert len(server.requests) == 1
    fetch.file.write_bytes(fetch.data[::-1])
    assert "is damaged" in tool("mirror", fetch.mirror).stderr
    assert fetch.file.read_bytes() == fetch.data


def test_two_processes_fill_one_folder_in_parallel(tool, site):
    server, files = site(), [bytes([n]) * 100_000 for n in range(4)]
    everyone = threading.Barrier(2 * len(files), timeout=60)
    for n, data in enumerate(files):
        rest = lambda handler, data=data: (everyone.wait(), handler.wfile.write(data[50_000:]))
        server.routes[f"/{n}"] = half(data, rest)
    write_lock(tool.folder, *(pin(f"p{n}", data, f"{server.url}/{n}") for n, data in enumerate(files)))
    runs = [subprocess.Popen([TOOL, "mirror", "out"], cwd=tool.folder, env=tool.env) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert [stored(tool.folder / "out", data).read_bytes() for data in files] == files


def test_a_killed_download_leaves_no_entry_and_is_swept_up(fetch, site, tool):
    server, begun = site(), threading.Event()
    first(server, half(fetch.data, lambda handler: (begun.set(), hang(handler))))
    write_lock(tool.folder, pin("aa", fetch.data, server.deb))
    run = subprocess.Popen([TOOL, "mirror", fetch.mirror], cwd=tool.folder, env=tool.env)
    assert begun.wait(60)
    while not (partial := list(fetch.mirror.glob(".partial-*"))) and run.poll() is None:
        time.sleep(0.02)
    run.kill()
    run.wait()
    assert not fetch.file.exists()
    os.utime(partial[0], (0, 0))
    tool("mirror", fetch.mirror)
    assert [path for path in fetch.mirror.rglob("*") if path.is_file()] == [fetch.file]


def test_a_full_disk_is_not_blamed_on_the_mirror(fetch, site, tool):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    server = site()
    write_lock(tool.folder, pin("aa", fetch.data, server.deb, f"{server.deb}?again"))
    assert f"cannot write to {fetch.mirror}" in tool.fails("mirror", fetch.mirror, preexec_fn=small_disk)
    assert len(server.requests) == 1 and not list(fetch.mirror.iterdir())
