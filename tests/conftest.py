from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.projects import copy_of, run, small_project

REAL = Path(__file__).resolve().parents[2] / "shared" / "real"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real():
    """The folder of real H&E images, which their licences keep out of the repository."""
    if not REAL.is_dir():
        pytest.skip("needs the real H&E images in ../shared/real")
    return REAL


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """The manifest of `small_project`, built. Tests that change it use `built`."""
    manifest = small_project(tmp_path_factory.mktemp("built"))
    result = run("build", manifest)
    assert result.code == 0, result.text
    return manifest


@pytest.fixture
def built(built_once, tmp_path):
    return copy_of(built_once, tmp_path / "project")


def pytest_collection_modifyitems(items):
    """Start with the files of this folder, whose tests are the longest, so that the workers end together."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)
