import pytest

from tests.commands.verify.tampering import Forger, rich_project
from tests.projects import copy_of


@pytest.fixture(scope="session")
def rich(tmp_path_factory):
    return rich_project(tmp_path_factory.mktemp("rich"))


@pytest.fixture
def forger(rich, tmp_path):
    return Forger(copy_of(rich, tmp_path))
