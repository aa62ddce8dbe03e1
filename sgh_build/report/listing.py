"""Chooses the finals that a report lists and pictures, where it cannot show them all."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

from sgh_build.base.document import ROWS_SHOWN
from sgh_build.base.statistics import spread
from sgh_build.base.text import from_each_group
from sgh_build.gates.evidence import next_category
from sgh_build.screens import LIKENESS
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import MatchRecord, ScreenRecord, detail

_LISTED = 24
_REMARKABLE = 16
_NEAREST_MISSES = 4
"""How many are shown for each screen."""


def listed_finals(finals: Sequence[Provenance]) -> dict[int, str]:
    """Return the slots to list, each with the reason. A few finals are all listed, and need none.

    Of many, those with each reason are taken in turn, so that every reason and category is shown.
    """
    if len(finals) <= ROWS_SHOWN:
        return {final.slot: "" for final in finals}
    reasons: dict[int, str] = {}
    for final, reason in _remarkable(finals):
        reasons.setdefault(final.slot, reason)
    listed = dict(from_each_group(list(reasons.items()), _REMARKABLE, itemgetter(1)))
    for final in _examples(finals, _LISTED - len(listed)):
        listed.setdefault(final.slot, reasons.get(final.slot, "an example"))
    return dict(sorted(listed.items()))


def _remarkable(finals: Sequence[Provenance]) -> Iterator[tuple[Provenance, str]]:
    """Yield the finals that a reader should look at, each with a reason. The gravest reasons come first."""
    for outcome, verb in (("failed", "fails"), ("allowed", "is allowed")):
        for final in finals:
            names = (name for name, result in final.checks.items() if result.outcome == outcome)
            yield from ((final, f"{verb} '{name}'") for name in names)
    for final in finals:
        for name, record in final.screens.items():
            if record.matches and name != LIKENESS.name:
                yield final, f"a finding of {name}"
        if final.swap:
            yield final, "swapped in"
        if final.relaxation:
            yield final, f"taken under {final.relaxation.concession.relaxation}"
        if next_category(final):
            yield final, "more like another category"
        yield from ((final, f"carries {overlay.name}") for overlay in final.overlays)
    links = [(match.score, final) for final in finals for match in final.screens[LIKENESS.name].matches]
    yield from ((final, "linked to a patient") for _, final in sorted(links, key=itemgetter(0), reverse=True))
    for name in dict.fromkeys(name for final in finals for name in final.screens if name != LIKENESS.name):
        yield from ((final, f"a nearest miss of {name}") for final in nearest_misses(finals, name))


def _examples(finals: Sequence[Provenance], count: int) -> Iterator[Provenance]:
    """Yield about `count` finals, at even steps through each category's slots, and so through its ranking."""
    by_category: dict[str, list[Provenance]] = {}
    for final in finals:
        by_category.setdefault(final.category, []).append(final)
    for own in by_category.values():
        yield from (own[place] for place in spread(len(own), max(count // len(by_category), 1)))


def nearest_misses(finals: Sequence[Provenance], screen: str) -> list[Provenance]:
    """Return the finals that a screen could judge, and that came closest to a finding without one."""
    margins = [
        (nearest.score - (detail(record.measured.details, "line", float) or 0), final)
        for final in finals
        if (record := final.screens.get(screen)) and not (record.matches or record.unmeasurable)
        if (nearest := nearest_place(record))
    ]
    return [final for _, final in sorted(margins, key=itemgetter(0), reverse=True)[:_NEAREST_MISSES]]


def nearest_place(record: ScreenRecord) -> MatchRecord | None:
    """Return the place with the highest score below a screen's threshold."""
    return max(record.nearest, key=lambda match: match.score, default=None)
