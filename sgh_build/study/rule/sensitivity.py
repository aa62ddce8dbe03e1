"""How sensitive the finals are to moving a bound, or to leaving out one held-out reference."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from pydantic import Field

from sgh_build.base.errors import BadInput
from sgh_build.base.values import EXACT, Model, Number
from sgh_build.study.rule import Rule
from sgh_build.study.rule.bounds import Limit, heldout_value
from sgh_build.study.rule.pool import Pool, PoolEntry
from sgh_build.study.rule.result import Pick, Selection
from sgh_build.study.rule.selection import Selector, TooManyFinals

# Takes a bound just past a value, whether or not the bound includes it.
_EPSILON = Decimal("1e-120")


class Effect(Model):
    """What a change does to the finals."""

    slots: list[int] = Field(
        description="The slots that get another final, or lose or gain a relaxation. With `count: all`, "
        "those whose finals drop out."
    )
    added: int = Field(0, description="How many finals come into the categories with `count: all`.")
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

        @cache
        def effect(move: Decimal) -> Effect | None:
            moved = limit.model_copy(
                update={"value": limit.moved(EXACT.multiply(EXACT.add(move, _EPSILON), outward))}
            )
            return self._effect([moved if other is limit else other for other in self.selection.limits])

        first = _first_index(moves, lambda move: effect(move) is not None)
        found = effect(moves[first]) if first < len(moves) else None
        return Margin(distance=moves[first], effect=found) if found else None

    def without_each_field(self) -> Iterator[Dependence]:
        real = {limit: self._heldout_values(limit) for limit in self.selection.limits if limit.source}

        # Most fields move the bounds in one of a few ways.
        @cache
        def effect(moved: tuple[Limit, ...]) -> Effect | None:
            by_place = {_place(limit): limit for limit in moved}
            return self._effect([by_place.get(_place(limit), limit) for limit in self.selection.limits])

        for field in self.pool.heldout:
            own = [
                limit
                for limit in real
                if limit.category == field.category and field.number(limit.metric) is not None
            ]
            if any(limit.heldout_fields == 1 for limit in own):
                slots = [pick.slot for pick in self.selection.finals if pick.category == field.category]
                no_bound = Effect(slots=slots, trouble="no bound is left")
                yield Dependence(reference=field.id, category=field.category, bounds=[], effect=no_bound)
                continue
            moved = [
                new for limit in own if (new := _without(field, limit, real[limit])).value != limit.value
            ]
            if moved and (found := effect(tuple(moved))):
                yield Dependence(reference=field.id, category=field.category, bounds=moved, effect=found)

    def _heldout_values(self, limit: Limit) -> list[Decimal]:
        fields = (field for field in self.pool.heldout if field.category == limit.category)
        return sorted(value for field in fields if (value := field.number(limit.metric)) is not None)

    def _effect(self, limits: Sequence[Limit]) -> Effect | None:
        by_category = {
            category: [limit for limit in limits if limit.category == category]
            for category in self.rule.counts
        }
        try:
            walks = self.selector.walk(by_category)
            picks = self.selector.picks(walks, by_category)
        except TooManyFinals:
            return Effect(slots=[], trouble="there are too many finals")
        except BadInput:  # The walk went somewhere new, and reached a pair that no table holds.
            return Effect(slots=[], trouble="an undeclared pair is reached")
        is_short = any(walk.short_by for walk in walks)
        # A short category stops every swap, which says nothing about the slots of other categories.
        present = self._by_position(self.selection.before_swaps if is_short else self.selection.finals)
        changed = self._by_position(picks.before_swaps if is_short else picks.finals)
        slots = [pick.slot for position, pick in present.items() if position not in changed]
        added = sum(self.rule.takes_all(changed[position].category) for position in changed.keys() - present)
        trouble = "a category is short" if is_short else "a swap is refused" if picks.refusals else None
        return Effect(slots=slots, added=added, trouble=trouble) if slots or added or trouble else None

    def _by_position(self, picks: Sequence[Pick]) -> dict[tuple[str, str | None, int], Pick]:
        """Key picks by id, relaxation and place in their category, which is 0 under `count: all`."""
        first = {pick.category: pick.slot for pick in reversed(picks)}
        places = (
            0 if self.rule.takes_all(pick.category) else pick.slot - first[pick.category] for pick in picks
        )
        return {(pick.id, pick.relaxation, place): pick for pick, place in zip(picks, places, strict=True)}


def _first_index(moves: Sequence[Decimal], changes: Callable[[Decimal], bool]) -> int:
    """Return the index of the first move that changes something, or the number of moves if none does.

    Small moves are tried first, since a large one can admit thousands of candidates that need screening.
    """
    end = 1
    while end < len(moves) and not changes(moves[end - 1]):
        end *= 2
    return bisect_left(moves, True, end // 2, min(end, len(moves)), key=changes)


def _without(field: PoolEntry, limit: Limit, ascending: list[Decimal]) -> Limit:
    """Return a held-out bound as it would be without one of the fields whose values are `ascending`."""
    value = field.number(limit.metric)
    assert limit.source is not None
    assert value is not None
    place = bisect_left(ascending, value)
    rest = ascending[:place] + ascending[place + 1 :]
    return limit.model_copy(update={"value": heldout_value(limit.source, rest), "heldout_fields": len(rest)})


def _place(limit: Limit) -> tuple[str, str, str]:
    return limit.category, limit.filter, limit.bound
