import shutil

import pytest

from support.locks import pin, stored, write_lock


class Fetch:
    """`fetch(url, …)` downloads one file, `data`, from those mirrors by `accel-repo mirror`."""

    data = bytes(range(256)) * 1024

    def __init__(self, tool):
        self.tool, self.mirror = tool, tool.folder / "mirror"
        self.file = stored(self.mirror, self.data)

    def __call__(self, *urls, flags=(), status=0, **env):
        shutil.rmtree(self.mirror, ignore_errors=True)
        write_lock(self.tool.folder, pin("aa", self.data, *urls))
        env = {"ACCEL_REPO_RETRIES": "1"} | {name: str(value) for name, value in env.items()}
        result = self.tool("mirror", self.mirror, *flags, status=status, env=env)
        left = [path.read_bytes() for path in self.mirror.rglob("*") if path.is_file()]
        assert left == ([] if status else [self.data])
        assert "s3cret" not in result.stdout + result.stderr
        return result.stderr

    def fails(self, *urls, **options):
        return self(*urls, status=1, **options)


@pytest.fixture
def fetch(tool):
    return Fetch(tool)


@pytest.fixture
def site(serve, tmp_path):
    """`site()` starts a server that has `fetch.data` at `.deb`."""
    folder = tmp_path / "site"
    folder.mkdir()
    (folder / "a.deb").write_bytes(Fetch.data)

    def start():
        server = serve(folder)
        server.deb, server.host = f"{server.url}/a.deb", server.url.removeprefix("http://")
        return server

    return start
