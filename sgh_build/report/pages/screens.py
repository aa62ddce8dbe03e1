"""`screens/RESULTS`: what each screen covered, what it found, and what it cannot show."""

import json
from collections.abc import Iterator

from sgh_build.base.document import (
    Alarm,
    Block,
    Bullets,
    Cell,
    Document,
    Gallery,
    Heading,
    Link,
    Paragraph,
    Picture,
    Strong,
    Words,
    bullets,
    table,
)
from sgh_build.base.text import counted, listed, percent, slots
from sgh_build.report.pages import (
    FINALS_FILE,
    REPORT_DATA_FILE,
    REPORT_PAGE,
    RESULTS_PAGE,
    failure_notice,
    kept_out_section,
    quartiles_table,
    real_tissue_warning,
    rows_are_in,
)
from sgh_build.study.records.checks import COPY, NOT_RUN
from sgh_build.study.records.report_data import FinalScreening, ReportData, Screening
from sgh_build.study.records.step_results import MatchRecord, detail

_HOW_PICTURED = (
    "The final is on the left and the real field on the right, with any flip or quarter turn undone. "
    "A small place is framed in green within its surroundings. Positions are at the canvas's scale."
)


def screen_results(report: ReportData) -> Document:
    blocks = [
        *failure_notice(report),
        *real_tissue_warning(report),
        *screens_in_brief(report),
        Paragraph(("The selection itself is described in", Link("the report.", f"{REPORT_PAGE}.md"))),
        *kept_out_section(report),
        *(block for screen in report.screens for block in _screen(screen, report)),
        *(
            block
            for caveat in report.caveats
            if caveat.topic == NOT_RUN
            for block in (Heading(caveat.title), Paragraph(caveat.text))
        ),
    ]
    return Document(RESULTS_PAGE, f"{report.name}: screens", blocks)


def screens_in_brief(report: ReportData) -> Iterator[Block]:
    """Say what was searched, and give one row for each screen."""
    real = report.references
    searched = real.total - len(real.without_file)
    if not searched:
        yield Paragraph(
            Alarm("No real field has a file, so nothing was searched and nothing rules out a copy.")
        )
        return
    kinds = {"real field": searched - real.whole_slides, "whole slide": real.whole_slides}
    references = listed(counted(count, kind) for kind, count in kinds.items() if count)
    yield Paragraph(
        f"The files that ship, with any overlay, were searched against {references}, "
        "training and held-out alike. No screen sees a field that is not among them."
    )
    if real.without_file:
        yield Paragraph((Alarm("Not searched, since they have no file:"), f"{listed(real.without_file)}."))
    rows: list[list[Cell]] = [
        [
            screen.part.name,
            _verdict(screen, report),
            screen.findings + screen.whole_failures,
            percent(screen.least_share),
            screen.summary,
        ]
        for screen in report.screens
    ]
    rows += [[screen.name, Strong("It did not run."), None, None, screen.why] for screen in report.not_run]
    yield from table(
        ["screen", "result for the finals", "findings", "least share searched", "purpose"],
        rows,
        rest_in=REPORT_DATA_FILE,
    )


def _verdict(screen: Screening, report: ReportData) -> Words:
    found, failing = set(screen.failed), set(report.checks.get(screen.check, {}).get("failed", ()))
    harmless = [slot for slot in screen.with_findings if slot not in found]
    allowed = sorted(found - failing)
    parts = (
        Alarm(f"Fails {slots(fails)}.") if (fails := sorted(failing & found)) else "",
        Strong(f"Found in {slots(allowed)}, and allowed.") if allowed else "",
        Strong(f"Not measurable in {slots(screen.unscreened)}.") if screen.unscreened else "",
        f"Resemblance in {slots(harmless)}, with no confirmed copy." if harmless else "",
    )
    return parts if any(parts) else "Nothing found in the finals."


def _screen(screen: Screening, report: ReportData) -> Iterator[Block]:
    yield Heading(f"The {screen.part.name} screen")
    metrics = list(
        dict.fromkeys([*(name for final in screen.finals for name in final.measured.values), *screen.values])
    )
    defined = [
        (Strong(f"{name}:"), report.definitions[name]) for name in metrics if name in report.definitions
    ]
    yield Bullets([*_facts(screen), *defined])
    if report.is_summary:
        yield from _summary(screen)
    rows: list[list[Cell]] = [
        [
            str(final.slot),
            None if final.slot in screen.unscreened else percent(final.share),
            *(_value(final, name, screen) for name in metrics),
            Alarm(final.failure or f"{len(final.findings):,}")
            if final.failing or final.failure
            else len(final.findings),
            f"{threshold:g}" if (threshold := detail(final.measured.details, "line", float)) else "",
            f"{final.nearest.score:g} with {final.nearest.reference}" if final.nearest else None,
            _not_measurable(final, screen),
        ]
        for final in screen.finals
    ]
    headers = [
        "slot",
        "searched",
        *metrics,
        "findings",
        "threshold",
        "best score below it",
        "not measurable",
    ]
    yield from table(headers, rows, most=None)
    if report.is_summary:
        yield rows_are_in(FINALS_FILE)
    yield from _findings(screen)
    yield from _nearest_misses(screen)


def _summary(screen: Screening) -> Iterator[Block]:
    yield from quartiles_table(["metric"], [([name], each) for name, each in screen.values.items()])
    yield from bullets(
        [
            (Strong(f"Not measurable for {counted(count, 'final')}:"), f"{reason}.")
            for reason, count in screen.why_unscreened.items()
        ],
        rest_in=REPORT_DATA_FILE,
    )
    if shown := sum(bool(final.findings or final.failure) for final in screen.finals):
        total = counted(len({*screen.with_findings, *screen.failed}), "final")
        others = ", and those that came nearest to one" * (len(screen.finals) > shown)
        yield Paragraph(f"The rows are {shown:,} of {total} with a finding{others}.")
    elif screen.finals:
        yield Paragraph("The rows are the finals that came nearest to a finding.")


def _facts(screen: Screening) -> Iterator[Words]:
    part = screen.part
    yield Strong("A clean result covers:"), screen.covers.replace("`", "")
    yield Strong("It cannot show:"), screen.cannot_show
    settings = [
        f"version {part.version}",
        *(
            f"{name} {json.dumps(value, ensure_ascii=False)}"
            for name, value in part.parameters.items()
            if value
        ),
        *(f"{role} digest {digest}" for role, digest in part.models.items()),
    ]
    yield Strong("Settings:"), f"{', '.join(settings)}."
    yield from ((Strong("Calibration:"), note.replace("`", "'")) for note in screen.notes)
    if screen.not_searched:
        yield Strong("References too flat or small to search:"), f"{screen.unsearched_in_words}."


def _value(searched: FinalScreening, metric: str, screen: Screening) -> Cell:
    value = searched.measured.values.get(metric)
    return "not measurable" if value is None and searched.slot in screen.unscreened else value


def _not_measurable(searched: FinalScreening, screen: Screening) -> Cell:
    """Say which part of a final the screen could not judge, or why it could judge none."""
    if searched.slot in screen.unscreened:
        return Strong(next(iter(searched.measured.missing.values()), "it is flat"))
    details = searched.measured.details
    if (windows := detail(details, "windows", int)) is not None:
        flat = detail(details, "flat_windows", int)
        return f"{flat:,} of {counted(windows, 'window')}, being flat" if flat else "none"
    return f"{percent(1 - searched.share)}, flat or empty" if searched.share < 1 else "none"


def _findings(screen: Screening) -> Iterator[Block]:
    finals = sorted((final for final in screen.finals if final.findings), key=lambda final: not final.failing)
    pictures = [
        Picture(
            finding.picture,
            f"Slot {final.slot} beside {finding.match.reference}",
            _caption(final.slot, finding.match, screen),
        )
        for final in finals
        for finding in final.findings
        if finding.picture
    ]
    if pictures:
        yield Heading("Findings", 3)
        yield Paragraph(_HOW_PICTURED)
        yield Gallery(pictures, columns=2)
    if rest := screen.findings - len(pictures):
        yield Paragraph(f"Not pictured: {counted(rest, 'finding')}. Each is in its final's provenance.")


def _nearest_misses(screen: Screening) -> Iterator[Block]:
    pictures = [
        Picture(
            final.nearest_picture,
            f"Slot {final.slot} beside {final.nearest.reference}",
            (Strong(f"Slot {final.slot}: no finding."), final.nearest.places),
        )
        for final in screen.finals
        if final.nearest and final.nearest_picture
    ]
    if pictures:
        yield Heading("The nearest misses", 3)
        yield Paragraph(f"These stayed under the threshold, and came closest to it. {_HOW_PICTURED}")
        yield Gallery(pictures, columns=2)


def _caption(slot: int, match: MatchRecord, screen: Screening) -> Words:
    if not match.fails:
        return Strong(f"Slot {slot}: alike, but no confirmed copy."), match.places
    what = (
        "copied pixels" if match.is_copy else "too close" if screen.check == COPY else "an inherited layout"
    )
    return Alarm(f"Slot {slot}: {what}."), match.places
