"""Whether a step's result on record is the one that it gives now."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from sgh_build.parts.declaration import Part
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.generating import Generate
from sgh_build.pipeline.instrument_steps import ApplyFit
from sgh_build.pipeline.screening import Search
from sgh_build.pipeline.step import Step
from sgh_build.records.differences import differences
from sgh_build.records.results import (
    Drawn,
    Fitted,
    Made,
    MatchRecord,
    Measured,
    Result,
    ScreenRecord,
    Stored,
    Unreadable,
)
from sgh_build.values import show

# Scores, shares and other details are no metrics, so no instrument states a tolerance for them.
_DETAIL_TOLERANCE = 0.01
_DIFFERENCES_SHOWN = 5


def mismatches(step: Step[Any], stored: Result, fresh: Result, driver: Driver) -> list[str]:
    """Each way in which the two differ by more than their tolerance."""
    match stored, fresh, step:
        case Unreadable(), Unreadable(), _:
            return []
        case Stored(), Stored(), _:
            return list(_pixels(stored, fresh))
        case Made(), Made(), Generate():
            return list(_made(step, stored, fresh, driver))
        case Drawn(), Drawn(), _:
            return [*_pixels(stored.image, fresh.image), *_json(stored, fresh, exclude={"image"})]
        case Fitted(), Fitted(), _:
            return _fits(stored, fresh)
        case Measured(), Measured(), _ if step.uses:
            return list(_values(step.uses.part, stored, fresh))
        case ScreenRecord(), ScreenRecord(), Search():
            return list(_screens(step, stored, fresh))
    return _json(stored, fresh)


def _json(stored: Result, fresh: Result, **chosen: Any) -> list[str]:
    one, other = (result.model_dump(mode="json", **chosen) for result in (stored, fresh))
    found = list(differences(one, other, within=_DETAIL_TOLERANCE))[:_DIFFERENCES_SHOWN]
    return [difference.tell("on record", "when worked out again") for difference in found]


def _pixels(stored: Stored, fresh: Stored) -> Iterator[str]:
    if stored.pixel_sha256 != fresh.pixel_sha256:
        yield "made again, it has other pixels than those on record"


def _made(step: Generate, stored: Made, fresh: Made, driver: Driver) -> Iterator[str]:
    if stored.image.pixel_sha256 != fresh.image.pixel_sha256:
        generator = step.tool.start(step.tool.part.create)
        remade = Driver.image(driver, fresh.image).pixels()
        if not generator.same_image(driver.image(stored.image).pixels(), remade):
            yield from _pixels(stored.image, fresh.image)
    if (stored.label_map and stored.label_map.pixel_sha256) != (
        fresh.label_map and fresh.label_map.pixel_sha256
    ):
        yield "made again, it has another label map"
    yield from _json(stored, fresh, exclude={"image", "label_map", "recipe"})


def _values(part: Part, stored: Measured, fresh: Measured) -> Iterator[str]:
    yield from _numbers(part, stored, fresh)
    yield from _json(stored, fresh, exclude={"values"})


def _numbers(part: Part, stored: Measured, fresh: Measured) -> Iterator[str]:
    for metric in part.metrics:
        one, other = stored.values.get(metric.name), fresh.values[metric.name]
        apart = (
            one != other
            if one is None or other is None
            else abs(one - other) > Decimal(str(metric.tolerance))
        )
        if apart:
            yield (
                f"{metric.name} is {show(one)} on record, and {show(other)} when worked out again "
                f"(tolerance {metric.tolerance:g})"
            )
    if stored.values.keys() != fresh.values.keys():
        yield "the record does not hold the metrics that this instrument gives"


def _screens(step: Search, stored: ScreenRecord, fresh: ScreenRecord) -> Iterator[str]:
    yield from _values(step.tool.part, stored.measured, fresh.measured)
    yield from _json(stored, fresh, include={"references", "screened_share", "failure"})
    for match in _without_counterpart(fresh.matches, stored.matches):
        yield (
            f"it finds {'a copy of' if match.is_copy else 'a match with'} {match.reference} that is not "
            "on record"
        )
    for match in _without_counterpart(stored.matches, fresh.matches):
        yield f"it does not find the recorded match with {match.reference}"
    # The nearest innocent places only illustrate, and an approximate search may find others on another CPU.
    known = {reference.id for reference in step.library.references}
    if any(it.reference not in known or it.fails or it.is_copy for it in stored.nearest):
        yield "one of the nearest places on record is a finding, or is in no reference"


def _without_counterpart(matches: Sequence[MatchRecord], others: Sequence[MatchRecord]) -> list[MatchRecord]:
    def same(one: MatchRecord, other: MatchRecord) -> bool:
        (x, y, width, height), (left, top, wide, high) = one.candidate_box, other.candidate_box
        overlap = x < left + wide and left < x + width and y < top + high and top < y + height
        alike = (one.reference, one.is_copy, one.fails) == (other.reference, other.is_copy, other.fails)
        return alike and overlap and abs(one.score - other.score) <= _DETAIL_TOLERANCE

    return [match for match in matches if not any(same(match, other) for other in others)]


def _fits(stored: Fitted, fresh: Fitted) -> list[str]:
    """Only their plain numbers. Axes may point either way, so the rest is judged by what the fits give."""
    plain = {
        name for fit in (stored.fit, fresh.fit) for name, it in fit.items() if isinstance(it, int | float)
    }
    return _json(stored, fresh, include={"fit": plain})


def drift(step: ApplyFit, stored: Measured, refit: Fitted, driver: Driver) -> list[str]:
    """Where a new fit on the same references judges an image otherwise than the stored one."""
    fresh = replace(step, fitted=refit).run(driver.store)
    return [f"by a new fit on the same references, {it}" for it in _numbers(step.tool.part, stored, fresh)]
