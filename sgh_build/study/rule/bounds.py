"""The filters' bounds with their numbers filled in, and which candidates pass them."""

import operator
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TypeAlias

from sgh_build.base.errors import BadInput
from sgh_build.base.text import counted, show
from sgh_build.base.values import EXACT, Model, Number
from sgh_build.study.rule import HeldoutBound, Relaxation, Rule, Side
from sgh_build.study.rule.pool import PoolEntry

_COMPARISONS = {"min": operator.ge, "max": operator.le, "above": operator.gt, "below": operator.lt}
SYMBOLS = {"min": "≥", "max": "≤", "above": ">", "below": "<"}


def within(value: Decimal | None, side: Side, bound: Decimal) -> bool:
    """Return whether a value keeps a bound. A missing value keeps none."""
    return value is not None and bool(_COMPARISONS[side](value, bound))


def _is_upper(side: Side) -> bool:
    return side in ("max", "below")


class Limit(Model):
    """One bound of one filter in one category."""

    category: str
    filter: str
    metric: str
    bound: Side
    value: Number
    source: HeldoutBound | None = None
    heldout_fields: int = 0

    def keeps(self, entry: PoolEntry) -> bool:
        return within(entry.number(self.metric), self.bound, self.value)

    def distance(self, entry: PoolEntry) -> Decimal | None:
        """Return how far outside the bound an entry lies: negative inside it, None without a value."""
        value = entry.number(self.metric)
        if value is None:
            return None
        over = EXACT.subtract(value, self.value)
        return over if _is_upper(self.bound) else EXACT.minus(over)

    def moved(self, by: Decimal) -> Decimal:
        """Return the bound's value after it is loosened by `by`."""
        return EXACT.add(self.value, by) if _is_upper(self.bound) else EXACT.subtract(self.value, by)

    def __str__(self) -> str:
        return f"{self.metric} {SYMBOLS[self.bound]} {show(self.value)}"

    @property
    def origin(self) -> str:
        """Where the bound's value comes from, in words."""
        if self.source is None:
            return "stated in the manifest"
        factor = "" if self.source.times is None else f"{show(self.source.times)} × "
        return f"{factor}{self.source.statistic} of {counted(self.heldout_fields, 'held-out field')}"


Limits: TypeAlias = Mapping[str, Sequence[Limit]]
"""By category, in filter order."""


def resolve_limits(rule: Rule, heldout: Sequence[PoolEntry]) -> Limits:
    """Work out every filter's bounds in every category, from the held-out references where they are named."""
    limits: dict[str, list[Limit]] = {category: [] for category in rule.counts}
    problems = []
    for category in rule.counts:
        fields = [entry for entry in heldout if entry.category == category]
        for name, check in rule.criteria.filters.items():
            if not check.applies_to(category):
                continue
            real = sorted(value for entry in fields if (value := entry.number(check.metric)) is not None)
            if check.uses_heldout and not real:
                problems.append(
                    f"filter '{name}' takes a bound from the held-out references of '{category}', but none "
                    f"has a value of {check.metric}. Add such references, or state the bound as a number."
                )
                continue
            limits[category] += [
                Limit(category=category, filter=name, metric=check.metric, bound=side, value=bound)
                if isinstance(bound, Decimal)
                else Limit(
                    category=category,
                    filter=name,
                    metric=check.metric,
                    bound=side,
                    value=heldout_value(bound, real),
                    source=bound,
                    heldout_fields=len(real),
                )
                for side, bound in check.bounds()
            ]
    if problems:
        raise BadInput(*problems)
    return limits


def heldout_value(bound: HeldoutBound, ascending: Sequence[Decimal]) -> Decimal:
    """Return a bound's value, given the held-out references' values in ascending order."""
    if bound.q is not None:
        value = quantile(ascending, bound.q)
    else:
        value = {"min": ascending[0], "max": ascending[-1], "median": median(ascending)}[bound.heldout]
    return value if bound.times is None else EXACT.multiply(value, bound.times)


def quantile(ascending: Sequence[Decimal], q: Decimal) -> Decimal:
    """Return the exact quantile of values that are already sorted, by NumPy's default method, `linear`."""
    whole, part = EXACT.divmod(EXACT.multiply(q, len(ascending) - 1), 1)
    below = ascending[int(whole)]
    if not part:
        return below
    return EXACT.normalize(EXACT.fma(part, EXACT.subtract(ascending[int(whole) + 1], below), below))


def median(ascending: Sequence[Decimal]) -> Decimal:
    """Return the exact median of values that are already sorted."""
    middle = len(ascending) // 2
    return EXACT.divide(EXACT.add(ascending[middle], ascending[~middle]), 2)


def failed_limits(entry: PoolEntry, limits: Sequence[Limit]) -> list[Limit]:
    return [limit for limit in limits if not limit.keeps(entry)]


def relaxed_limit(relaxation: Relaxation, limits: Sequence[Limit]) -> Limit:
    """Return the limit that a relaxation loosens."""
    return next(
        limit for limit in limits if (limit.filter, limit.bound) == (relaxation.filter, relaxation.bound)
    )


def admits(relaxation: Relaxation, entry: PoolEntry, limits: Sequence[Limit]) -> bool:
    """Return whether an entry fails only the relaxation's bound, and by no more than it allows."""
    if entry.category != relaxation.category:
        return False
    limit = relaxed_limit(relaxation, limits)
    value = entry.number(limit.metric)
    if value is None or limit.keeps(entry):
        return False
    if not all(other.keeps(entry) for other in limits if other is not limit):
        return False
    return relaxation.by is None or within(value, limit.bound, limit.moved(relaxation.by))
