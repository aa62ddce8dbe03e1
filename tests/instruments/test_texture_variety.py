"""`texture_variety` on real fields, and on canvases that carry one patch's texture."""

import numpy as np
import pytest

from benchmarks.real import pixels
from benchmarks.texture_and_labels import KINDS, ocelot_halves, texture_variety
from tests.projects import texture


def test_one_real_texture_falls_below_the_real_fields(real):
    fields = [pixels(row["path"]) for row in ocelot_halves()[0][::7]]
    random = np.random.default_rng(0)
    made = [kind(rgb[400:656, 400:656], 1024, 1024, random) for rgb in fields[:3] for kind in KINDS]
    assert max(map(texture_variety, made)) < min(map(texture_variety, fields))


def test_two_textures_are_more_varied_than_either():
    fine, coarse = texture(0, 384, 192, pale=0.001), texture(1, 192, 96, pale=0.001).repeat(2, 0).repeat(2, 1)
    both = np.hstack([fine[:, :192], coarse[:, 192:]])
    assert texture_variety(both) > 1.2 * max(texture_variety(fine), texture_variety(coarse))


def test_turning_changes_nothing():
    rgb = texture(0, 384, 256)
    assert texture_variety(np.rot90(rgb)) == pytest.approx(texture_variety(rgb), abs=0.002)
