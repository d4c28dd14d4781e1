import pytest

from hip.workspace import GFX
from support import hip


@pytest.fixture
def workspace(real_bazel, tmp_path_factory):
    """Has bookworm's real compiler. The tests share one output base, so it is fetched once."""
    hip.lock(real_bazel, hip.manifest("bookworm", GFX), tmp_path_factory)
    real_bazel.module(hip.INSTALL + hip.REGISTER)
    return real_bazel
