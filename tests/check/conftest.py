import pytest

from support.full_run import FULL
from support.systems import System


def started(tmp_path_factory, *suites):
    folder = tmp_path_factory.mktemp("systems")
    systems = [System(suite, folder) for suite in suites]
    yield systems
    for system in systems:
        system.stop()


@pytest.fixture(scope="session")
def systems(tmp_path_factory):
    """Debian bookworm and trixie, in that order."""
    yield from started(tmp_path_factory, "bookworm", "trixie")


@pytest.fixture(scope="session")
def older_systems(tmp_path_factory):
    """Debian bullseye, with glibc 2.31. Its mirrors are closing, so only a full run has it."""
    yield from started(tmp_path_factory, *["bullseye"] * FULL)
