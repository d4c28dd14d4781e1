import pytest

from support.bazel import VERSIONS, Bazel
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


@pytest.fixture(scope="session")
def warm_bazels(tmp_path_factory):
    bazels = {version: Bazel(version, tmp_path_factory.mktemp("bazel")) for version in VERSIONS}
    yield bazels
    for bazel in bazels.values():
        bazel.stop()


def emptied(bazel):
    bazel.reset()
    return bazel


@pytest.fixture(params=VERSIONS)
def bazel(request, warm_bazels):
    """An empty workspace on a warm server, once for each Bazel version."""
    return emptied(warm_bazels[request.param])


@pytest.fixture
def bazel7(warm_bazels):
    """For tests that compile C++ or run Python, whose rules are stand-ins on Bazel 9."""
    return emptied(warm_bazels[VERSIONS[0]])


@pytest.fixture
def bazel9(warm_bazels):
    return emptied(warm_bazels[VERSIONS[1]])


@pytest.fixture
def new_bazel(tmp_path_factory):
    """`new_bazel(version)` has its own output base and server, which takes seconds to start."""
    bazels = []
    yield lambda version: bazels.append(Bazel(version, tmp_path_factory.mktemp("bazel"))) or bazels[-1]
    for bazel in bazels:
        bazel.stop()
