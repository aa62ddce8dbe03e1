"""The selection rule as a manifest states it, and as YAML for users to paste.

The whole package is pure: it touches no file, clock or console.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Final, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from sgh_build.base.text import show
from sgh_build.base.values import Model, Number, Text

Side: TypeAlias = Literal["min", "max", "above", "below"]
SIDES: tuple[Side, ...] = ("min", "above", "max", "below")

MAX_FINALS = 20_000

ALL: Final = "all"
"""As a category's count, it stands for every survivor that the constraints admit."""

PATIENT = "patient"
"""Under `per`, it stands for each of the patients that a candidate draws on."""

REASON_PLACEHOLDER = "Say why here."
"""The placeholder that stands for the reason in suggested lines."""
# Anything else is quoted, since other tools would read it as a number, a boolean or null.
_SAFE_UNQUOTED = re.compile(r"(?!(null|true|false|yes|no|on|off)$)[a-z][a-z0-9_./-]*", re.IGNORECASE)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Names: TypeAlias = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]
"""A list, where one item may stand alone."""


def _all_in_any_case(value: Any) -> Any:
    return ALL if isinstance(value, str) and value.casefold() == ALL else value


Count: TypeAlias = Annotated[
    Annotated[int, Field(ge=1, le=MAX_FINALS)] | Literal["all"], BeforeValidator(_all_in_any_case)
]
"""How many finals a category gets."""


class HeldoutBound(Model):
    """A bound taken from the category's held-out references: real images that nothing was trained on."""

    heldout: Literal["min", "max", "median", "quantile"] = Field(
        description="Which statistic of their values to use. Blank values are ignored."
    )
    q: Number | None = Field(
        None,
        ge=0,
        le=1,
        exclude_if=lambda q: q is None,
        description="For `quantile`: the share of the values that lie below it, such as 0.95. Between two "
        "values it is interpolated linearly.",
    )
    times: Number | None = Field(None, description="A factor to multiply it by.")

    @model_validator(mode="after")
    def _has_q_for_quantile(self) -> Self:
        if (self.heldout == "quantile") != (self.q is not None):
            raise ValueError("`q` goes together with `quantile`, as in {heldout: quantile, q: 0.95}")
        return self

    @property
    def statistic(self) -> str:
        """The statistic in words, such as `max` or `95% quantile`."""
        return self.heldout if self.q is None else f"{show((self.q * 100).normalize())}% quantile"


class Filter(Model):
    """A filter: bounds that one metric of a candidate must keep. A candidate without a value fails."""

    metric: Text = Field(description="A column of the candidates' table, or a metric to measure.")
    min: Number | HeldoutBound | None = Field(None, description="The value must be at least this.")
    max: Number | HeldoutBound | None = Field(None, description="The value must be at most this.")
    above: Number | HeldoutBound | None = Field(None, description="The value must be more than this.")
    below: Number | HeldoutBound | None = Field(None, description="The value must be less than this.")
    categories: Names | None = Field(None, description="The categories that it applies to. Default: all.")

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if not any(self.bounds()):
            raise ValueError("a filter needs at least one of min, max, above and below")
        return self

    def bounds(self) -> Iterator[tuple[Side, Number | HeldoutBound]]:
        return ((side, bound) for side in SIDES if (bound := getattr(self, side)) is not None)

    def applies_to(self, category: str) -> bool:
        return self.categories is None or category in self.categories

    @property
    def uses_heldout(self) -> bool:
        return any(isinstance(bound, HeldoutBound) for _, bound in self.bounds())


class Constraint(Model):
    """A condition on a candidate against the finals already chosen.

    Give exactly one of `distinct`, `at_most` and `pairwise`.
    """

    distinct: Text | None = Field(
        None,
        description="A column, such as `seed`, in which no two finals may have the same value. Blank "
        "values never clash.",
    )
    at_most: int | None = Field(
        None, ge=0, description="The most finals that may match `where`, or share one value of `per`."
    )
    per: Text | None = Field(
        None,
        exclude_if=lambda per: per is None,
        description="For `at_most`: `patient`, to count the finals that draw on each patient, or a column, "
        "to count those with each of its values. A final with no known patient counts for none. A "
        "candidate whose cell is blank is skipped.",
    )
    where: dict[str, Names] = Field(
        {}, description="For `at_most`: columns, each with the value or values that match."
    )
    pairwise: Text | None = Field(
        None,
        description="A metric of two images, which every pair of finals must keep within `min`, `max`, "
        "`above` or `below`.",
    )
    min: Number | None = Field(None, description="The pairwise value must be at least this.")
    max: Number | None = Field(None, description="The pairwise value must be at most this.")
    above: Number | None = Field(None, description="The pairwise value must be more than this.")
    below: Number | None = Field(None, description="The pairwise value must be less than this.")
    scope: Literal["category", "package"] = Field(
        "category",
        description="Whether to compare with the finals of the same category, or with all of them.",
    )

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if [self.distinct, self.at_most, self.pairwise].count(None) != 2:
            raise ValueError("a constraint takes exactly one of distinct, at_most and pairwise")
        if (self.pairwise is not None) != any(self.bounds()):
            raise ValueError("pairwise needs one of min, max, above and below, and no other kind takes them")
        if (self.at_most is not None) != bool(self.where or self.per):
            raise ValueError(
                "at_most goes together with where or per, as in {at_most: 1, where: {arm: bag}} or "
                "{at_most: 2, per: patient}"
            )
        return self

    def bounds(self) -> Iterator[tuple[Side, Number]]:
        return ((side, bound) for side in SIDES if (bound := getattr(self, side)) is not None)


class RankStep(Model):
    """One key to sort candidates by. Missing and unlisted values go last."""

    by: Text = Field(description="A metric, or a column of the candidates' table.")
    order: Literal["ascending", "descending"] | list[str] = Field(
        description="The direction to sort in, best first, or a list of the values from best to worst."
    )


class Criteria(Model):
    """How finals are chosen: filter the candidates, rank them, and take the best within the constraints."""

    filters: dict[str, Filter] = Field(
        {}, description="Bounds that each final must keep, by name. They are applied in order."
    )
    constraints: dict[str, Constraint] = Field(
        {}, description="Conditions between finals, by name. They are checked in order."
    )
    rank: list[RankStep] = Field(
        [], description="The keys to sort by, most important first. The id breaks the last tie."
    )

    @property
    def caps_patients(self) -> bool:
        """Whether a constraint counts the finals that draw on each patient."""
        return any(constraint.per == PATIENT for constraint in self.constraints.values())


class Reject(Model):
    """A candidate that is never chosen. It can change other finals, so use it only before review."""

    candidate: Text = Field(description="The candidate's id.")
    reason: Text = Field(description="Why it is rejected.")


class Removal(Model):
    """A final to take out of a category with `count: all`. Its slot stays empty, and no other moves."""

    candidate: Text = Field(description="The candidate's id.")
    reason: Text = Field(description="Why it is removed.")


class Relaxation(Model):
    """Permission to loosen one bound, used only if the category has too few finals or a swap names it."""

    category: Text = Field(description="The category that it applies to.")
    filter: Text = Field(description="The name of the filter to loosen.")
    bound: Side = Field(description="Which of the filter's bounds to loosen.")
    by: Number | None = Field(
        None,
        description="Loosen the bound by this much, and take the candidates that it then admits by rank.",
    )
    until_filled: bool = Field(
        False,
        description="In place of `by`: take the candidates nearest the bound, however far outside, until "
        "the category is full.",
    )
    reason: Text = Field(description="Why loosening it is acceptable.")

    @model_validator(mode="after")
    def _has_one_reach(self) -> Self:
        if (self.by is not None) == self.until_filled:
            raise ValueError("a relaxation takes either `by: X` or `until_filled: true`")
        if self.by is not None and self.by <= 0:
            raise ValueError("`by` is a distance above 0, also for a lower bound")
        return self


class Swap(Model):
    """A replacement of one final, which moves no other."""

    slot: int = Field(ge=1, description="The number of the slot to change.")
    out: Text = Field(description="The id of the candidate that holds the slot now.")
    incoming: Text = Field(alias="in", description="The id of the candidate that takes its place.")
    under: Text | None = Field(
        None, description="The name of the relaxation that admits the new candidate, if it fails a bound."
    )
    reason: Text = Field(description="Why the final is replaced.")


@dataclass(frozen=True, kw_only=True)
class Rule:
    """All that decides the finals, apart from the pool."""

    counts: Mapping[str, Count]
    """How many finals each category needs, in slot order."""
    criteria: Criteria
    rejects: Sequence[Reject] = ()
    relaxations: Mapping[str, Relaxation]
    swaps: Sequence[Swap] = ()
    removals: Sequence[Removal] = ()
    screen_filters: Collection[str] = ()
    """The filters on a screen's metric. They keep patients' tissue out, so relaxing one is not offered."""

    def takes_all(self, category: str) -> bool:
        return self.counts[category] == ALL

    def most_finals(self, category: str, candidates: int) -> int:
        """Return the most finals that a category can get, if it has so many candidates."""
        count = self.counts[category]
        return min(candidates, MAX_FINALS) if count == ALL else count


def placeholder_problem(reason: str) -> str | None:
    """Return the error message if a reason is still the placeholder, and otherwise None."""
    if re.findall(r"\w+", reason.casefold()) != re.findall(r"\w+", REASON_PLACEHOLDER.casefold()):
        return None
    return f"'{REASON_PLACEHOLDER}' is only a placeholder. Write your own reason in its place."


def flow_mapping(**keys: object) -> str:
    """Return the keys as YAML on one line, such as `{slot: 1, out: a}`. Those that are None are left out."""
    pairs = (f"{key}: {yaml_scalar(value)}" for key, value in keys.items() if value is not None)
    return "{" + ", ".join(pairs) + "}"


def swaps_yaml(swaps: Sequence[Swap], new: Mapping[str, Relaxation]) -> str:
    """Return the manifest's lines for some swaps, after those of the relaxations that are `new`."""
    lines = ["swaps:", *(f"  - {flow_mapping(**swap.model_dump())}" for swap in swaps)]
    return "\n".join([relaxations_yaml(new), *lines] if new else lines)


def removals_yaml(removals: Sequence[Removal]) -> str:
    """Return the manifest's lines for some removals."""
    return "\n".join(["removals:", *(f"  - {flow_mapping(**removal.model_dump())}" for removal in removals)])


def relaxations_yaml(relaxations: Mapping[str, Relaxation]) -> str:
    """Return the manifest's lines for some relaxations, which are given by name."""
    return "relaxations:" + "".join(
        f"\n  {yaml_scalar(name)}: {flow_mapping(**relaxation.model_dump(exclude_defaults=True))}"
        for name, relaxation in relaxations.items()
    )


def yaml_scalar(value: object) -> str:
    """Return a value as YAML, quoted where it could be misread."""
    if isinstance(value, Decimal):
        return show(value)
    if isinstance(value, str) and _SAFE_UNQUOTED.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)
