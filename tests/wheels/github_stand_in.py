"""GitHub's Releases API on loopback, in the shapes that its documentation gives.

As a program, `github_stand_in.py TAG FILE...` serves one release, prints the API's URL and runs until it is ended.
"""

import hashlib
import json
import sys
import threading
import urllib.parse
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Answer = tuple[int, dict[str, str], bytes]
REPOSITORY = "ROCm/rocm-jax"


def problem(status: int, message: str, headers: dict[str, str] | None = None) -> Answer:
    return status, headers or {}, json.dumps({"message": message}).encode()


class Host(ThreadingHTTPServer):
    """Answers from `routes`, and records each request's path and headers."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes: dict[str, Answer] = {}
        self.requests: list[tuple[str, dict[str, str]]] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, path: str, headers: dict[str, str]) -> Answer:
        return problem(404, "Not Found")

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Host

    def do_GET(self) -> None:
        asked = {name.lower(): ", ".join(self.headers.get_all(name, [])) for name in self.headers}
        self.server.requests.append((self.path, asked))
        status, headers, body = self.server.routes.get(self.path.split("?")[0]) or self.server.answer(self.path, asked)
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class GitHub(Host):
    """One repository on an Enterprise-style server. Every download redirects to `storage`, another host."""

    def __init__(self) -> None:
        super().__init__()
        self.storage = Host()
        self.storage.url = self.storage.url.replace("127.0.0.1", "localhost")
        self.api_url = f"{self.url}/api/v3"
        self.releases_path = f"/api/v3/repos/{REPOSITORY}/releases"
        self.releases: list[dict[str, Any]] = []
        self.tokens = {"good-token"}
        self.private = False
        self.page_size = 100

    def release(self, tag: str, files: Mapping[str, bytes], *, draft: bool = False, digests: bool = True) -> None:
        assets = []
        for name, content in files.items():
            number = len(self.storage.routes)
            self.storage.routes[f"/{number}"] = (200, {}, content)
            download = f"{REPOSITORY}/releases/download/{tag}/{name}"
            assets.append(
                {
                    "id": number,
                    "name": name,
                    "state": "uploaded",
                    "size": len(content),
                    "digest": f"sha256:{hashlib.sha256(content).hexdigest()}" if digests else None,
                    "url": f"{self.url}{self.releases_path}/assets/{number}",
                    "browser_download_url": f"{self.url}/{urllib.parse.quote(download)}",
                }
            )
        self.releases.append({"tag_name": tag, "name": None, "draft": draft, "prerelease": False, "assets": assets})

    @property
    def api_calls(self) -> list[str]:
        return [path for path, _ in self.requests if path.startswith("/api/")]

    @property
    def downloads(self) -> list[str]:
        """The names of the assets that have been downloaded, in order."""
        names = {f"/{asset['id']}": asset["name"] for release in self.releases for asset in release["assets"]}
        return [names[path] for path, _ in self.storage.requests]

    def answer(self, path: str, headers: dict[str, str]) -> Answer:
        path, _, query = path.partition("?")
        token = headers.get("authorization", "").removeprefix("Bearer ")
        if "user-agent" not in headers:
            return problem(403, "Please make sure your request has a User-Agent header")
        if token and token not in self.tokens:
            return problem(401, "Bad credentials")
        if self.private and not (token and path.startswith("/api/")):
            return problem(404, "Not Found")
        if path in (self.releases_path, "/api/v3/repositories/1/releases"):
            return self.page(int(urllib.parse.parse_qs(query).get("page", ["1"])[0]))
        for release in self.releases:
            tag = urllib.parse.quote(release["tag_name"], safe="")
            if path == f"{self.releases_path}/tags/{tag}" and not release["draft"]:
                return 200, {}, json.dumps(release).encode()
            for asset in release["assets"]:
                if self.url + path == asset["url"] and headers.get("accept") != "application/octet-stream":
                    return 200, {}, json.dumps(asset).encode()
                if self.url + path in (asset["url"], asset["browser_download_url"]):
                    return 302, {"Location": f"{self.storage.url}/{asset['id']}"}, b""
        return problem(404, "Not Found")

    def page(self, number: int) -> Answer:
        end = number * self.page_size
        links = {"prev": number - 1} if number > 1 else {}
        links |= {"next": number + 1} if end < len(self.releases) else {}
        link = ", ".join(f'<{self.api_url}/repositories/1/releases?page={n}>; rel="{rel}"' for rel, n in links.items())
        return 200, {"Link": link} if link else {}, json.dumps(self.releases[end - self.page_size : end]).encode()

    def stop(self) -> None:
        self.storage.stop()
        super().stop()


if __name__ == "__main__":
    github = GitHub()
    github.release(sys.argv[1], {Path(file).name: Path(file).read_bytes() for file in sys.argv[2:]})
    print(github.api_url, flush=True)
    threading.Event().wait()
