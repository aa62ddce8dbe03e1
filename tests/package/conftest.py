import pytest

from sgh_build.package.writing import write_package
from tests.gates import originals
from tests.gates.conftest import built, key, signed

__all__ = ["built", "key", "signed"]


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """The package of `signed`. Tests leave it as it is."""
    folder = tmp_path_factory.mktemp("package")
    write_package(
        originals.copy(originals.signed(tmp_path_factory.getbasetemp())[0], folder), folder / "package.zip"
    )
    return folder / "package.zip"
