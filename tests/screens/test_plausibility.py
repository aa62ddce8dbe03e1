import re
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import plausibility_truth as truth
from benchmarks.real import pixels
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Missing, Reference, Subject
from sgh_build.screens import PLAUSIBILITY
from tests.projects import texture
from tests.screens.copies import tissue

screen = PLAUSIBILITY.create(Parameters(), 0.5)
BLANKS, NOISES, SMOOTH_NOISES = (
    make(256, np.random.default_rng(0)) for make in (truth.blanks, truth.noises, truth.smooth_noises)
)


def listed(images, slide=""):
    return [Reference(f"r{number}", slide, partial(np.copy, rgb)) for number, rgb in enumerate(images)]


def screened(rgb, prepared=None):
    return screen.search([Subject(lambda: rgb)], [], prepared or screen.prepare([]))[0]


def cartoon(seed, um_per_px=0.5):
    return draw_cartoon("gastritis", "oblique", seed, 256, 256, um_per_px)[0]


def mottled(seed):
    """Random pixels between pink and purple, at four times their size."""
    ink = (
        truth.enlarged(np.random.default_rng(seed).integers(0, 256, (192, 192), np.uint8), 4)[..., None] / 255
    )
    return truth.as_bytes((240, 190, 215) * (1 - ink) + (90, 40, 140) * ink)


@pytest.fixture(scope="module")
def cartoons():
    return [cartoon(seed) for seed in range(100, 106)]


@pytest.fixture(scope="module")
def prepared(cartoons):
    return screen.prepare(listed(cartoons))


@pytest.mark.parametrize("name", BLANKS)
def test_a_blank_fails_with_references_and_without(name, prepared):
    for result in (screened(BLANKS[name]), screened(BLANKS[name], prepared)):
        assert result.failure in ("it is blank", "it is nearly blank")


@pytest.mark.parametrize("name", NOISES)
def test_noise_fails_with_references_and_without(name, prepared):
    assert screened(NOISES[name]).failure == screened(NOISES[name], prepared).failure == "it is noise"


@pytest.mark.parametrize("name", SMOOTH_NOISES)
def test_blurred_noise_fails_against_references_that_show_things(name, prepared):
    assert "blurred noise" in screened(SMOOTH_NOISES[name], prepared).failure


@pytest.mark.parametrize("draw", [texture, tissue, mottled, cartoon])
def test_a_texture_passes_alone_and_among_its_kind(draw):
    own_kind = screen.prepare(listed(map(draw, range(10, 16))))
    results = [screened(draw(seed), each) for seed in range(3) for each in (None, own_kind)]
    assert [result.failure for result in results] == [""] * 6


def test_a_fragment_of_tissue_on_glass_is_judged_by_the_fragment(prepared):
    rgb = np.full((512, 768, 3), 242, np.uint8)
    rgb[256:, 256:512] = cartoon(1)
    result = screened(rgb, prepared)
    assert not result.failure
    assert result.values["scale_ratio"] == pytest.approx(screened(cartoon(1), prepared).values["scale_ratio"])
    assert result.values["textured_share"] == pytest.approx(0.8 / 6, abs=0.03)


@pytest.mark.parametrize("factor", [0.5, 1, 2])
def test_the_ratio_follows_the_scale_that_a_cartoon_was_drawn_at(factor, prepared):
    assert screened(cartoon(1, 0.5 / factor), prepared).values["scale_ratio"] == pytest.approx(
        factor, rel=0.3
    )


@pytest.mark.parametrize(("um_per_px", "words"), [(0.125, "about [345] times as"), (2, "about 1/[345] as")])
def test_a_wrong_scale_fails_with_its_size(um_per_px, words, prepared):
    result = screened(cartoon(1, um_per_px), prepared)
    assert re.search(words, result.failure)
    assert "its scale or theirs is wrong" in result.failure


def test_a_scale_that_some_of_the_references_have_passes(cartoons):
    mixed = screen.prepare(listed([*cartoons, cartoon(7, 0.125), cartoon(8, 0.125)]))
    result = screened(cartoon(1, 0.125), mixed)
    assert not result.failure
    assert "4 times too large could pass" in result.values["scale_ratio"].reason


def test_references_too_coarse_to_show_a_wrong_scale_give_no_value():
    coarse = screen.prepare(listed(cartoon(seed, 2) for seed in range(3)))
    assert "4 times too small could pass" in screened(cartoon(9, 2), coarse).values["scale_ratio"].reason
    assert "times as large" in screened(cartoon(9), coarse).failure


def test_too_few_references_give_no_value_and_no_failure(cartoons):
    unusable = [BLANKS["glass"], cartoons[2][:100]]
    for references, count in (
        ([], "none"),
        (listed(cartoons[:2]), "2"),
        (listed(cartoons, slide="one"), "1"),
        (listed(cartoons[:2] + unusable), "2"),
    ):
        result = screened(truth.enlarged(cartoons[0], 4), screen.prepare(references))
        assert not result.failure
        assert "3 slides" in result.values["scale_ratio"].reason
        assert result.values["scale_ratio"].reason.endswith(count)


def test_a_small_image_is_judged_for_blanks_and_noise_alone(prepared):
    result = screened(cartoon(1, 0.125)[:128], prepared)
    assert not result.failure
    assert "192 px" in result.values["scale_ratio"].reason
    assert screened(NOISES["uniform"][:48, :48], prepared).failure == "it is noise"
    assert screened(BLANKS["white"][:1, :1], prepared).failure == "it is blank"


def test_the_order_of_the_references_does_not_matter(cartoons, prepared):
    assert screen.prepare(listed(cartoons)[::-1]) == prepared


def test_many_references_are_sampled_across_their_slides(cartoons):
    opened = []

    def read(slide):
        opened.append(slide)
        return cartoons[0]

    slides = ["a", "b", *["crowded"] * 5000]
    screen.prepare([Reference(str(n), slide, partial(read, slide)) for n, slide in enumerate(slides)])
    assert len(opened) < 300
    assert {"a", "b"} < set(opened)


@pytest.mark.filterwarnings("error")
@settings(max_examples=60, derandomize=True)
@given(
    height=st.sampled_from([1, 3, 31, 32, 191, 192, 257]),
    width=st.sampled_from([1, 5, 33, 193, 300]),
    block=st.sampled_from([1, 3, 12, 300]),
    seed=st.integers(0, 1000),
)
def test_any_image_gets_finite_or_missing_values_and_can_be_a_reference(height, width, block, seed):
    blocks = np.random.default_rng(seed).integers(0, 256, (300 // block, 300 // block, 3), np.uint8)
    rgb = blocks.repeat(block, axis=0).repeat(block, axis=1)[:height, :width]
    rgb.flags.writeable = False
    values = screened(rgb, screen.prepare(listed([rgb] * 3))).values
    assert list(values) == [metric.name for metric in PLAUSIBILITY.metrics]
    assert all(isinstance(value, Missing) or np.isfinite(value) for value in values.values())


@pytest.mark.parametrize(
    "change",
    [np.asarray, truth.greyscale, partial(truth.restained, stain="nuclear DAB")],
    ids=["H&E", "grey", "DAB"],
)
def test_real_wide_views_fail_among_fields_and_other_patients_fields_pass(real, change):
    def one_of_each_patient(dataset):
        return list({truth.patient(row): row for row in truth.half(dataset, "tune")}.values())

    def shown(rows):
        return [change(pixels(row["path"])[:512, :512]) for row in rows]

    fields, wide = (
        shown(one_of_each_patient("ocelot")[-12:]),
        shown(one_of_each_patient("ocelot_stomach_wide")[:5]),
    )
    among_fields, among_wide = (screen.prepare(listed(images)) for images in (fields[:6], wide))
    assert all(0.45 < screened(rgb, among_fields).values["scale_ratio"] < 2.2 for rgb in fields[6:])
    assert sum("about 1/" in screened(rgb, among_fields).failure for rgb in wide) >= 4
    assert sum("times as large" in screened(rgb, among_wide).failure for rgb in fields) >= 11
