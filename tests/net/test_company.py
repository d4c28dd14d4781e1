"""Logins, proxies, private certificate authorities and the downloader config."""

import base64
import json
import select
import socket
import ssl
import subprocess
import sys
import threading

import pytest

from support.server import Handler


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def sent(server, header="Authorization"):
    return [headers[header] for _, headers in server.requests]


def helper(folder, name, body):
    (folder / name).write_text(f"#!{sys.executable} -S\nimport sys\n{body}\n")
    (folder / name).chmod(0o755)
    return folder / name


def answering(folder, token):
    reply = json.dumps({"headers": {"Authorization": [token], "X-Key": ["s3cret"]}, "expires": "2099-01-01T00:00:00Z"})
    return helper(folder, token, f"open('asked', 'a').write(sys.argv[1] + sys.stdin.read()); print({reply!r})")


CLEAN = "machine other.test login x password y\nmachine 127.0.0.1\n  login mé\n  password s3cret#1\n"
NETRCS = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "a comment in latin-1": "# mé\n".encode("latin-1") + CLEAN.encode(),
    "odd spacing": CLEAN.replace(" ", " \t ").replace("\n", "\n\n").rstrip().encode(),
    "comments": ("# machine 127.0.0.1 login no\n" + CLEAN.replace("\n", " # it's mine\n")).encode(),
    "quotes": 'machine "127.0.0.1" password "s3cret\\#1" account "a b" login mé'.encode(),
    "macro": ("macdef init\nmachine 127.0.0.1 login no\n\n" + CLEAN).encode(),
    "default first": ("default login no password no\n" + CLEAN).encode(),
    "default only": "default login mé password s3cret#1".encode(),
}


@pytest.mark.parametrize("form", NETRCS)
def test_netrc_as_people_save_it(fetch, site, tmp_path, form):
    server = site()
    (tmp_path / ".netrc").write_bytes(NETRCS[form])
    fetch(server.deb)
    assert sent(server) == [basic("mé:s3cret#1")]


def test_a_bad_netrc_is_named_but_not_quoted(fetch, site, tmp_path):
    (tmp_path / "logins").write_text("machine 127.0.0.1\npassword two s3cret")
    assert "logins: line 2 is malformed" in fetch.fails(site().deb, NETRC="logins")
    (tmp_path / "logins").write_bytes(CLEAN.encode("latin-1"))
    assert "in UTF-8" in fetch.fails(site().deb, NETRC="logins")
    assert "cannot read the netrc file absent" in fetch.fails(site().deb, NETRC="absent")


def test_a_credential_helper_beats_netrc_and_the_narrowest_scope_wins(fetch, site, tmp_path):
    server = site()
    url = server.deb.replace("127.0.0.1", "localhost")
    (tmp_path / ".netrc").write_text("machine localhost login me password s3cret")
    flags = [f"--credential-helper=other.test={answering(tmp_path, 'other')}"]
    for scope, token in [("", "any"), ("*.localhost=", "wildcard"), ("localhost=", "exact")]:
        flags.insert(0, f"--credential-helper={scope}%workspace%/{answering(tmp_path, token).name}")
        fetch(url, flags=flags, BUILD_WORKSPACE_DIRECTORY=tmp_path)
    assert sent(server) == ["any", "wildcard", "exact"]
    assert (tmp_path / "asked").read_text() == f'get{{"uri":"{url}"}}\n' * 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("print('s3cret'); sys.exit(3)", "exit status: 3"),
        ("""print('{"headers": {"Authorization": "s3cret"}}')""", "Bazel's protocol"),
        (r"""print(r'{"headers": {"Authorization": ["s3cret\nX: y"]}}')""", "HTTP forbids"),
        ("import time; time.sleep(600)", "no answer in 1 s"),
    ],
)
def test_a_failing_credential_helper_stops_the_download(fetch, site, tmp_path, body, message):
    server, flags = site(), ["--credential-helper", helper(tmp_path, "helper", body)]
    assert message in fetch.fails(server.deb, flags=flags, ACCEL_REPO_TIMEOUT=1 if "sleep" in body else 60)
    assert not server.requests


@pytest.mark.parametrize("source", ["netrc", "netrc default", "helper", "url"])
def test_no_secret_follows_a_redirect_to_another_host(fetch, site, tmp_path, source):
    home, storage, flags = site(), site(), []
    home.routes["/a.deb"] = (302, {"Location": "/moved"}, b"")
    home.routes["/moved"] = (302, {"Location": storage.deb.replace("127.0.0.1", "localhost") + "?sig=s3cret"}, b"")
    if source == "helper":
        flags = ["--credential-helper", answering(tmp_path, "token")]
    elif source == "url":
        (tmp_path / "config").write_text(f"rewrite {home.host}/(.*) me:s3cret@{home.host}/$1")
        flags = ["--downloader-config", "config"]
    else:
        entry = "default" if "default" in source else "machine 127.0.0.1"
        (tmp_path / ".netrc").write_text(f"{entry} login me password s3cret")
    fetch(home.deb, flags=flags)
    assert sent(home) == ["token" if source == "helper" else basic("me:s3cret")] * 2
    assert sent(storage) + sent(storage, "X-Key") == [None, None]
    storage.routes["/a.deb"] = (401, {}, b"")
    assert "401" in fetch.fails(home.deb, flags=flags)


def test_plain_http_is_forwarded_by_the_proxy(fetch, site):
    proxy, origin = site(), site()
    proxy.routes[origin.deb] = (200, {}, fetch.data)
    fetch(origin.deb, http_proxy=f"me:s3cret%40@{proxy.host}")
    assert (proxy.paths, sent(proxy, "Host"), origin.paths) == ([origin.deb], [origin.host], [])
    assert sent(proxy, "Proxy-Authorization") == [basic("me:s3cret@")]


@pytest.mark.parametrize(
    ("variable", "no_proxy", "proxied"),
    [
        ("HTTP_PROXY", "", True),
        ("ALL_PROXY", "other.test", True),
        ("HTTPS_PROXY", "", False),
        ("http_proxy", "other.test, 127.0.0.1", False),
        ("http_proxy", "127.0.0.0/8", False),
    ],
)
def test_which_variables_choose_a_proxy(fetch, site, variable, no_proxy, proxied):
    proxy, origin = site(), site()
    proxy.routes[origin.deb] = (200, {}, fetch.data)
    fetch(origin.deb, NO_PROXY=no_proxy, **{variable: proxy.url})
    assert (bool(proxy.requests), bool(origin.requests)) == (proxied, not proxied)


def test_an_unusable_proxy_is_an_error_and_not_bypassed(fetch, site):
    proxy, origin = site(), site()
    assert "SOCKS" in fetch.fails(origin.deb, ALL_PROXY=f"socks5://me:s3cret@{proxy.host}")
    proxy.routes[origin.deb] = lambda handler: None
    assert f"through the proxy {proxy.host}" in fetch.fails(origin.deb, http_proxy=f"http://me:s3cret@{proxy.host}")
    assert not origin.requests


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """A folder with `ca.pem`, and a certificate that it signed for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("authority")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for name, more in [("ca", ""), ("leaf", leaf)]:
        command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def secure(site, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority / "leaf.pem", authority / "leaf.key")
    server = site()
    server.get_request = lambda: (context.wrap_socket(server.socket.accept()[0], server_side=True), ("", 0))
    server.deb = server.deb.replace("http:", "https:")
    return server


def test_a_private_authority_is_trusted_only_when_named(fetch, secure, authority):
    assert "SSL_CERT_FILE" in fetch.fails(secure.deb)
    assert "holds no certificate" in fetch.fails(secure.deb, SSL_CERT_FILE=authority / "ca.key")
    wrong_name = secure.deb.replace("127.0.0.1", "localhost")
    assert "not valid for name" in fetch.fails(wrong_name, SSL_CERT_FILE=authority / "ca.pem")
    assert not secure.requests
    fetch(secure.deb, SSL_CERT_FILE=authority / "ca.pem")
    fetch(secure.deb, SSL_CERT_DIR=authority)


def test_https_never_redirects_to_http(fetch, secure, site, authority):
    plain = site()
    secure.routes["/a.deb"] = (302, {"Location": plain.deb + "?sig=s3cret"}, b"")
    assert "less secure" in fetch.fails(secure.deb, SSL_CERT_FILE=authority / "ca.pem")
    assert not plain.requests


def test_https_is_tunnelled_through_the_proxy(fetch, secure, site, authority, monkeypatch):
    done = threading.Event()

    def tunnel(handler):
        handler.server.requests.append((handler.path, handler.headers))
        allowed = handler.headers["Proxy-Authorization"] == basic("me:s3cret")
        handler.send_response(200 if allowed else 407)
        handler.end_headers()
        if allowed:
            with socket.create_connection(secure.server_address) as far:
                other = {far: handler.connection, handler.connection: far}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)
            done.set()

    monkeypatch.setattr(Handler, "do_CONNECT", tunnel, raising=False)
    proxy, trust = site(), {"SSL_CERT_FILE": authority / "ca.pem"}
    assert "407" in fetch.fails(secure.deb, HTTPS_PROXY=proxy.url, **trust)
    fetch(secure.deb, HTTPS_PROXY=f"http://me:s3cret@{proxy.host}", **trust)
    assert proxy.paths == [secure.host] * 2 and done.wait(60)
    assert sent(secure, "Proxy-Authorization") == [None]


def test_the_downloader_config_blocks(fetch, site, tmp_path):
    server, flags = site(), ["--downloader-config", "config"]
    (tmp_path / "config").write_text("\ufeff# ours\r\nblock *\r\nall_blocked_message Ask the build team.\r\n")
    error = fetch.fails(server.deb, flags=flags)
    assert f"blocks {server.deb}" in error and "Ask the build team." in error and not server.requests
    (tmp_path / "config").write_text("block *\nallow 127.0.0.1\n")
    fetch(server.deb, flags=flags)


@pytest.mark.parametrize("line", ["rewrite me:s3cret@host", "rewrite (a b", "permit host"])
def test_a_bad_downloader_config_names_its_line(fetch, site, tmp_path, line):
    (tmp_path / "config").write_text(f"\n{line}\n")
    assert "line 2 of config" in fetch.fails(site().deb, flags=["--downloader-config", "config"])
