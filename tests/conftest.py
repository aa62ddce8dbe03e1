from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
