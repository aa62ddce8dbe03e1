import pytest

from tests.report.awkward import awkward_project
from tests.report.reading import build


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """The manifest of `awkward_project`, built."""
    return build(awkward_project(tmp_path_factory.mktemp("awkward") / "project"))
