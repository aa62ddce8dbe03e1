"""Which patches a window's tokens come from. A patch's token here is its pixels, so it can be read back."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sgh_build.generators.diffusion.geometry import Geometry, origins
from sgh_build.generators.diffusion.tokens import (
    TokenLibrary,
    bag,
    gather,
    mosaic,
    patch_maps,
    patch_tokens,
    single_donor,
)
from sgh_build.parts.interfaces import Reference, Tissue

SMALL = Geometry(latents=8, reduction=4, grid=4)
PIXCELL = Geometry(latents=128, reduction=8, grid=4)


def as_tokens(patches):
    return np.array([patch.ravel() for patch in patches], np.float32)


def as_picture(tokens):
    patches = tokens.reshape(4, 4, 8, 8, 3)
    return np.vstack([np.hstack(row) for row in patches])


def random_field(seed, width=96, height=64):
    chance = np.random.default_rng(seed)
    labels = chance.choice([Tissue.LUMEN, Tissue.EPITHELIUM, Tissue.STROMA], (height, width))
    return chance.integers(0, 256, (height, width, 3), np.uint8), labels.astype(np.uint8)


def library_of(fields):
    references = [
        Reference(
            f"f{n}",
            "",
            rgb.copy,
            {"tokens": patch_tokens(rgb, 8, 8, as_tokens), "maps": patch_maps(labels, 8)},
        )
        for n, (rgb, labels) in enumerate(fields)
    ]
    return TokenLibrary.of(references, gather(references))


def turned_by_pillow(array, turn):
    image = Image.fromarray(array).rotate(90 * turn, expand=True)
    return np.asarray(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if turn >= 4 else image)


FIELDS = [random_field(0), random_field(1, 80, 48), random_field(2)]
LIBRARY = library_of(FIELDS)


def test_the_programmes_canvas_has_21_windows():
    assert (PIXCELL.window, PIXCELL.stride, PIXCELL.patch) == (1024, 512, 256)
    assert len(origins(PIXCELL.covering(2048), PIXCELL.covering(4096), PIXCELL.window)) == 21


def test_a_single_donors_middle_lies_under_the_canvas():
    chosen = single_donor(LIBRARY, SMALL, 64, 48, "f2", seed=0)
    assert chosen.details["donor_origin"] == {"x": 16, "y": 8}
    expected = [FIELDS[2][0][y : y + 32, x : x + 32] for y in (8, 24) for x in (16, 32, 48)]
    assert np.array_equal([as_picture(tokens) for tokens in chosen.tokens(LIBRARY)], expected)


def test_a_field_smaller_than_the_canvas_is_never_the_donor():
    choices = [single_donor(LIBRARY, SMALL, 96, 64, None, seed) for seed in range(-3, 3)]
    assert {name for one in choices for name in one.tokens_by_donor(LIBRARY)} == {"f0", "f2"}


@settings(max_examples=40)
@given(
    field=st.integers(0, 2),
    top=st.sampled_from([0, 16]),
    left=st.sampled_from([0, 16, 48]),
    turn=st.integers(0, 7),
)
def test_a_mosaic_finds_a_turned_window_and_gives_its_turned_patches(field, top, left, turn):
    rgb, labels = (turned_by_pillow(one[top : top + 32, left : left + 32], turn) for one in FIELDS[field])
    chosen = mosaic(LIBRARY, SMALL, labels, prefer_inflamed=0)
    assert chosen.details["window_sources"] == [
        {"donor": f"f{field}", "x": left, "y": top, "turn": turn, "overlap": 1}
    ]
    assert chosen.details["library_windows"] == (15 + 8 + 15) * 8
    assert np.array_equal(as_picture(chosen.tokens(LIBRARY)[0]), rgb)


def test_each_window_of_a_mosaic_is_chosen_for_its_own_place():
    labels = np.hstack([FIELDS[2][1][:32, :32], FIELDS[0][1][16:48, 32:64]])
    first, _, last = mosaic(LIBRARY, SMALL, labels, 0).details["window_sources"]
    assert (first["donor"], last["donor"], last["x"], last["y"]) == ("f2", "f0", 32, 16)


@pytest.mark.parametrize(("preference", "donor"), [(0, "f0"), (0.01, "f0"), (0.3, "f1")])
def test_a_mosaic_trades_overlap_for_inflammation_as_far_as_it_is_told(preference, donor):
    rgb, calm = random_field(3, 32, 32)
    inflamed = np.where(calm == Tissue.STROMA, Tissue.STROMAL_NUCLEUS, calm).astype(np.uint8)
    inflamed[:4] = Tissue.STROMA  # costs an eighth of the overlap
    library = library_of([(rgb, calm), (rgb, inflamed)])
    assert list(mosaic(library, SMALL, calm, preference).tokens_by_donor(library)) == [donor]


def test_a_bag_for_the_canvas_agrees_where_windows_overlap():
    left, right = bag(LIBRARY, SMALL, 48, 32, "canvas", np.random.RandomState(0)).patches
    assert np.array_equal(left[:, 2:], right[:, :2])
    assert len(np.unique([left, right])) == 4 * 6


def test_a_bag_for_each_window_does_not():
    left, right = bag(LIBRARY, SMALL, 48, 32, "window", np.random.RandomState(0)).patches
    assert not np.array_equal(left[:, 2:], right[:, :2])
    assert len(np.unique(left)) == len(np.unique(right)) == 16


def test_a_small_bag_is_used_evenly():
    library = library_of([random_field(0, 16, 8), random_field(1, 16, 8)])
    chosen = bag(library, SMALL, 32, 32, "canvas", np.random.RandomState(0))
    assert np.bincount(chosen.patches.ravel()).tolist() == [4, 4, 4, 4]
    assert chosen.tokens_by_donor(library) == {"f0": 8, "f1": 8}
