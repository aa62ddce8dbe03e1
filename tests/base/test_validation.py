from decimal import Decimal
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, JsonValue, field_validator

from sgh_build.base.errors import BadInput
from sgh_build.base.files.validation import validate
from sgh_build.base.files.yaml import parse_yaml
from sgh_build.base.text import did_you_mean
from tests.base.support import refusal


class Strict(BaseModel, extra="forbid"):
    pass


class Relative(Strict):
    heldout: Literal["min", "max", "median"]
    times: Decimal = Decimal(1)


class Filter(Strict):
    metric: str
    maximum: Decimal | Relative | None = Field(None, alias="max")


class Study(Strict):
    name: str = "study"
    count: int = Field(1, ge=1)
    blind: bool = False
    filters: dict[Annotated[str, Field(pattern="^[a-z]+$")], Filter] = Field({})
    extra: list[Filter] | None = Field(None, min_length=1)
    order: Literal["ascending", "descending"] | list[str] = "ascending"
    free: dict[str, JsonValue] = Field({})

    @field_validator("name")
    @classmethod
    def not_reserved(cls, name):
        if name == "pool":
            raise ValueError("choose another name.")
        return name


def study(text):
    document = parse_yaml(text, "m")
    return validate(Study, document.data, document.where)


def test_text_becomes_a_number_or_a_flag_only_where_the_field_is_one():
    result = study("name: 007\ncount: 010\nblind: no\nfilters: {a: {metric: no, max: 1e-3}}")
    assert (result.name, result.count, result.blind) == ("007", 10, False)
    assert (result.filters["a"].metric, result.filters["a"].maximum) == ("no", Decimal("0.001"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("nmae: x", "m:1: unknown key 'nmae'. Did you mean 'name'?"),
        ("filters:\n a:\n  metrik: x", "m:3: unknown key 'metrik' in filters.a. Did you mean 'metric'?"),
        ("extra:\n- metric: x\n  mx: 1", "m:3: unknown key 'mx' in extra[1]. Did you mean 'max'?"),
        ("extra:\n- metric: x\n  zzz: 1", "m:3: unknown key 'zzz' in extra[1]. Use one of: metric, max."),
        (
            "extra:\n- metric: x\n  max:\n   heldout: max\n   tims: 2",
            "m:5: unknown key 'tims' in extra[1].max. Did you mean 'times'?",
        ),
        (
            "filters:\n a: {max: 1}",
            "m:2: the key 'metric' is missing or blank in filters.a. Give it a value.",
        ),
        ("filters:\n A1: {metric: x}", "m:2: filters.A1 must be text of the form ^[a-z]+$, but is 'A1'."),
        ("count: 0", "m:1: count must be at least 1, but is '0'."),
        ("count:", "m:1: count must be a whole number, but is empty."),
        ("blind: maybe", "m:1: blind must be true or false, but is 'maybe'."),
        ("extra: []", "m:1: extra is empty. Fill it in."),
        ("name: pool", "m:1: name: choose another name."),
        (
            "order: decending",
            "m:1: order must be 'ascending' or 'descending' or a list, but is 'decending'. "
            "Did you mean 'descending'?",
        ),
        (
            "extra:\n- metric: x\n  max: {heldout: mediam}",
            "m:3: extra[1].max.heldout must be 'min', 'max' or 'median', but is 'mediam'. "
            "Did you mean 'median'?",
        ),
    ],
)
def test_one_slip_gives_one_plain_sentence(text, expected):
    assert refusal(study, text) == expected


def test_a_decimal_comma_is_named():
    message = refusal(study, "extra:\n- metric: x\n  max: 0,95")
    assert message.startswith("m:3: extra[1].max must be a number")
    assert message.endswith("decimal comma: 0.95")


def test_a_decimal_comma_between_braces_is_named():
    assert "decimal comma" in refusal(study, "extra:\n- {metric: x, max: 0,95}")


def test_every_problem_is_told_at_once():
    lines = refusal(study, "count: x\nblind: y2\nother: z").splitlines()
    assert [line.split(": ")[0] for line in lines] == ["m:1", "m:2", "m:3"]


def test_did_you_mean():
    assert did_you_mean("Envelope-D", ["detail", "envelope_d"]) == " Did you mean 'envelope_d'?"
    assert did_you_mean("zzz", ["detail"]) == ""


WORDS = st.sampled_from(
    [*Study.model_fields, "metric", "max", "heldout", "times", "a", "1", "0,5", "", "[key]"]
)
TREES = st.recursive(
    st.none() | WORDS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3)
)


@given(TREES)
def test_any_data_is_valid_or_refused_with_a_place(data):
    try:
        validate(Study, data, lambda keys: "m:1")
    except BadInput as error:
        problems = error.problems
    else:
        return
    assert problems
    assert all(problem.startswith("m:1: ") for problem in problems)
