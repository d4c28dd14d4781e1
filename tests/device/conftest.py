import pytest

from support.project import Project


@pytest.fixture
def project(real_bazel, tool, serve):
    """One hub of generated packages, on a Bazel that compiles C."""
    return Project(real_bazel, tool, serve)
