"""What counts as a twin of a rejected image."""

import io

import numpy as np
import pytest
from PIL import Image

from sgh_build.gates.resemblance import ImageGroup, Resemblance
from tests.projects import load, texture


def compressed(rgb):
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "JPEG", quality=70)
    return load(file)


@pytest.mark.parametrize("side", [32, 64, 256])
def test_small_changes_leave_a_twin_and_other_tissue_is_none(side):
    wide, shift = texture(1, side + side // 8, side + side // 8), side // 8
    rejected = np.ascontiguousarray(wide[:side, :side])
    changed = {
        "shifted": wide[shift:, shift:],
        "flipped": rejected[::-1],
        "turned": np.rot90(rejected),
        "paler": rejected // 2 + 120,
        "compressed": compressed(rejected),
    }
    resemblance = Resemblance(rejected, 0.5)
    assert [name for name, rgb in changed.items() if not resemblance.is_twin(np.ascontiguousarray(rgb))] == []
    assert not any(resemblance.is_twin(texture(seed, side, side)) for seed in range(2, 6))


def test_images_without_detail_are_compared_by_outline():
    blank = np.full((256, 256, 3), 240, np.uint8)
    spot = blank.copy()
    spot[4:28, 4:40] = 90
    assert Resemblance(blank, 0.5).is_twin(blank - 30)
    assert Resemblance(spot, 0.5).is_twin(spot[::-1] - 30)
    for flat in (blank, spot):
        assert not Resemblance(flat, 0.5).is_twin(texture(1))
        assert not Resemblance(texture(1), 0.5).is_twin(flat)


def test_a_group_gives_the_twins_without_comparing_every_image():
    rejected, blank = texture(1), np.full((256, 256, 3), 240, np.uint8)
    others = {f"other {seed}": texture(seed) for seed in range(2, 9)}
    # More copies than one search names.
    copies = {f"copy {shift}": np.roll(rejected, 8 * shift, axis=1) for shift in range(7)}
    images = others | copies | {"itself": rejected, "blank": blank}
    group = ImageGroup(images, 0.5)
    assert group.twins("itself", Resemblance(rejected, 0.5), images) == copies.keys()
    assert group.twins("faded", Resemblance(blank - 30, 0.5), images) == {"blank"}
    resemblance, compared = Resemblance(others["other 2"], 0.5), []
    resemblance.is_twin = compared.append
    assert (group.twins("other 2", resemblance, images), len(compared) < 4) == (set(), True)
