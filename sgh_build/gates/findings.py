"""The evidence that a signer is shown. No signature binds it, so it can be reworded freely."""

from collections.abc import Iterator

from sgh_build.records.checks import LOOKED_FOR, CheckName, CheckResult
from sgh_build.records.history import History
from sgh_build.records.lock import Lock
from sgh_build.records.provenance import Provenance
from sgh_build.records.results import ScreenRecord
from sgh_build.rule.limits import Limit
from sgh_build.screens.plausibility import PLAUSIBILITY
from sgh_build.values import counted, percent, show, slots

_VALUES_SHOWN = 8
"""Of dozens. A provenance lists those that the rule uses first."""
_SIDES = {"min": "at least", "max": "at most", "above": "above", "below": "below"}


def image_evidence(final: Provenance) -> Iterator[str]:
    yield f"Candidate {final.id}, of arm {final.arm}."
    if measured := _values(final, "measured"):
        more = len(measured) - _VALUES_SHOWN
        rest = f", and {more} more in its provenance" if more > 0 else ""
        yield f"Measured: {', '.join(measured[:_VALUES_SHOWN])}{rest}."
    for name, screen in final.screens.items():
        if name != PLAUSIBILITY.name:  # It searches nothing, and the cautions tell of all but its pass.
            yield f"Screen {name}: {screen_summary(screen)}"
    yield from image_cautions(final)


def screen_summary(screen: ScreenRecord) -> str:
    if screen.failure:
        return f"It fails, since {screen.failure}."
    if not screen.matches and all(value is None for value in screen.measured.values.values()):
        return f"Not measurable, since {screen.unmeasurable}."
    return (
        f"{counted(len(screen.matches), 'match', 'matches')} among "
        f"{counted(screen.references, 'real field')}, in a search of "
        f"{percent(screen.screened_share)} of the image."
    )


def image_cautions(final: Provenance) -> Iterator[str]:
    """The evidence that no signer should miss."""
    yield from (_check_caution(*check, "this image") for check in _not_passed(final))
    yield from _assumed_scale(final)
    if declared := _values(final, "declared"):
        yield f"Only declared, not measured: {', '.join(declared)}."
    if final.relaxation:
        made = final.relaxation.concession
        yield (
            f"It fails the author's own rule: {made.limit.metric} is {show(made.value)}, and should be "
            f"{bound_in_words(made.limit)}. It was let in because: {final.relaxation.reason}"
        )
    if final.swap:
        yield f"It replaces an earlier image, {final.swap.out}, because: {final.swap.reason}"


def _not_passed(final: Provenance) -> Iterator[tuple[CheckName, CheckResult]]:
    return ((name, result) for name, result in final.checks.items() if result.outcome != "passed")


def _check_caution(check: CheckName, result: CheckResult, images: str) -> str:
    if result.outcome == "not measurable":
        return f"Not measurable: nothing rules out {LOOKED_FOR[check]} in {images}, since {result.evidence}."
    failure = f"An automatic check fails {images}, since {result.evidence}."
    return f"{failure} The author allows that, because: {result.reason}" if result.reason else failure


def _assumed_scale(final: Provenance) -> Iterator[str]:
    if final.assumed_scales:
        yield (
            f"The scale of {counted(final.assumed_scales, 'real field')} is not on record. It was assumed to "
            f"be {final.image.um_per_px:g} µm/px, so sizes in them may mislead."
        )


def bound_in_words(limit: Limit) -> str:
    return f"{_SIDES[limit.bound]} {show(limit.value)}"


def package_evidence(lock: Lock) -> Iterator[str]:
    finals = lock.finals
    alike: dict[tuple[CheckName, CheckResult], list[int]] = {}
    for final in finals:
        for check in _not_passed(final):
            alike.setdefault(check, []).append(final.slot)
    yield from (_check_caution(*check, slots(numbers)) for check, numbers in alike.items())
    yield from _assumed_scale(finals[0]) if finals else ()
    declared = sorted(
        {name for it in finals for name, value in it.values.items() if value.origin == "declared"}
    )
    if declared:
        yield f"Only declared, not measured: {', '.join(declared)}."
    for final in finals:
        if final.relaxation:
            yield f"Slot {final.slot} rests on a relaxation: {final.relaxation.reason}"
        if final.swap:
            yield f"Slot {final.slot} was swapped: {final.swap.reason}"
    yield from _history_evidence(lock.history) if lock.history else ()
    screened = min((screen.references for it in finals for screen in it.screens.values()), default=0)
    yield f"Every image was screened against at least {counted(screened, 'reference')}."


def _values(final: Provenance, origin: str) -> list[str]:
    own = {name: it.value for name, it in final.values.items() if it.origin == origin}
    return [f"{name} {show(value)}" for name, value in own.items() if value is not None]


def _history_evidence(history: History) -> Iterator[str]:
    for owner, entries in (("rule", history.manifest), ("protocol", history.protocol)):
        yield from (f"The frozen {owner} was amended: {it.reason}" for it in entries if it.action == "amend")
    results = [it for it in history.protocol if it.action == "result"]
    yield from (f"Protocol, {line}." for it in results[-1:] for line in it.lines)
