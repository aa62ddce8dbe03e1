import numpy as np
import pytest

from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Subject
from sgh_build.screens.plausibility import PLAUSIBILITY
from tests.projects import texture
from tests.screens.copies import tissue


def screened(rgb):
    return PLAUSIBILITY.create(Parameters(), 0.5).search([Subject(lambda: rgb)], [], {})[0]


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_image_is_blank(level):
    assert screened(np.full((256, 256, 3), level, np.uint8)).failure == "it is blank"


def test_random_pixels_are_noise():
    assert (
        screened(np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)).failure == "it is noise"
    )


@pytest.mark.parametrize("draw", [texture, tissue])
def test_a_texture_passes(draw):
    assert screened(draw(1)).failure == ""
