"""The generator as the pipeline calls it, on tiny models."""

import dataclasses
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from sgh_build.base.errors import BadInput
from sgh_build.generators import DIFFUSION, DiffusionParameters
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.parts.interfaces import Reference
from tests.generators.tiny_models import UM_PER_PX, cartoon_fields, generate, write_tiny_models

FIELDS = cartoon_fields(3)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_models(tmp_path_factory.mktemp("models"))


def test_the_declaration_loads_nothing_heavy():
    code = "import sys, sgh_build.generators; print({'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("tokens", "repaints", "uses_cartoon"),
    [
        ("single-donor", (), False),
        ("single-donor", (0.3, 0.9), True),
        ("mosaic", (), True),
        ("bag", (), False),
    ],
)
def test_an_arm_repeats_itself_and_records_what_it_used(tiny, tokens, repaints, uses_cartoon):
    arm = tiny | {"tokens": tokens, "repaints": repaints, "seed": 4, "cut": "across"}
    made, again = generate(arm, FIELDS), generate(arm, FIELDS[::-1])

    assert (made.rgb.shape, made.rgb.dtype) == ((64, 128, 3), np.uint8)
    assert np.array_equal(made.rgb, again.rgb)
    assert json.loads(json.dumps(made.details, allow_nan=False)) == again.details
    assert made.provenance == tokens
    assert made.donors == tuple(made.details["tokens_by_donor"])
    assert sum(made.details["tokens_by_donor"].values()) == 3 * 16
    assert made.details["steps_of_passes"] == ([1, 3] if repaints else [3])
    if uses_cartoon:
        assert np.array_equal(made.label_map, draw_cartoon("gastritis", "across", 4, 128, 64, UM_PER_PX)[1])
    else:
        assert made.label_map is None


def test_exactly_the_recorded_donors_shape_the_image(tiny):
    arm = tiny | {"tokens": "single-donor", "seed": 1}
    made = generate(arm, FIELDS)
    for index, field in enumerate(FIELDS):
        inverted = dataclasses.replace(field, pixels=lambda field=field: 255 - field.pixels())
        other = generate(arm, [*FIELDS[:index], inverted, *FIELDS[index + 1 :]])
        assert np.array_equal(other.rgb, made.rgb) == (field.name not in made.donors)


def test_consecutive_seeds_take_the_donors_in_turn(tiny):
    donors = [
        generate(tiny | {"tokens": "single-donor", "seed": seed}, FIELDS).donors for seed in (11, 12, 13)
    ]
    assert sorted(donors) == [(field.name,) for field in FIELDS]
    assert generate(tiny | {"tokens": "single-donor", "donor": "field-2"}, FIELDS).donors == ("field-2",)


@pytest.mark.parametrize("tokens", ["mosaic", "bag"])
def test_tokens_from_one_field_are_a_single_donor_whatever_was_asked(tiny, tokens):
    made = generate(tiny | {"tokens": tokens}, FIELDS[:1])
    assert (made.provenance, made.donors, made.details["tokens"]) == ("single-donor", ("field-0",), tokens)


def test_a_noise_seed_changes_the_image_and_keeps_the_cartoon_and_the_donor(tiny):
    arm = tiny | {"tokens": "single-donor", "repaints": [1]}
    made, other = generate(arm, FIELDS), generate(arm | {"noise_seed": 1}, FIELDS)
    assert (made.donors, made.label_map.tolist()) == (other.donors, other.label_map.tolist())
    assert not DIFFUSION.create(DiffusionParameters(), UM_PER_PX).same_image(made.rgb, other.rgb)


def test_categories_do_not_share_their_noise(tiny):
    arm = tiny | {"tokens": "single-donor"}
    generator = DIFFUSION.create(DiffusionParameters(**arm), UM_PER_PX)
    assert not generator.same_image(*(generate(arm, FIELDS, category=name).rgb for name in ("one", "two")))


@settings(max_examples=8)
@given(width=st.integers(1, 128), height=st.integers(1, 96), tokens=st.sampled_from(["single-donor", "bag"]))
def test_any_canvas_is_cropped_from_whole_windows(tiny, width, height, tokens):
    made = generate(tiny | {"tokens": tokens, "repaints": [0.5]}, FIELDS, width, height)
    assert made.rgb.shape[:2] == made.label_map.shape == (height, width)
    for asked, painted in zip((width, height), made.details["painted"].values(), strict=True):
        assert painted == next(length for length in (64, 96, 128) if length >= asked)


def test_a_donor_of_an_odd_canvas_size_is_large_enough(tiny):
    made = generate(tiny | {"tokens": "single-donor"}, cartoon_fields(1, 101, 70), 101, 70)
    assert made.rgb.shape == (70, 101, 3)


def test_threads_that_share_the_models_get_the_same_images(tiny):
    def one(seed):
        return generate(tiny | {"tokens": "bag", "seed": seed}, FIELDS).rgb

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(one, range(4)))
    with ThreadPoolExecutor(1) as pool:
        assert np.array_equal(together, list(pool.map(one, range(4))))


def test_grid_points_share_a_preparation_only_if_it_is_the_same(tiny):
    seen = {}
    for arm in ({"tokens": "bag"}, {"tokens": "single-donor", "seed": 9}, {"cut": "along"}, {"steps": 7}):
        generator = DIFFUSION.create(DiffusionParameters(**tiny | arm), UM_PER_PX)
        described = {key: value.tobytes() for key, value in generator.describe(FIELDS[0].pixels()).items()}
        assert seen.setdefault(json.dumps(generator.preparation()), described) == described
    assert len(seen) == 2


def test_a_field_too_small_for_a_patch_is_passed_over(tiny):
    speck = Reference("a-speck", "", lambda: np.full((9, 40, 3), 200, np.uint8))
    for tokens in ("single-donor", "mosaic", "bag"):
        arm = tiny | {"tokens": tokens}
        assert np.array_equal(generate(arm, [speck, *FIELDS]).rgb, generate(arm, FIELDS).rgb)


@pytest.mark.parametrize(
    ("arm", "fields", "message"),
    [
        ({"tokens": "bag"}, [], "at least 16×16 px"),
        ({"tokens": "mosaic"}, cartoon_fields(1, 48, 96), "at least 64×64 px"),
        ({"tokens": "single-donor"}, cartoon_fields(1, 96, 96), "as large as the canvas, 128×64 px"),
        ({"tokens": "single-donor", "donor": "held-out"}, FIELDS, "held-out, which is not a training field"),
    ],
)
def test_unusable_references_are_refused(tiny, arm, fields, message):
    with pytest.raises(BadInput, match=message):
        generate(tiny | arm, fields)


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"tokens": "procedural-layout"}, "needs `adapter"),
        ({"tokens": "bag", "adapter": {"model": "a"}, "donor": "b"}, "`donor` applies.*`adapter` applies"),
        ({"tokens": "bag", "prefer_inflamed": 0.5}, "only where `tokens` is mosaic"),
        ({"repaints": [0]}, "greater than 0"),
        ({"drawing": "a"}, "`drawings`, which is not set"),
        ({"tokens": "bag", "drawings": "a"}, "would have no effect"),
        ({"drawings": "a", "cut": "along"}, "remove `cut`"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(arm, message):
    with pytest.raises(ValidationError, match=message):
        DiffusionParameters(**arm)


def test_dumped_parameters_read_back():
    parameters = DiffusionParameters(tokens="bag", repaints=[0.5])
    assert DiffusionParameters.model_validate_json(parameters.model_dump_json()) == parameters


class TestSameImage:
    same = staticmethod(DIFFUSION.create(DiffusionParameters(), UM_PER_PX).same_image)

    def test_other_arithmetic_passes_and_another_seed_fails(self, tiny):
        arm = tiny | {"tokens": "single-donor", "donor": "field-0", "seed": 1}
        recorded, rounded = (generate(arm | {"precision": p}, FIELDS).rgb for p in ("float32", "bfloat16"))
        assert not np.array_equal(recorded, rounded)
        assert self.same(recorded, rounded)
        assert self.same(recorded, generate(arm | {"windows_per_batch": 1}, FIELDS).rgb)
        assert not self.same(recorded, generate(arm | {"seed": 2}, FIELDS).rgb)

    def test_slight_noise_passes_and_a_replaced_region_fails(self):
        recorded, other = (draw_cartoon("gastritis", "across", seed, 1024, 768, 1)[0] for seed in (1, 2))
        noise = np.random.default_rng(0).normal(0, 3, recorded.shape)
        assert self.same(recorded, np.clip(recorded + noise, 0, 255).astype(np.uint8))
        patched = recorded.copy()
        patched[256:384, 512:640] = other[256:384, 512:640]
        assert not self.same(recorded, patched)
        assert not self.same(recorded, recorded[:, :-1])

    def test_blank_images_may_differ_by_a_rounding_only(self):
        blank = np.full((40, 40, 3), 240, np.uint8)
        assert self.same(blank, blank + 1)
        assert not self.same(blank, blank + 5)
