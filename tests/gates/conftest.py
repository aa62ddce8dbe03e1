import pytest

from tests.gates import originals


@pytest.fixture
def built(tmp_path_factory, tmp_path):
    return originals.copy(originals.built(tmp_path_factory.getbasetemp()), tmp_path)


@pytest.fixture
def signed(tmp_path_factory, tmp_path):
    return originals.copy(originals.signed(tmp_path_factory.getbasetemp())[0], tmp_path)


@pytest.fixture
def key(tmp_path_factory):
    """The key that signed `signed`."""
    return originals.signed(tmp_path_factory.getbasetemp())[1]
