"""How sensitive the finals are to moving a bound, or to leaving out one held-out reference."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from pydantic import Field

from sgh_build.base.errors import BadInput
from sgh_build.base.values import EXACT, Model, Number
from sgh_build.study.rule import Rule
from sgh_build.study.rule.bounds import Limit, resolve_limits
from sgh_build.study.rule.pool import Pool
from sgh_build.study.rule.result import Selection
from sgh_build.study.rule.selection import Selector

# Takes a bound just past a value, whether or not the bound includes it.
_EPSILON = Decimal("1e-120")


class Effect(Model):
    """What a change does to the finals."""

    slots: list[int] = Field(description="The slots that get another final, or lose or gain a relaxation.")
    trouble: str | None = Field(description="What then keeps the rule from giving a result.")


class Margin(Model):
    """How far a bound can move in one direction, with every final staying as it is."""

    distance: Number
    effect: Effect


class BoundSensitivity(Model):
    """How far one bound can be tightened and loosened before a final changes."""

    limit: Limit
    tighter: Margin | None = Field(description="Null if no move this way changes a final.")
    looser: Margin | None


class Dependence(Model):
    """Finals that would change without one held-out field."""

    reference: str
    category: str
    bounds: list[Limit] = Field(description="The bounds that would move, with their new values.")
    effect: Effect


class Sensitivity(Model):
    """The margins of every bound, and the held-out references that finals depend on."""

    bounds: list[BoundSensitivity]
    single_fields: list[Dependence]


def sensitivity(rule: Rule, pool: Pool, selection: Selection) -> Sensitivity:
    """Work out how far each bound can move, and which single held-out references the finals depend on."""
    trials = _Trials(rule, pool, selection, Selector(rule, pool))
    return Sensitivity(
        bounds=[
            BoundSensitivity(limit=limit, tighter=trials.margin(limit, -1), looser=trials.margin(limit, 1))
            for limit in selection.limits
            if limit.filter not in rule.screen_filters
        ],
        single_fields=list(trials.without_each_field()),
    )


@dataclass(frozen=True)
class _Trials:
    """Reruns the rule under changed bounds, and compares the finals with the selection's."""

    rule: Rule
    pool: Pool
    selection: Selection
    selector: Selector

    def margin(self, limit: Limit, outward: int) -> Margin | None:
        """Return the least move of a bound that changes the finals: looser if `outward` is 1, tighter if -1.

        Only the places where the bound, or a relaxation of it, crosses a candidate need to be tried.
        """
        reaches = [Decimal(0)] + [
            relaxation.by
            for relaxation in self.rule.relaxations.values()
            if relaxation.by
            and (relaxation.category, relaxation.filter, relaxation.bound)
            == (limit.category, limit.filter, limit.bound)
        ]
        members = (entry for entry in self.pool.candidates if entry.category == limit.category)
        distances = {distance for entry in members if (distance := limit.distance(entry)) is not None}
        crossings = {
            EXACT.multiply(EXACT.subtract(distance, reach), outward)
            for distance in distances
            for reach in reaches
        }
        moves = sorted(move.copy_abs() for move in crossings if move >= 0)

        def effect(move: Decimal) -> Effect | None:
            moved = limit.model_copy(
                update={"value": limit.moved(EXACT.multiply(EXACT.add(move, _EPSILON), outward))}
            )
            return self._effect([moved if other is limit else other for other in self.selection.limits])

        first = bisect_left(moves, True, key=lambda move: effect(move) is not None)
        found = effect(moves[first]) if first < len(moves) else None
        return Margin(distance=moves[first], effect=found) if found else None

    def without_each_field(self) -> Iterator[Dependence]:
        present = {_place(limit): limit.value for limit in self.selection.limits}
        for field in self.pool.heldout:
            try:
                resolved = resolve_limits(
                    self.rule, [entry for entry in self.pool.heldout if entry is not field]
                )
            except BadInput:  # It was the only one.
                slots = [pick.slot for pick in self.selection.finals if pick.category == field.category]
                yield Dependence(
                    reference=field.id,
                    category=field.category,
                    bounds=[],
                    effect=Effect(slots=slots, trouble="no bound is left"),
                )
                continue
            limits = [limit for category in resolved.values() for limit in category]
            moved = [limit for limit in limits if limit.value != present[_place(limit)]]
            if moved and (effect := self._effect(limits)):
                yield Dependence(reference=field.id, category=field.category, bounds=moved, effect=effect)

    def _effect(self, limits: Sequence[Limit]) -> Effect | None:
        by_category = {
            category: [limit for limit in limits if limit.category == category]
            for category in self.rule.counts
        }
        try:
            _, finals, refusals = self.selector.picks(self.selector.walk(by_category), by_category)
        except BadInput:  # The walk went somewhere new, and reached a pair that no table holds.
            return Effect(slots=[], trouble="an undeclared pair is reached")
        is_short = len(finals) < len(self.selection.finals)
        slots = [pick.slot for pick in self.selection.finals_missing_from(finals)]
        trouble = "a category is short" if is_short else "a swap is refused" if refusals else None
        return Effect(slots=slots, trouble=trouble) if slots or trouble else None


def _place(limit: Limit) -> tuple[str, str, str]:
    return limit.category, limit.filter, limit.bound
