"""The rank order of candidates."""

from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from sgh_build.rule.model import RankStep
from sgh_build.rule.pool import Entry, Value, identity


def ranked(entries: Iterable[Entry], steps: Sequence[RankStep]) -> list[Entry]:
    """Best first. Stable sorts from the last step to the first let each step break the ties before it."""
    order = sorted(entries, key=attrgetter("id"))
    for step in reversed(steps):
        keyed = list(zip(_keys(order, step), order, strict=True))
        present = [pair for pair in keyed if pair[0] is not None]
        present.sort(key=itemgetter(0), reverse=step.order == "descending")
        order = [entry for _, entry in present] + [entry for key, entry in keyed if key is None]
    return order


def _keys(entries: Sequence[Entry], step: RankStep) -> list[Any]:
    if isinstance(step.order, list):
        listed = [identity(value) for value in step.order]
        places: dict[Value, int] = {value: listed.index(value) for value in listed if value is not None}
        return [places.get(entry.identity(step.by)) for entry in entries]
    return [None if (value := entry.values.get(step.by)) == "" else value for entry in entries]
