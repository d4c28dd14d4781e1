import pytest

from support.project import Project


@pytest.fixture
def project(bazel, tool, serve):
    """One hub, on each Bazel version."""
    return Project(bazel, tool, serve)


@pytest.fixture
def project7(bazel7, tool, serve):
    return Project(bazel7, tool, serve)


@pytest.fixture
def project9(bazel9, tool, serve):
    return Project(bazel9, tool, serve)


@pytest.fixture
def project_with_cc(real_bazel, tool, serve):
    return Project(real_bazel, tool, serve)
