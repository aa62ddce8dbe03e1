"""The segmentation and its features, on drawn fields whose contents are known."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.measure import grid_points_in_poly

from benchmarks.instruments import faded
from sgh_build.instruments import LUMEN_LAYOUT, TISSUE
from sgh_build.instruments.segmentation import nuclei, segment
from sgh_build.instruments.segmentation.drawing import LINES, draw_segmentation
from sgh_build.parts.interfaces import Tissue
from tests.instruments import phantoms
from tests.instruments.phantoms import UM_PER_PX, fibres, glands, measure, scattered


def turned(image, turn):
    return np.rot90(image, turn % 4)[:, :: -1 if turn >= 4 else 1]


@pytest.mark.parametrize("zoom", [1, 2, 2.6])
def test_nuclei_are_counted_and_sized_in_micrometres(zoom):
    values = measure(TISSUE, cv2.resize(scattered(), None, fx=zoom, fy=zoom), UM_PER_PX / zoom)
    assert values["nuclei_per_mm2"] == pytest.approx(1 / 0.020**2, 0.02)
    assert values["nuclear_area"] == pytest.approx(
        np.pi * (phantoms.NUCLEUS_RADIUS_PX * UM_PER_PX) ** 2, 0.15
    )
    assert values["nuclear_spacing"] == pytest.approx(20, abs=0.5)
    assert values["nuclear_dispersion"] == pytest.approx(2, abs=0.1)  # a square grid, by Clark and Evans
    assert values["nuclear_elongation"] < 1.1


def test_long_parallel_nuclei_read_as_such():
    values = measure(TISSUE, scattered(axes=(10, 5), angle=30))
    assert 1.5 < values["nuclear_elongation"] <= 2  # smoothing the outline rounds it a little
    assert values["nuclear_neighbour_alignment"] > 0.95


def test_red_blood_cells_are_no_nuclei():
    rgb = scattered()
    rgb[:, 160:] = scattered(colour=(205, 45, 55))[:, 160:]
    labels = segment(rgb, UM_PER_PX).nucleus_labels()
    assert (len(np.unique(labels[:, :160])) - 1, labels[:, 160:].max()) == (24, 0)


@pytest.mark.parametrize("open_lumina", range(5))
@pytest.mark.parametrize("change", [np.asarray, faded])
def test_ring_fraction_is_the_share_of_rings_with_a_lumen_however_pale_the_field(open_lumina, change):
    values = measure(TISSUE, change(glands(open_lumina)[0]))
    assert values["ring_fraction"] == pytest.approx(open_lumina / 4, abs=0.03)
    assert values["rings_per_mm2"] * 0.2 * 0.21 == pytest.approx(4, abs=0.3)


def test_without_rings_the_fraction_is_missing_and_not_zero():
    values = measure(TISSUE, scattered())
    assert "no closed gland ring" in values["ring_fraction"].reason
    assert values["largest_lumen_px"] == 0


def test_the_largest_lumen_is_in_the_images_own_pixels():
    rgb = cv2.resize(glands(1)[0], None, fx=2, fy=2)
    values = measure(TISSUE, rgb, UM_PER_PX / 2)
    assert values["largest_lumen_px"] == pytest.approx(np.pi * (2 * phantoms.LUMEN_RADIUS_PX) ** 2, 0.1)
    assert values["lumen_width"] == pytest.approx(2 * phantoms.LUMEN_RADIUS_PX * UM_PER_PX, 0.1)


@pytest.mark.parametrize(("axes", "sign"), [((8, 5), 1), ((5, 9), -1)])
def test_wall_alignment_tells_lying_nuclei_from_standing_ones(axes, sign):
    assert sign * measure(TISSUE, glands(4, axes)[0])["nuclear_wall_alignment"] > 0.8


@pytest.mark.parametrize("degrees", [20, 75, 130])
@pytest.mark.parametrize("turn", range(8))
def test_the_fibre_angle_turns_with_the_image(degrees, turn):
    values = measure(TISSUE, turned(fibres(degrees), turn))
    assert values["fibre_angle"] == pytest.approx(
        (degrees - 90 * turn) * (-1 if turn >= 4 else 1) % 180, abs=2
    )
    assert values["fibre_alignment"] > 0.9


@pytest.mark.parametrize("turn", range(1, 8))
def test_flips_and_turns_change_no_other_feature_and_carry_the_labels_along(turn):
    rgb = glands(3, (5, 9))[0][:397, :411]
    before, after = ({**measure(TISSUE, image, 0.41), "fibre_angle": 0} for image in (rgb, turned(rgb, turn)))
    assert after == pytest.approx(before)
    assert np.array_equal(
        segment(turned(rgb, turn), 0.41).label_map(), turned(segment(rgb, 0.41).label_map(), turn)
    )


def test_the_label_map_agrees_with_the_drawing():
    rgb, labels = glands()
    found = segment(rgb, UM_PER_PX).label_map()
    for kind in (Tissue.LUMEN, Tissue.EPITHELIUM, Tissue.STROMA, Tissue.EPITHELIAL_NUCLEUS):
        assert (found[labels == kind] == kind).mean() > 0.8, kind


@pytest.mark.parametrize("shape", [(1, 1, 3), (50, 300, 3), (300, 50, 3)])
def test_an_unusable_field_is_all_background_and_can_still_be_drawn(shape):
    rgb = np.full(shape, 255, np.uint8)
    field = segment(rgb, 0.25)
    assert np.array_equal(field.label_map(), np.zeros(shape[:2]))
    assert draw_segmentation(rgb, field).shape[1:] == shape[1:]


@pytest.mark.parametrize(("um_per_px", "reason"), [(4.0, "cannot be seen"), (0.01, "each side needs 16")])
def test_a_scale_past_the_limits_is_refused_with_the_limit(um_per_px, reason):
    assert reason in measure(TISSUE, glands()[0], um_per_px)["nuclei_per_mm2"].reason


def test_too_large_a_field_is_refused_before_any_work():
    rgb = np.broadcast_to(np.uint8(0), (50_000, 50_000, 3))
    assert "at most 20" in measure(TISSUE, rgb)["nuclei_per_mm2"].reason


def test_the_drawing_outlines_each_nucleus_and_adds_a_legend():
    rgb = glands()[0]
    drawn = draw_segmentation(rgb, segment(rgb, UM_PER_PX))
    field, legend = drawn[: len(rgb)], drawn[len(rgb) :]
    holes = cv2.connectedComponents(
        (field != LINES["epithelial nucleus"]).any(axis=2).view(np.uint8), connectivity=4
    )
    assert holes[0] - 2 == pytest.approx(4 * phantoms.NUCLEI_PER_GLAND, abs=4)
    assert all((legend == colour).all(axis=2).any() for colour in LINES.values())


@settings(max_examples=50)
@given(st.lists(st.floats(1, 12), min_size=16, max_size=16), st.floats(-5, 35), st.floats(-5, 25))
def test_outlines_fill_the_pixels_that_scikit_image_does(radii, x, y):
    polygons = nuclei.corners(np.array([[x + 0.123, y + 0.371]]), np.array([radii]))
    expected = grid_points_in_poly((20, 30), polygons[0, :, ::-1])
    assert np.array_equal(nuclei.fill(polygons, (20, 30))[0], expected)


def test_layout_overlap_falls_as_lumina_leave_the_map_and_the_ceiling_stays():
    labels = glands()[1]
    whole, half, moved = (
        measure(LUMEN_LAYOUT, rgb, label_map=labels)
        for rgb in (glands()[0], glands(2)[0], np.roll(glands()[0], 70, 1))
    )
    assert whole["layout_iou_ceiling"] == half["layout_iou_ceiling"] > 0.9
    assert [values["layout_iou"] for values in (whole, half, moved)] == pytest.approx(
        [0.95, 0.47, 0], abs=0.05
    )


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (None, "no label map"),
        (glands(0)[1], "no lumen"),
        (glands()[1][:9], "size"),
        (glands()[1] * 9, "value 45"),
    ],
    ids=["none", "no lumen", "size", "values"],
)
def test_an_unusable_label_map_is_named(labels, reason):
    assert reason in measure(LUMEN_LAYOUT, glands()[0], label_map=labels)["layout_iou"].reason


@pytest.mark.parametrize("ink", [(0, 0, 0), (10, 60, 120)], ids=["black border", "blue pen"])
@pytest.mark.parametrize("change", [np.asarray, faded])
def test_a_dark_blot_hides_no_nuclei_or_rings_elsewhere(ink, change):
    rgb = change(glands(2)[0])
    before = segment(rgb, UM_PER_PX).nucleus_labels()
    rgb[:, 380:] = ink
    after = segment(rgb, UM_PER_PX).nucleus_labels()
    assert len(np.unique(after[:, :370])) == len(np.unique(before)) == 4 * phantoms.NUCLEI_PER_GLAND + 1
    assert measure(TISSUE, rgb)["ring_fraction"] == pytest.approx(0.5, abs=0.03)
