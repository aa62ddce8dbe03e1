"""The selection rule as a manifest states it. The whole package is pure: no files, clock or console."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from sgh_build.base.text import show
from sgh_build.base.values import Model, Number, Text

Side: TypeAlias = Literal["min", "max", "above", "below"]
SIDES: tuple[Side, ...] = ("min", "above", "max", "below")


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Names: TypeAlias = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]
"""A list, where one item may stand alone."""


class HeldoutBound(Model):
    """A bound taken from the category's held-out references."""

    heldout: Literal["min", "max", "median"] = Field(description="The statistic. Blanks are ignored.")
    times: Number | None = Field(None, description="A factor on it.")


class Filter(Model):
    """Bounds on one metric. A missing value passes none."""

    metric: Text = Field(description="A column of the candidates' table, or a metric to measure.")
    min: Number | HeldoutBound | None = Field(None, description="At least this.")
    max: Number | HeldoutBound | None = Field(None, description="At most this.")
    above: Number | HeldoutBound | None = Field(None, description="More than this.")
    below: Number | HeldoutBound | None = Field(None, description="Less than this.")
    categories: Names | None = Field(None, description="Where it applies. Default: all.")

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
    """A condition on a candidate against those already taken. One of distinct, at_most and pairwise."""

    distinct: Text | None = Field(None, description="A field that no two may share. Blanks never clash.")
    at_most: int | None = Field(None, ge=0, description="How many may match `where`.")
    where: dict[str, Names] = Field({}, description="Fields, each with the value or values that match.")
    pairwise: Text | None = Field(None, description="A pairwise metric, with any of the four bounds.")
    min: Number | None = Field(None, description="At least this.")
    max: Number | None = Field(None, description="At most this.")
    above: Number | None = Field(None, description="More than this.")
    below: Number | None = Field(None, description="Less than this.")
    scope: Literal["category", "package"] = Field("category", description="Which finals it looks at.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if [self.distinct, self.at_most, self.pairwise].count(None) != 2:
            raise ValueError("a constraint takes exactly one of distinct, at_most and pairwise")
        if (self.pairwise is not None) != any(self.bounds()):
            raise ValueError("pairwise needs one of min, max, above and below, and no other kind takes them")
        if (self.at_most is not None) != bool(self.where):
            raise ValueError("at_most and where go together, as in {at_most: 1, where: {arm: bag}}")
        return self

    def bounds(self) -> Iterator[tuple[Side, Number]]:
        return ((side, bound) for side in SIDES if (bound := getattr(self, side)) is not None)


class RankStep(Model):
    """One sort key. Missing and unlisted values go last."""

    by: Text = Field(description="A metric or a field.")
    order: Literal["ascending", "descending"] | list[str] = Field(
        description="A direction, or the values from best to worst."
    )


class Criteria(Model):
    """What a final must pass, and which candidates come first."""

    filters: dict[str, Filter] = Field({}, description="Applied in order.")
    constraints: dict[str, Constraint] = Field({}, description="Tried in order.")
    rank: list[RankStep] = Field([], description="The id breaks the last tie.")


class Reject(Model):
    """A candidate that the walk skips. It can move slots: after review, use a swap."""

    candidate: Text = Field(description="Its id.")
    reason: Text = Field(description="Why.")


class Relaxation(Model):
    """Leave to pass one bound, used only if the category is short or a swap names it."""

    category: Text = Field(description="Where it applies.")
    filter: Text = Field(description="The filter's name.")
    bound: Side = Field(description="Which of the filter's bounds.")
    by: Number | None = Field(None, description="Move the bound outward by this much, and walk by rank.")
    until_filled: bool = Field(False, description="Admit any distance, and walk nearest the bound first.")
    reason: Text = Field(description="Why.")

    @model_validator(mode="after")
    def _has_one_reach(self) -> Self:
        if (self.by is not None) == self.until_filled:
            raise ValueError("a relaxation takes either `by: X` or `until_filled: true`")
        if self.by is not None and self.by <= 0:
            raise ValueError("`by` is a distance above 0, also for a lower bound")
        return self


class Swap(Model):
    """Replaces one final and moves no other."""

    slot: int = Field(ge=1, description="The slot.")
    out: Text = Field(description="The id that holds it now.")
    incoming: Text = Field(alias="in", description="The id that takes it.")
    under: Text | None = Field(None, description="The relaxation that admits it, if it fails a bound.")
    reason: Text = Field(description="Why.")


@dataclass(frozen=True, kw_only=True)
class Rule:
    """All that decides the finals, apart from the pool."""

    counts: Mapping[str, int]
    """How many finals each category needs, in slot order."""
    criteria: Criteria
    rejects: Sequence[Reject] = ()
    relaxations: Mapping[str, Relaxation]
    swaps: Sequence[Swap] = ()
    firm: Collection[str] = ()
    """The filters that keep patients' tissue out. No message suggests relaxing one."""


REASON_WANTED = "Say why here."
# Editors and other tools would read these words, and anything that starts with a digit, as no text.
_SAFE_UNQUOTED = re.compile(r"(?!(null|true|false|yes|no|on|off)$)[a-z][a-z0-9_./-]*", re.IGNORECASE)


def placeholder_problem(reason: str) -> str | None:
    """Why a reason cannot be taken, if it is still the one that a pasted line comes with."""
    if re.findall(r"\w+", reason.casefold()) != re.findall(r"\w+", REASON_WANTED.casefold()):
        return None
    return f"'{REASON_WANTED}' is only a placeholder. Write your own reason in its place."


def flow_mapping(**keys: object) -> str:
    return (
        "{"
        + ", ".join(f"{key}: {yaml_scalar(value)}" for key, value in keys.items() if value is not None)
        + "}"
    )


def swap_yaml(swap: Swap, new: Relaxation | None = None) -> str:
    """A swap, after the relaxation that it names if that is `new`."""
    swaps = f"swaps:\n  - {flow_mapping(**swap.model_dump())}"
    return f"{relaxation_yaml(str(swap.under), new)}\n{swaps}" if new else swaps


def relaxation_yaml(name: str, relaxation: Relaxation) -> str:
    return (
        f"relaxations:\n  {yaml_scalar(name)}: {flow_mapping(**relaxation.model_dump(exclude_defaults=True))}"
    )


def yaml_scalar(value: object) -> str:
    if isinstance(value, Decimal):
        return show(value)
    return (
        value
        if isinstance(value, str) and _SAFE_UNQUOTED.fullmatch(value)
        else json.dumps(value, ensure_ascii=False)
    )
