import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from sgh_build.overlays.organisms.morphology import dilate, large_pieces

sides = st.integers(1, 70)


@st.composite
def masks(draw):
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    return random.random((draw(sides), draw(sides))) < draw(st.sampled_from([0, 0.002, 0.05, 0.55, 1]))


@given(mask=masks(), radius=st.floats(0, 90) | st.integers(0, 30))
@settings(max_examples=150, derandomize=True, deadline=None)
def test_dilating_takes_in_exactly_the_pixels_within_the_radius(mask, radius):
    nearest = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
    squared = ((nearest - np.indices(mask.shape)) ** 2).sum(axis=0)
    assert np.array_equal(dilate(mask, radius), (squared <= radius * radius) & mask.any())


@given(mask=masks(), smallest=st.integers(1, 12))
@settings(max_examples=60, derandomize=True, deadline=None)
def test_only_the_large_pieces_are_kept(mask, smallest):
    labels, _ = ndimage.label(mask)
    assert np.array_equal(
        large_pieces(mask, smallest), mask & (np.bincount(labels.ravel())[labels] >= smallest)
    )
