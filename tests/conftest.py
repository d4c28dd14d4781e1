import shutil
import tempfile
from pathlib import Path

import pytest

from support.bazel import VERSIONS, WITH_REAL_RULES, Bazel, allowed, chosen
from support.executor import Executor
from support.full_run import FULL
from support.internet import Internet
from support.server import Server
from support.tool import Tool


@pytest.fixture
def tool(tmp_path):
    return Tool(tmp_path)


@pytest.fixture
def serve():
    """`serve(folder)` starts a loopback server for the length of the test."""
    servers = []
    yield lambda folder: servers.append(Server(folder)) or servers[-1]
    for server in servers:
        server.stop()


@pytest.fixture
def internet(tmp_path, serve):
    return Internet(tmp_path, serve)


@pytest.fixture
def executor():
    """An empty remote executor. It comes from Debian sid, which moves daily, so only a full run has one."""
    if not FULL:
        pytest.skip("needs Debian sid's BuildBox; set RULES_ACCEL_FULL=1")
    # The path of a socket must be short, which those of pytest's folders are not.
    folder = Path(tempfile.mkdtemp(prefix="buildbox-"))
    started = Executor(folder)
    yield started
    started.stop()
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def warm_bazels(tmp_path_factory):
    bazels = {version: Bazel(version, tmp_path_factory.mktemp("bazel")) for version in VERSIONS}
    yield bazels
    for bazel in bazels.values():
        bazel.stop()


def pytest_generate_tests(metafunc):
    for fixture, versions in [("bazel", VERSIONS), ("real_bazel", WITH_REAL_RULES)]:
        if fixture in metafunc.fixturenames:
            (major,) = metafunc.definition.get_closest_marker("bazel", pytest.mark.bazel(8)).args
            metafunc.parametrize(fixture, chosen(major, versions), indirect=True)


def skip_unless_allowed(version):
    if not allowed([version]):
        pytest.skip(f"needs Bazel {version}, which RULES_ACCEL_BAZEL rules out")


def emptied(bazel):
    skip_unless_allowed(bazel.version)
    bazel.reset()
    return bazel


@pytest.fixture
def bazel(request, warm_bazels):
    """An empty workspace on a warm server: of Bazel 8 or the marker's version, or of each version in a full run."""
    return emptied(warm_bazels[request.param])


@pytest.fixture
def real_bazel(request, warm_bazels):
    """Like `bazel`, for tests that compile C++: only the versions that have real rules for it."""
    return emptied(warm_bazels[request.param])


@pytest.fixture
def bazel7(warm_bazels):
    return emptied(warm_bazels[VERSIONS[0]])


@pytest.fixture
def bazel8(warm_bazels):
    """The version for `executor`, which refuses Bazel 7's version of the remote API."""
    return emptied(warm_bazels[VERSIONS[1]])


@pytest.fixture
def bazel9(warm_bazels):
    return emptied(warm_bazels[VERSIONS[-1]])


@pytest.fixture
def new_bazel(tmp_path_factory):
    """`new_bazel(version)` has its own output base and server, which takes seconds to start."""
    bazels = []

    def start(version):
        skip_unless_allowed(version)
        bazels.append(Bazel(version, tmp_path_factory.mktemp("bazel")))
        return bazels[-1]

    yield start
    for bazel in bazels:
        bazel.stop()
