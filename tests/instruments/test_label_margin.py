"""`label_margin` on features alone."""

import json

import numpy as np
import pytest

from sgh_build.instruments import FEATURES, LABEL
from sgh_build.parts.interfaces import LabelledField, Missing

INSTRUMENT = LABEL.create(LABEL.parameters(), 0.5)
NAMES = [metric.name for metric in FEATURES]


def fields(seed, shifts, patients=8, each=3):
    """A category's shift moves ten features. A patient's fields are far more alike than two patients' are."""
    random = np.random.default_rng(seed)
    return [
        LabelledField(
            dict(zip(NAMES, (1000 + 100 * row).tolist(), strict=True)), category, f"{category}{patient}"
        )
        for category, shift in shifts.items()
        for patient in range(patients)
        for row in random.normal(size=len(NAMES))
        + random.normal(0, 0.2, (each, len(NAMES)))
        + shift * (np.arange(len(NAMES)) < 10)
    ]


def margin(fit, field):
    return INSTRUMENT.apply(fit, field.features)[0]["label_margin"]


def test_wrong_labels_are_flagged_and_the_accuracy_is_what_held_out_fields_get():
    shifts = {"a": -3, "b": 0, "c": 3}
    train, heldout = fields(0, shifts), fields(1, shifts)
    fit = INSTRUMENT.fit_among("b", train, heldout)
    own, others = (
        [margin(fit, field) for field in heldout if (field.category == "b") == side] for side in (1, 0)
    )
    recognised, flagged = sum(value >= 0 for value in own), sum(value < 0 for value in others)
    assert min(recognised / 24, flagged / 48) >= 0.8
    details = INSTRUMENT.apply(fit, heldout[-1].features)[1]
    assert details["next_category"] == "c"
    assert list(details["accuracy"].values()) == [24, recognised, 48, flagged]
    assert fit["boundaries"] == INSTRUMENT.fit_among("b", train, [])["boundaries"]
    assert "b0" not in json.dumps(fit)


def test_categories_that_only_their_patients_tell_apart_have_no_value():
    fits = [INSTRUMENT.fit_among("a", fields(seed, {"a": 0, "b": 0}), []) for seed in range(20)]
    assert sum(not fit["missing"] for fit in fits) <= 1


def test_only_the_category_that_stands_apart_has_a_value():
    train = fields(2, {"mild": 0, "normal": 0, "severe": 4}, patients=12)
    found = {
        name: margin(INSTRUMENT.fit_among(name, train, []), train[0]) for name in ("mild", "normal", "severe")
    }
    assert found["severe"] < 0
    assert "do not tell real mild" in found["mild"].reason
    assert isinstance(found["normal"], Missing)


@pytest.mark.parametrize(
    ("shifts", "patients"), [({"a": 0}, 8), ({"a": 0, "b": 9}, 2), ({"b": 0, "c": 9}, 8)]
)
def test_too_few_patients_or_categories_give_no_value(shifts, patients):
    train = fields(3, shifts, patients)
    assert "from 3 patients" in margin(INSTRUMENT.fit_among("a", train, []), train[0]).reason
