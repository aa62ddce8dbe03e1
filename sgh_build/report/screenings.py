"""The report's figures on each screen, with the pictures of its findings and nearest misses."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from operator import itemgetter

from sgh_build.base.document import ROWS_SHOWN
from sgh_build.base.files.reading import portable_name
from sgh_build.base.project import REAL
from sgh_build.base.text import from_each_group
from sgh_build.parts.declaration import ScreenPart
from sgh_build.pipeline.stages.finals import BuiltFinal
from sgh_build.pipeline.stages.run import BuildOutcome
from sgh_build.report.listing import nearest_misses, nearest_place
from sgh_build.report.pictures import PictureSet
from sgh_build.study.catalog import DECIDING_SCREENS
from sgh_build.study.records.build_folder import slot_stem
from sgh_build.study.records.checks import IMAGE_CHECKS, CheckName, KeptOut
from sgh_build.study.records.report_data import (
    CheckCount,
    FinalScreening,
    PicturedMatch,
    Quartiles,
    Screening,
    SkippedScreen,
)
from sgh_build.study.records.step_results import MatchRecord, ScreenRecord, detail

_FINDINGS_PICTURED = 60
_FINALS_WITH_FINDINGS = 20
"""How many are listed for each screen, where the report does not list every final."""
_UNSEARCHED_NAMED = 8
_DETAILS_SHOWN = ("line", "windows", "flat_windows")


def screenings(outcome: BuildOutcome, picture_set: PictureSet) -> Iterator[Screening]:
    """Yield the figures of each screen that serves a check, and that ran."""
    for part in outcome.decision.measurements.checker.of_finals:
        if part.check:
            yield _screening(outcome, part, picture_set)


def skipped_screens(outcome: BuildOutcome) -> Iterator[SkippedScreen]:
    """Yield the study's screens that did not run, since there were too many pairs for them."""
    for part in (setup.part for setup in outcome.decision.study.setups.screens):
        if part.most_pairs is not None and part not in outcome.decision.measurements.checker.of_finals:
            metric = next((metric.name for metric in part.metrics), None)
            yield SkippedScreen(name=part.name, most_pairs=part.most_pairs, metric=metric)


def _screening(outcome: BuildOutcome, part: ScreenPart, picture_set: PictureSet) -> Screening:
    assert part.check
    records = {final.pick.slot: final.screens[part.name] for final in outcome.finals}
    unscreened = {slot: record for slot, record in records.items() if _lacks_value(part, record)}
    shares = (record.screened_share for slot, record in records.items() if slot not in unscreened)
    least_share = min(shares, default=None)
    notes = (record.measured.details.get("note") for record in records.values())
    named, unsearched = _unsearched(list(records.values()))
    return Screening(
        part=outcome.context.configured(part).record,
        check=part.check,
        summary=part.summary,
        covers=part.covers,
        cannot_show=part.cannot_show,
        notes=list(dict.fromkeys(note for note in notes if note and isinstance(note, str))),
        not_searched=named,
        more_not_searched=unsearched - len(named),
        least_share=None if least_share is None else Decimal(str(least_share)),
        findings=sum(len(record.matches) for record in records.values()),
        whole_failures=sum(bool(record.failure) for record in records.values()),
        with_findings=[slot for slot, record in records.items() if record.matches],
        failed=[slot for slot, record in records.items() if record.fails],
        unscreened=list(unscreened),
        why_unscreened=Counter(record.unmeasurable or "it is flat" for record in unscreened.values()),
        values={
            metric.name: quartiles
            for metric in part.metrics
            if (quartiles := Quartiles.of(each.measured.values.get(metric.name) for each in records.values()))
        },
        finals=list(_final_screenings(outcome, part.name, picture_set)),
    )


def _lacks_value(part: ScreenPart, record: ScreenRecord) -> bool:
    if record.fails:
        return False
    return bool(record.measured.missing) if part in DECIDING_SCREENS else not record.screened_share


def _unsearched(records: Sequence[ScreenRecord]) -> tuple[list[str], int]:
    """Return a few of the references that were not searched for some final, and their least number."""
    names = {
        name
        for record in records
        for name in detail(record.measured.details, "not_searched", list[str]) or ()
    }
    most = max((record.references - record.searched_references for record in records), default=0)
    return sorted(names)[:_UNSEARCHED_NAMED], max(most, len(names))


def _final_screenings(
    outcome: BuildOutcome, screen: str, picture_set: PictureSet
) -> Iterator[FinalScreening]:
    """Yield every final of a few. Of many, yield some with findings, and the nearest misses."""
    finals = sorted(outcome.finals, key=lambda final: not final.screens[screen].fails)
    misses: set[int] = set()
    if len(finals) > ROWS_SHOWN:
        misses = {final.slot for final in nearest_misses(outcome.provenance, screen)}
        found = [final for final in finals if final.screens[screen].matches or final.screens[screen].failure]
        finals = [*found[:_FINALS_WITH_FINDINGS], *(final for final in finals if final.pick.slot in misses)]
    places = [
        (final.pick.slot, number)
        for final in finals
        for number, _ in enumerate(final.screens[screen].matches, 1)
    ]
    pictured = set(from_each_group(places, _FINDINGS_PICTURED, itemgetter(0)))

    def picture(final: BuiltFinal, match: MatchRecord, label: str) -> str | None:
        real = outcome.decision.image_set.references.get(match.reference)
        stem = slot_stem(final.pick.slot, outcome.decision.selection.last_slot)
        name = f"{REAL}findings/{stem}.{portable_name(screen)}-{label}.png"
        shipped = final.shipped_image(outcome.context)
        return picture_set.side_by_side(name, shipped, real, match) if real else None

    for final in sorted(finals, key=lambda final: final.pick.slot):
        record, slot = final.screens[screen], final.pick.slot
        matches = sorted(record.matches, key=lambda match: (not match.fails, -match.score))
        details = {name: value for name, value in record.measured.details.items() if name in _DETAILS_SHOWN}
        nearest = nearest_place(record)
        yield FinalScreening(
            slot=slot,
            references=record.references,
            share=Decimal(str(record.screened_share)),
            measured=record.measured.model_copy(update={"details": details}),
            findings=[
                PicturedMatch(
                    match=match,
                    picture=picture(final, match, f"{number:02}") if (slot, number) in pictured else None,
                )
                for number, match in enumerate(matches, 1)
            ],
            failing=sum(match.fails for match in matches),
            failure=record.failure,
            nearest=nearest,
            nearest_picture=picture(final, nearest, "nearest") if nearest and slot in misses else None,
        )


def check_counts(outcome: BuildOutcome, kept_out: Sequence[KeptOut]) -> Iterator[CheckCount]:
    """Yield how many candidates each check kept out, and how many false alarms to expect of its screen."""
    study = outcome.decision.study
    counts = Counter(check for each in kept_out for check in each.stated)
    deciding: dict[CheckName | None, ScreenPart] = {part.check: part for part in DECIDING_SCREENS}
    for check in IMAGE_CHECKS:
        searched = expected = None
        if part := deciding.get(check):
            searched = sum(
                _could_fail(record) and not study.manifest.reason_to_allow(check, study.candidates[name].arm)
                for name, record in _pool_records(outcome, part).items()
            )
            rate = part.false_alarm_rate(study.setups.of(part).parameters.model_dump())
            expected = None if rate is None else Decimal(str(rate)) * searched
        yield CheckCount(check=check, kept_out=counts[check], searched=searched, expected=expected)


def _pool_records(outcome: BuildOutcome, part: ScreenPart) -> dict[str, ScreenRecord]:
    """Return a screen's result for each candidate that it ran on, whether a final or not."""
    checker = outcome.decision.measurements.checker
    records = {final.pick.id: final.screens[part.name] for final in outcome.finals}
    for name, image in outcome.decision.image_set.candidates.items():
        for own, record in checker.screenings(image):
            if own is part:
                records.setdefault(name, record)
    return records


def _could_fail(record: ScreenRecord) -> bool:
    """`layout` can fail an image that is too small for it to pass, so any place that it searched counts."""
    return bool(record.fails or record.screened_share or record.measured.details.get("places"))
