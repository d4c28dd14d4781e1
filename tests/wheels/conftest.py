import json

import pytest

from wheels.github_stand_in import GitHub


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    for name in ("GITHUB_TOKEN", "HERMETIC_PYTHON_VERSION"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def github():
    server = GitHub()
    yield server
    server.stop()


class Wheels:
    """`accel-repo wheels --json` against the stand-in. Keywords are flags."""

    def __init__(self, tool, github):
        self.tool, self.github = tool, github

    def run(self, jaxlib, status, token="", **flags):
        flags = {"jaxlib": jaxlib, "python": "3.12", "api_url": self.github.api_url} | flags
        argv = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        env = {"GITHUB_TOKEN": token, "ACCEL_REPO_RETRIES": "0"}
        result = self.tool("wheels", "--json", *argv, status=status, env=env)
        self.stderr = result.stderr
        return result

    def __call__(self, jaxlib, **flags):
        """The names of the two wheels. The whole answer is kept in `json`."""
        self.json = json.loads(self.run(jaxlib, 0, **flags).stdout)
        return [self.json[role]["filename"] for role in ("plugin", "pjrt")]

    def tag(self, jaxlib, **flags):
        """The release that the wheels come from, without its prefix."""
        self(jaxlib, **flags)
        return self.json["plugin"]["url"].split("/")[-2].removeprefix("rocm-jax-v")

    def fails(self, jaxlib, **flags):
        assert self.run(jaxlib, 1, **flags).stdout == ""
        return self.stderr


@pytest.fixture
def wheels(tool, github):
    return Wheels(tool, github)
