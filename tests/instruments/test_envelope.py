"""The envelope, on made-up feature values."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgh_build.base.errors import BadInput
from sgh_build.instruments import ENVELOPE, MIN_TRAINING_FIELDS
from sgh_build.parts.interfaces import Missing
from tests.instruments.test_contract import python

NAMES = ENVELOPE.inputs
LOADINGS = np.random.default_rng(0).normal(size=(3, len(NAMES)))
envelope = ENVELOPE.create(ENVELOPE.parameters(), 0.25)


def field(factors, noise=0.0):
    return dict(zip(NAMES, (10_000 + 500 * (factors @ LOADINGS + noise)).tolist(), strict=True))


def fields(count, seed=1):
    """Three shared factors, and a little noise in each feature."""
    rng = np.random.default_rng(seed)
    return [field(rng.normal(size=3), rng.normal(0, 0.5, len(NAMES))) for _ in range(count)]


def distance(fit, features):
    return envelope.apply(fit, features)[0]["envelope_d"]


@pytest.fixture(scope="module")
def fit():
    return json.loads(json.dumps(envelope.fit(fields(24), fields(10, seed=2)), allow_nan=False))


def test_unseen_fields_lie_about_as_far_out_as_the_number_of_features_implies(fit):
    assert np.median([distance(fit, row) for row in fields(100, seed=3)]) == pytest.approx(
        len(NAMES) ** 0.5, 0.2
    )


def test_a_step_across_the_correlations_costs_more_than_the_same_step_along_them(fit):
    along = distance(fit, field(np.array([2.0, 0, 0])))
    across = distance(fit, field(np.zeros(3), np.random.default_rng(4).permutation(2 * LOADINGS[0])))
    assert along < fit["threshold"] < across


def test_the_three_features_that_were_moved_are_named(fit):
    moved = {"nuclear_area": 19_000.0, "contrast": 1_000.0, "entropy": 20_000.0}
    values, details = envelope.apply(fit, fields(1, seed=5)[0] | moved)
    assert {top["feature"] for top in details["top_features"]} == set(moved)
    assert all((top["score"] < 0) == (top["feature"] == "contrast") for top in details["top_features"])
    assert (values["envelope_percentile"], details["heldout_fields"]) == (100, 10)


def test_the_heldout_fields_take_each_percentile_once(fit):
    percentiles = [envelope.apply(fit, row)[0]["envelope_percentile"] for row in fields(10, seed=2)]
    assert sorted(percentiles) == pytest.approx(range(10, 101, 10))


def test_without_heldout_fields_there_is_a_distance_and_no_percentile():
    values, _ = envelope.apply(envelope.fit(fields(6), []), fields(1, seed=2)[0])
    assert values["envelope_d"] > 0
    assert "held-out" in values["envelope_percentile"].reason


def test_lacking_what_every_real_field_has_adds_distance(fit):
    centre = field(np.zeros(3))
    assert distance(fit, centre | {"ring_fraction": None}) > distance(fit, centre) + 0.5


def test_a_blank_has_no_distance_and_widens_no_band(fit):
    blank = dict.fromkeys(NAMES)
    assert isinstance(distance(fit, blank), Missing)
    assert envelope.fit([*fields(24), blank], [*fields(10, seed=2), blank]) == fit | {
        "unmeasurable_fields": 2
    }


def test_one_wild_training_field_does_not_make_room_for_its_twin():
    wild = {name: 3 * value for name, value in fields(1, seed=6)[0].items()}
    tainted = envelope.fit([*fields(23), wild], fields(10, seed=2))
    assert distance(tainted, wild) > 2 * tainted["threshold"]


def test_the_order_of_the_fields_does_not_matter(fit):
    assert envelope.fit(fields(24)[::-1], fields(10, seed=2)[::-1]) == fit


def test_too_few_fields_are_refused_with_the_minimum():
    with pytest.raises(BadInput, match=f"at least {MIN_TRAINING_FIELDS} training references"):
        envelope.fit(fields(MIN_TRAINING_FIELDS - 1), [])


def test_references_of_another_stain_give_no_distance_and_no_error(fit):
    other = dict.fromkeys(NAMES)
    unfitted = envelope.fit([other] * 5 + fields(1), [other])
    assert "H&E, which the category's training references lack" in distance(unfitted, fields(1)[0]).reason
    assert "H&E, which the image lacks" in distance(fit, other).reason
    with pytest.raises(BadInput, match="3 of 4 do"):
        envelope.fit([other, *fields(3)], [])


@pytest.mark.parametrize("damage", [{"covariance": [[0.0]]}, {"centre": "x"}, {"residual_variance": 0}])
def test_a_damaged_fit_is_bad_input(fit, damage):
    with pytest.raises(BadInput, match="damaged"):
        distance(fit | damage, fields(1)[0])


def test_applying_a_stored_fit_needs_no_scikit_learn(fit, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps([fit, fields(1)[0]]))
    code = f"""
import json, sys
from sgh_build.instruments import ENVELOPE
values, _ = ENVELOPE.create(ENVELOPE.parameters(), 1).apply(*json.load(open({str(tmp_path / "in.json")!r})))
print(json.dumps([values["envelope_d"], "sklearn" in sys.modules]))"""
    assert python(code) == [pytest.approx(distance(fit, fields(1)[0])), False]


@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(
    count=st.integers(MIN_TRAINING_FIELDS, 24),
    distinct=st.integers(1, 24),
    constant=st.integers(0, len(NAMES)),
    collinear=st.integers(0, len(NAMES)),
    gaps=st.integers(0, 10),
)
def test_repeated_fields_and_constant_or_collinear_features_give_finite_stable_distances(
    count, distinct, constant, collinear, gaps
):
    train = [dict(fields(distinct)[number % distinct]) for number in range(count)]
    for number, row in enumerate(train):
        row |= dict.fromkeys(NAMES[:collinear], 2 * row[NAMES[-1]]) | dict.fromkeys(NAMES[:constant], 0.0)
        row |= dict.fromkeys(NAMES[number : number + gaps])
    fitted = envelope.fit(train, train[:2])
    json.dumps(fitted, allow_nan=False)
    nudged = {name: value and value * (1 + 1e-6) for name, value in train[0].items()}
    assert math.isfinite(distance(fitted, fields(1, seed=9)[0]))
    assert distance(fitted, nudged) == pytest.approx(distance(fitted, train[0]), abs=0.01)


def test_a_new_patient_lies_about_as_far_out_however_alike_each_patients_fields_are():
    rng = np.random.default_rng(5)

    def patient(count):
        own = rng.normal(size=3), rng.normal(0, 1.5, len(NAMES))
        return [field(own[0], own[1] + rng.normal(0, 0.5, len(NAMES))) for _ in range(count)]

    train = [row | {"patient": number} for number in range(6) for row in patient(4)]
    strangers = [row for _ in range(40) for row in patient(1)]
    by_patient, by_field = (
        np.median([distance(fit, row) for row in strangers])
        for fit in (envelope.fit(train, []), envelope.fit([row | {"patient": None} for row in train], []))
    )
    assert by_patient == pytest.approx(len(NAMES) ** 0.5, 0.25)
    assert by_field > 2 * by_patient
