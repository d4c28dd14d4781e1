import pytest

from support.systems import CEILINGS, System


@pytest.fixture(scope="session")
def systems(tmp_path_factory):
    """Debian bookworm and trixie, in that order."""
    folder = tmp_path_factory.mktemp("systems")
    started = [System(suite, folder) for suite in CEILINGS]
    yield started
    for system in started:
        system.stop()
