"""Both places of a match, side by side."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sgh_build.report.pictures import side_by_side
from tests.projects import texture


@pytest.mark.parametrize("turn", range(8))
def test_both_places_are_shown_the_same_way_up(turn):
    real = texture(3, 300, 260)
    taken = Image.fromarray(real[10:210, 20:270]).rotate(90 * turn, expand=True)
    taken = np.array(taken.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if turn >= 4 else taken)
    height, width = taken.shape[:2]
    both = side_by_side(taken, (0, 0, width, height), real, (20, 10, 250, 200), turn)
    assert np.array_equal(both[::2, : 2 * width : 2], taken)
    assert np.array_equal(both[::2, -2 * width :: 2], taken)


BOXES = st.tuples(*[st.integers(-300, 300)] * 2, *[st.integers(-5, 10**6)] * 2)


@given(BOXES, BOXES, st.integers(0, 7))
def test_any_boxes_give_a_picture_of_bounded_size(first, second, turn):
    image = np.zeros((40, 200, 3), np.uint8)
    height, width, _ = side_by_side(image, first, image, second, turn).shape
    assert 0 < height <= 512
    assert width < 1600
