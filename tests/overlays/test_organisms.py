import hashlib
import json
from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.spatial.distance import cdist, pdist

from benchmarks import organisms as truth
from benchmarks.real import index
from sgh_build.base.errors import BadInput
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.overlays.organisms import ORGANISM_CAPACITY, ORGANISMS, OrganismParameters, OrganismSidecar
from sgh_build.parts.interfaces import Missing

pytestmark = pytest.mark.filterwarnings("error")

UM = 0.5
GLASS, CYTOPLASM, NUCLEUS, MUCUS = (242, 242, 242), (220, 160, 200), (90, 50, 130), (225, 190, 215)
PINNED = {1: "3995585479bba7dff321efcba7b3f7863dae67d0ef57cc6beef1fb6f5bf74212"}
"""By the overlay's version."""


def slide(*lumina, size=(360, 720), nuclei=True):
    """Tissue with round lumina, each given as x, y and radius in pixels."""
    rgb = np.full((*size, 3), CYTOPLASM, np.uint8)
    for y in range(0, size[0] * nuclei, 30):
        for x in range(0, size[1], 30):
            cv2.circle(rgb, (x, y), 6, NUCLEUS, -1)
    for x, y, radius in lumina:
        cv2.circle(rgb, (x, y), radius, GLASS, -1)
    return rgb


def draw(rgb, seed=0, um_per_px=UM, **parameters):
    return ORGANISMS.create(OrganismParameters(**parameters), um_per_px).draw(rgb, seed)


def capacity(rgb, um_per_px=UM, **parameters):
    return ORGANISM_CAPACITY.create(OrganismParameters(**parameters), um_per_px).measure(rgb)[
        "organism_capacity"
    ]


def axes_of(drawn):
    return np.array([rod["axis"] for rod in drawn.details["rods"]])


@pytest.fixture(scope="module")
def surface():
    rgb, labels = draw_cartoon("gastritis", "along", 1, 1024, 512, UM)
    rgb.flags.writeable = False
    return rgb, labels, draw(rgb)


def test_ninety_rods_come_in_clusters_of_six(surface):
    *_, drawn = surface
    sidecar = OrganismSidecar.model_validate_json(json.dumps(drawn.details))
    assert list(Counter(rod.cluster for rod in sidecar.rods).values()) == [6] * 15
    assert drawn.marks == tuple(rod.box for rod in sidecar.rods)
    assert drawn.summary.startswith("90 rods drawn, in ")
    assert all(pdist(cluster[:, 4]).max() * UM < 26 for cluster in axes_of(drawn).reshape(15, 6, -1, 2))


def test_rods_are_curved_and_of_the_stated_length(surface):
    axes = axes_of(surface[2]) * UM
    lengths = np.linalg.norm(np.diff(axes, axis=1), axis=2).sum(axis=1)
    assert lengths == pytest.approx([rod["length_um"] for rod in surface[2].details["rods"]], abs=0.03)
    assert 2.47 < lengths.min() < 2.8
    assert 4.2 < lengths.max() < 4.53
    assert (np.linalg.norm(axes[:, 0] - axes[:, -1], axis=1) < 0.99 * lengths).all()


def test_only_pixels_at_the_rods_change_and_only_to_darken(surface):
    rgb, _, drawn = surface
    changed = (drawn.rgb != rgb).any(axis=2)
    assert (drawn.rgb <= rgb).all()
    assert cdist(np.argwhere(changed)[:, ::-1], axes_of(drawn).reshape(-1, 2)).min(axis=1).max() * UM < 1.3
    for x, y, width, height in drawn.marks:
        changed[y : y + height, x : x + width] = False
    assert not changed.any()


def test_rods_are_faint_but_visible_and_unalike(surface):
    rgb, _, drawn = surface
    rods = drawn.details["rods"]
    absorbed = [
        1 - drawn.rgb[int(rod["y"]), int(rod["x"]), 1] / rgb[int(rod["y"]), int(rod["x"]), 1] for rod in rods
    ]
    assert 0.08 < min(absorbed) < 0.5 * max(absorbed) < 0.28
    for trait in ("thickness_um", "blur_um", "stain"):
        assert max(rod[trait] for rod in rods) > 1.6 * min(rod[trait] for rod in rods)


def test_the_seed_decides_the_rods(surface):
    rgb, _, drawn = surface
    assert draw(rgb).details == drawn.details
    assert not {tuple(axis.ravel()) for axis in axes_of(drawn)} >= {
        tuple(a.ravel()) for a in axes_of(draw(rgb, 1))
    }


@pytest.mark.parametrize("optimised", [True, False])
def test_pixels_are_pinned_with_and_without_opencvs_fast_paths(optimised):
    rgb = slide((180, 180, 120), (500, 180, 60))
    cv2.setUseOptimized(optimised)
    try:
        drawn = draw(rgb, um_per_px=0.4)
    finally:
        cv2.setUseOptimized(True)
    assert (
        hashlib.sha256(drawn.rgb.tobytes() + json.dumps(drawn.details).encode()).hexdigest()
        == PINNED[ORGANISMS.version]
    )


def test_rods_keep_to_the_cartoons_epithelium_where_brightness_alone_follows_the_mucus():
    ours, peer = [], []
    for seed, cut in enumerate(["across", "oblique", "along"] * 2):
        rgb, labels = draw_cartoon("mixed", cut, seed, 768, 512, UM)
        tissue = truth.tissue_of(labels)
        rgb = truth.with_wisps(rgb, tissue, UM, seed)
        ours += [
            *truth.distances(
                tissue, UM, [(rod["x"], rod["y"]) for rod in draw(rgb).details["rods"]] or np.empty((0, 2))
            )
        ]
        peer += [*truth.distances(tissue, UM, truth.by_brightness_alone(rgb, UM, 60))]
    assert len(ours) > 200
    assert truth.in_band(np.array(ours)).mean() >= 0.95
    assert truth.in_band(np.array(peer)).mean() < 0.6


@pytest.mark.usefixtures("real")
def test_rods_keep_to_real_tissue():
    found = []
    for rgb, tissue, um_per_px in truth.fields(
        [row for row in index("ocelot") if row["category"] == "stomach"][10:], True
    ):
        if rods := draw(rgb, um_per_px=um_per_px).details["rods"]:
            found += [*truth.distances(tissue, um_per_px, [(rod["x"], rod["y"]) for rod in rods])]
    assert len(found) > 50
    assert truth.in_band(np.array(found)).mean() >= 0.95


def test_wisps_and_shed_cells_draw_no_rods():
    rgb = slide((180, 180, 150))
    cv2.line(rgb, (30, 180), (330, 180), MUCUS, 5)
    cv2.circle(rgb, (180, 90), 18, CYTOPLASM, -1)
    cv2.circle(rgb, (180, 90), 7, NUCLEUS, -1)
    from_wall = (150 - np.linalg.norm(axes_of(draw(rgb)) - 180, axis=2)) * UM
    assert len(from_wall) >= 30
    assert 0.5 - UM / 2 < from_wall.min() < from_wall.max() < 3.5 + UM / 2  # the wall is drawn in pixels


def test_every_lumen_gets_a_cluster_before_any_gets_two():
    drawn = draw(slide((170, 180, 150), (420, 90, 50), (600, 250, 50)), count=18)
    assert [lumen["rods"] for lumen in drawn.details["lumina"]] == [6, 6, 6]
    assert drawn.summary == "18 rods drawn, in 3 of 3 qualifying lumina."


def test_a_lone_lumen_is_not_packed():
    drawn = draw(slide((180, 180, 44)))
    assert 6 <= len(drawn.marks) <= 18
    assert drawn.summary.endswith("in 1 of 1 qualifying lumen. There was no room for all 90 asked for.")


def test_the_area_bound_is_in_square_microns():
    rgb = slide((180, 180, 80))  # 20,106 px
    assert capacity(rgb, 0.26) > 0
    assert capacity(rgb, 0.24) == 0


def test_a_space_riddled_with_dark_holes_does_not_qualify():
    rgb = slide((180, 180, 120))
    for y in range(115, 250, 22):
        for x in range(115, 250, 22):
            cv2.circle(rgb, (x, y), 6, NUCLEUS, -1)
    assert capacity(rgb) == 0
    assert capacity(rgb, max_dark_share=0.5) > 0


@pytest.mark.parametrize(
    "rgb",
    [
        slide(),
        slide((180, 180, 120), nuclei=False),
        np.full((200, 200, 3), 255, np.uint8),
        np.zeros((200, 200, 3), np.uint8),
        np.zeros((1, 1, 3), np.uint8),
    ],
    ids=["no lumen", "no nuclei", "white", "black", "one pixel"],
)
def test_an_image_with_no_room_is_unchanged_and_has_no_marks(rgb):
    drawn = draw(rgb)
    assert (capacity(rgb), drawn.marks) == (0, ())
    assert np.array_equal(drawn.rgb, rgb)
    assert drawn.summary.startswith("No rods drawn")


@settings(max_examples=30)
@given(
    lumina=st.lists(
        st.tuples(st.integers(0, 300), st.integers(0, 240), st.integers(35, 90)), min_size=1, max_size=3
    ),
    seed=st.integers(0, 2**256),
    count=st.integers(1, 120),
    cluster_size=st.integers(1, 8),
    cluster_spacing_um=st.floats(15, 60),
    um_per_px=st.floats(0.3, 1),
)
def test_the_capacity_is_a_promise_and_rods_never_cross(lumina, seed, um_per_px, **parameters):
    rgb = slide(*lumina, size=(240, 300))
    drawn = draw(rgb, seed, um_per_px, **parameters)
    assert len(drawn.marks) == min(parameters["count"], capacity(rgb, um_per_px, **parameters))
    axes = axes_of(drawn)
    for number in range(1, len(axes)):
        assert cdist(axes[number], axes[:number].reshape(-1, 2)).min() * um_per_px > 0.85


@pytest.mark.parametrize("um_per_px", [0.001, 2.0])
def test_a_scale_that_cannot_show_a_rod(um_per_px):
    assert isinstance(capacity(slide(), um_per_px), Missing)
    with pytest.raises(BadInput, match=r"drawn only at 0\.05 to 1 µm/px"):
        draw(slide(), um_per_px=um_per_px)


def test_ranges_that_leave_no_room_are_refused_together():
    with pytest.raises(ValidationError, match=r"min_length_um.*max_distance_um"):
        OrganismParameters(min_length_um=5, min_distance_um=3)
