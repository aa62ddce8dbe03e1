"""How a step's recorded result differs from the one that an audit works out again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from sgh_build.base.differences import differences
from sgh_build.base.text import show
from sgh_build.parts.declaration import Part
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.steps import Step, content_key
from sgh_build.pipeline.steps.generate import Generate
from sgh_build.pipeline.steps.measure import ApplyFit
from sgh_build.pipeline.steps.screen import Search
from sgh_build.study.records.step_results import (
    FitRecord,
    GeneratedImage,
    MatchRecord,
    MeasuredValues,
    OverlaidImage,
    Result,
    ScreenRecord,
    StoredImage,
    TwinsRecord,
    UnreadableImage,
)

# Scores, shares and other details are no metrics, so no instrument states a tolerance for them.
_DETAIL_TOLERANCE = 0.01
_DIFFERENCES_SHOWN = 5


def mismatches(step: Step[Any], stored: Result, fresh: Result, driver: Driver) -> list[str]:
    """Return each way in which the two differ by more than their tolerance."""
    match stored, fresh, step:
        case UnreadableImage(), UnreadableImage(), _:
            return []
        case StoredImage(), StoredImage(), _:
            return list(_pixels(stored, fresh))
        case GeneratedImage(), GeneratedImage(), Generate():
            return list(_made(step, stored, fresh, driver))
        case OverlaidImage(), OverlaidImage(), _:
            return [*_pixels(stored.image, fresh.image), *_json(stored, fresh, exclude={"image"})]
        case FitRecord(), FitRecord(), _:
            return []  # `Refits` judges these.
        case MeasuredValues(), MeasuredValues(), _ if step.uses:
            return list(_values(step.uses.part, stored, fresh))
        case ScreenRecord(), ScreenRecord(), Search():
            return list(_screens(step, stored, fresh))
        case TwinsRecord(), TwinsRecord(), _:
            return [*_json(stored, fresh, exclude={"matches"}), *_twins(stored, fresh)]
    return _json(stored, fresh)


def _json(stored: Result, fresh: Result, **chosen: Any) -> list[str]:
    one, other = (result.model_dump(mode="json", **chosen) for result in (stored, fresh))
    found = list(differences(one, other, within=_DETAIL_TOLERANCE))[:_DIFFERENCES_SHOWN]
    return [difference.tell("on record", "when worked out again") for difference in found]


def _pixels(stored: StoredImage, fresh: StoredImage) -> Iterator[str]:
    if stored.pixel_sha256 != fresh.pixel_sha256:
        yield "made again, it has other pixels than those on record"


def _made(step: Generate, stored: GeneratedImage, fresh: GeneratedImage, driver: Driver) -> Iterator[str]:
    if stored.image.pixel_sha256 != fresh.image.pixel_sha256:
        generator = step.configured.start(step.configured.part.create)
        remade = Driver.image(driver, fresh.image).pixels()
        if not generator.same_image(driver.image(stored.image).pixels(), remade):
            yield from _pixels(stored.image, fresh.image)
    if (stored.label_map and stored.label_map.pixel_sha256) != (
        fresh.label_map and fresh.label_map.pixel_sha256
    ):
        yield "made again, it has another label map"
    yield from _json(stored, fresh, exclude={"image", "label_map", "recipe"})


def _values(part: Part, stored: MeasuredValues, fresh: MeasuredValues) -> Iterator[str]:
    yield from _numbers(part, stored, fresh)
    yield from _json(stored, fresh, exclude={"values"})


def _numbers(part: Part, stored: MeasuredValues, fresh: MeasuredValues) -> Iterator[str]:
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
    yield from _values(step.configured.part, stored.measured, fresh.measured)
    yield from _json(stored, fresh, include={"references", "screened_share", "failure"})
    for match in _without_counterpart(fresh.matches, stored.matches):
        yield (
            f"it finds {'a copy of' if match.is_copy else 'a match with'} {match.reference} that is not "
            "on record"
        )
    for match in _without_counterpart(stored.matches, fresh.matches):
        yield f"it does not find the recorded match with {match.reference}"
    # The nearest innocent places only illustrate, and an approximate search may find others on another CPU.
    known = step.library.rows
    if any(match.reference not in known or match.fails or match.is_copy for match in stored.nearest):
        yield "one of the nearest places on record is a finding, or is in no reference"


def _twins(stored: TwinsRecord, fresh: TwinsRecord) -> Iterator[str]:
    by_name: dict[str, tuple[list[MatchRecord], list[MatchRecord]]] = {}
    for side, record in enumerate((stored, fresh)):
        for name, match in record.matches:
            by_name.setdefault(name, ([], []))[side].append(match)
    for name, (recorded, found) in by_name.items():
        for match in _without_counterpart(found, recorded):
            yield f"it finds that {name} is a twin of {match.reference}, which is not on record"
        for match in _without_counterpart(recorded, found):
            yield f"it does not find that {name} is a twin of {match.reference}, as is on record"


def _without_counterpart(matches: Sequence[MatchRecord], others: Sequence[MatchRecord]) -> list[MatchRecord]:
    def same(one: MatchRecord, other: MatchRecord) -> bool:
        (x, y, width, height), (left, top, wide, high) = one.candidate_box, other.candidate_box
        overlap = x < left + wide and left < x + width and y < top + high and top < y + height
        alike = (one.reference, one.is_copy, one.fails) == (other.reference, other.is_copy, other.fails)
        return alike and overlap and abs(one.score - other.score) <= _DETAIL_TOLERANCE

    return [match for match in matches if not any(same(match, other) for other in others)]


class Refits:
    """The fits that an audit has made again, by which it judges the stored ones.

    Two sound fits can differ in form, as when an axis points the other way. So only their plain numbers are
    compared, and the rest is judged by the values that they give each image.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_stored_key: dict[str, FitRecord] = {}

    def drift(self, step: Step[Any], stored: Result, fresh: Result) -> list[str]:
        """Return where a new fit disagrees with the stored one, at a step that makes or applies it."""
        match stored, fresh, step:
            case FitRecord(), FitRecord(), _:
                self._by_stored_key[content_key(stored.fit)] = fresh
                entries = (*stored.fit.items(), *fresh.fit.items())
                plain = {name for name, value in entries if isinstance(value, int | float)}
                return _json(stored, fresh, include={"fit": plain})
            case MeasuredValues(), _, ApplyFit() if refit := self._by_stored_key.get(step.fitted_key):
                problems = _numbers(
                    step.configured.part, stored, replace(step, fitted=refit).run(self._store)
                )
                return [f"by a new fit on the same references, {problem}" for problem in problems]
        return []
