"""The order in which finals are numbered."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from sgh_build.files.digests import digest_bytes, digest_json
from sgh_build.records.provenance import Provenance

_ATTEMPTS = 64
"""At worst one shuffle in three is free of flaws, so this many all but never miss one."""


def neutral_order(project: str, finals: Sequence[Provenance]) -> list[Provenance]:
    """A shuffle of `finals`, which come in slot order, that shows neither their rank nor their category.

    The shuffles are drawn from the project's name and the set of ids, which a package does not hold.
    They take nothing from slots or categories, so even a right guess of those names does not undo them.
    """
    flawed = []
    for order in _shuffles(digest_json([project, sorted(final.id for final in finals)]), finals):
        if not any(_flaws(order)):
            return order
        flawed.append(order)
    return min(flawed, key=_flaws)


def _shuffles(key: str, finals: Sequence[Provenance]) -> Iterator[list[Provenance]]:
    for attempt in range(_ATTEMPTS):
        lots = {it.slot: digest_bytes(f"{key} {attempt} {it.image.pixel_sha256}".encode()) for it in finals}
        yield sorted(finals, key=lambda final: lots[final.slot])


def _flaws(order: Sequence[Provenance]) -> tuple[bool, bool, bool]:
    """The worst first: slot order, each category in one run, slot order backwards."""
    slots = [final.slot for final in order]
    categories = len({final.category for final in order})
    runs = len(list(groupby(final.category for final in order)))
    is_grouped = 1 < categories < len(order) and runs == categories
    return slots == sorted(slots), is_grouped, slots == sorted(slots, reverse=True)
