import hashlib
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import ndimage

from benchmarks.cartoon import nuclei_of, size_and_density
from sgh_build.base.errors import BadInput
from sgh_build.generators import CARTOON, CartoonParameters
from sgh_build.generators.cartoon import portable_maths
from sgh_build.generators.cartoon.block import CUTS
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.generators.cartoon.presets import PRESETS
from sgh_build.parts.interfaces import Tissue

PINNED = {1: "5d88cf1bf27d8ad209c8f4cffd7d253ff903676bdbd7173272c52ed201e4d783"}
"""By the generator's version. Other pixels need another version, or old builds would stop verifying."""


def digest_of_samples():
    digest = hashlib.sha256()
    for preset, cut, um_per_px in zip(PRESETS, itertools.cycle(CUTS), (0.25, 0.5, 3.0, 0.37, 2.5)):
        for array in draw_cartoon(preset, cut, 1, 256, 200, um_per_px):
            digest.update(array.tobytes())
    return digest.hexdigest()


def generate(category, **parameters):
    return CARTOON.create(CartoonParameters(**parameters), 0.5).generate(category, 96, 64, [], {})


def share(label_map, *tissues):
    return np.isin(label_map, tissues).mean()


def test_pixels_are_pinned():
    assert digest_of_samples() == PINNED[CARTOON.version]


def test_pixels_are_the_same_without_the_processors_vector_instructions():
    optional = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    code = "from tests.generators.test_cartoon import *; print(digest_of_samples())"
    environment = {
        **os.environ,
        "NPY_DISABLE_CPU_FEATURES": " ".join(optional),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    printed = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == PINNED[CARTOON.version]


def test_threads_draw_the_same():
    with ThreadPoolExecutor(3) as pool:
        drawn = list(
            pool.map(lambda _: draw_cartoon("mixed", "along", 4, 300, 200, 1.0)[0].tobytes(), range(3))
        )
    assert len(set(drawn)) == 1


@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(
    preset=st.sampled_from(list(PRESETS)),
    cut=st.sampled_from(list(CUTS)),
    seed=st.integers(),
    width=st.integers(1, 230),
    extra=st.integers(1, 60),
    height=st.integers(1, 60),
    um_per_px=st.floats(0.02, 30),
)
def test_any_canvas_is_the_left_part_of_a_wider_one(preset, cut, seed, width, extra, height, um_per_px):
    rgb, labels = draw_cartoon(preset, cut, seed, width, height, um_per_px)
    wide_rgb, wide_labels = draw_cartoon(preset, cut, seed, width + extra, height, um_per_px)
    assert (rgb.shape, rgb.dtype, labels.dtype) == ((height, width, 3), np.uint8, np.uint8)
    assert labels.max() <= max(Tissue)
    assert np.array_equal(rgb, wide_rgb[:, :width])
    assert np.array_equal(labels, wide_labels[:, :width])


@pytest.mark.parametrize("cut", ["oblique", "along"])
def test_cuts_of_one_seed_meet_on_a_line(cut):
    def best_agreement(seed):
        line = draw_cartoon("metaplasia", "across", seed, 600, 9, 1.0)[1][4]
        return (labels == line).mean(axis=1).max()

    _, labels = draw_cartoon("metaplasia", cut, 5, 600, 400, 1.0)
    assert best_agreement(5) == 1
    assert best_agreement(6) < 0.7


def test_another_scale_shows_the_same_tissue():
    _, fine = draw_cartoon("gastritis", "across", 2, 600, 600, 0.25)
    _, coarse = draw_cartoon("gastritis", "across", 2, 150, 150, 1.0)
    assert (fine[::4, ::4] == coarse).mean() > 0.97


@pytest.mark.parametrize(("preset", "seed"), [("gastritis", 2), ("mixed", 1)])
def test_other_seeds_and_presets_share_no_texture(preset, seed):
    def fine_detail(*block):
        green = draw_cartoon(block[0], "across", block[1], 400, 400, 0.5)[0][..., 1].astype(np.float32)
        return green - cv2.GaussianBlur(green, (0, 0), 1)

    first, second = fine_detail("gastritis", 1), fine_detail(preset, seed)
    for corner in range(0, 330, 80):
        patch = first[corner : corner + 64, corner : corner + 64]
        assert cv2.matchTemplate(second, patch, cv2.TM_CCOEFF_NORMED).max() < 0.3


def test_labels_match_the_colours():
    rgb, labels = draw_cartoon("mixed", "oblique", 3, 800, 512, 0.5)
    red = {tissue: rgb[..., 0][labels == tissue] for tissue in Tissue}
    for nucleus in (Tissue.EPITHELIAL_NUCLEUS, Tissue.STROMAL_NUCLEUS):
        assert np.percentile(red[nucleus], 90) < np.percentile(red[Tissue.EPITHELIUM], 10)
    green = {tissue: np.median(rgb[..., 1][labels == tissue]) for tissue in Tissue}
    assert green[Tissue.BACKGROUND] > green[Tissue.VACUOLE] > green[Tissue.EPITHELIUM]
    assert green[Tissue.LUMEN] > green[Tissue.VACUOLE]


@pytest.mark.parametrize("preset", PRESETS)
def test_epithelium_covers_the_stroma_and_has_basal_nuclei(preset):
    _, labels = draw_cartoon(preset, "along", 1, 700, 600, 1.0)
    assert share(labels[0], Tissue.BACKGROUND, Tissue.LUMEN) > 0.9
    assert share(labels[-1], Tissue.STROMA, Tissue.STROMAL_NUCLEUS) > 0.95
    to_stroma = ndimage.distance_transform_edt(~np.isin(labels, (Tissue.STROMA, Tissue.STROMAL_NUCLEUS)))
    assert to_stroma[labels <= Tissue.LUMEN].min() > 5
    pits = slice(200)  # deeper down, the nucleus of a parietal cell is rightly central
    nuclei, cytoplasm = (
        np.median(to_stroma[pits][labels[pits] == t]) for t in (Tissue.EPITHELIAL_NUCLEUS, Tissue.EPITHELIUM)
    )
    assert nuclei < 0.75 * cytoplasm


@pytest.mark.parametrize(
    ("preset", "least", "most"), [("normal_body", 30, 50), ("normal_antrum", 38, 60), ("gastritis", 70, 110)]
)
def test_tubes_have_real_diameters(preset, least, most):
    _, labels = draw_cartoon(preset, "across", 1, 700, 700, 1.0)
    tubes, _ = ndimage.label(
        ndimage.binary_opening(~np.isin(labels, (Tissue.STROMA, Tissue.STROMAL_NUCLEUS)), iterations=2)
    )
    assert least < np.median(2 * np.sqrt(np.bincount(tubes.ravel())[1:] / np.pi)) < most


@pytest.mark.parametrize("preset", PRESETS)
def test_nuclei_are_in_the_real_range(preset):
    area_um2, per_mm2 = size_and_density(nuclei_of(draw_cartoon(preset, "across", 9, 512, 512, 0.4)[1]), 0.4)
    assert 17 < area_um2 < 50
    assert 2000 < per_mm2 < 10_000


def test_presets_show_their_findings():
    labels = {preset: draw_cartoon(preset, "across", 1, 500, 400, 1.0)[1] for preset in PRESETS}
    goblets = {preset for preset in PRESETS if share(labels[preset], Tissue.VACUOLE) > 0}
    crowding = {
        preset: share(found, Tissue.STROMAL_NUCLEUS) / share(found, Tissue.STROMA)
        for preset, found in labels.items()
    }
    assert goblets == {"metaplasia", "mixed"}
    assert min(crowding["gastritis"], crowding["mixed"]) > 1.5 * max(
        crowding["normal_body"], crowding["normal_antrum"]
    )


@pytest.mark.parametrize(("preset", "expected"), [("gastritis", True), ("normal_antrum", False)])
def test_follicles_lie_deep_in_gastritis(preset, expected):
    _, labels = draw_cartoon(preset, "along", 1, 700, 280, 2.0)
    crowding = ndimage.uniform_filter((labels[150:] == Tissue.STROMAL_NUCLEUS).astype(float), 50)
    assert (crowding.max() > 0.4) == expected


@pytest.mark.parametrize(
    ("category", "parameters", "preset"),
    [
        ("gastritis", {}, "gastritis"),
        ("gastritis", {"presets": {"gastritis": "mixed"}}, "mixed"),
        ("healthy", {"presets": {"healthy": "mixed"}, "preset": "normal_body"}, "normal_body"),
    ],
)
def test_the_generator_picks_the_preset(category, parameters, preset):
    made = generate(category, seed=3, cut="across", **parameters)
    rgb, labels = draw_cartoon(preset, "across", 3, 96, 64, 0.5)
    assert np.array_equal(made.rgb, rgb)
    assert np.array_equal(made.label_map, labels)
    assert (made.provenance, made.donors) == ("procedural-layout", ())
    assert made.details == {"preset": preset, "cut": "across", "seed": 3}


def test_a_category_with_no_preset_is_refused():
    with pytest.raises(BadInput, match=r"category 'kidney'.*presets: \{kidney: PRESET\}.*normal_body"):
        generate("kidney")


def test_parameters_know_every_preset_and_cut_and_no_other():
    schema = CartoonParameters.model_json_schema()["properties"]
    assert schema["cut"]["enum"] == list(CUTS)
    assert schema["presets"]["additionalProperties"]["enum"] == list(PRESETS)
    with pytest.raises(ValidationError):
        CartoonParameters(preset="liver")


def test_every_bad_argument_is_named():
    with pytest.raises(BadInput) as refusal:
        draw_cartoon("liver", "sideways", 0, 0, 10, 0.5)
    assert [
        word in problem
        for word, problem in zip(("liver", "sideways", "0×10"), refusal.value.problems, strict=True)
    ] == [True] * 3


@pytest.mark.parametrize(
    ("side", "um_per_px"), [(10, 0), (10, -1), (10, float("nan")), (10, 1e-30), (10, 1e9), (10**6, 0.05)]
)
def test_an_impossible_canvas_is_refused(side, um_per_px):
    with pytest.raises(BadInput, match="cannot be"):
        draw_cartoon("mixed", "along", 0, side, side, um_per_px)


def test_exact_trigonometry_is_close_to_numpys():
    turns = np.linspace(-0.499, 0.499, 999)
    sin, cos = np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)
    assert np.abs(portable_maths.sine(turns + 3) - sin).max() < 0.002
    assert np.abs(portable_maths.angle(sin, cos) - turns).max() < 0.002


def test_noise_has_no_tear_where_its_table_wraps():
    x = np.arange(-3, 3, 0.01, dtype=np.float32)
    assert np.abs(np.diff(portable_maths.PlaceRandom("a").noise(x, 0 * x, 0 * x, 99))).max() < 0.031
