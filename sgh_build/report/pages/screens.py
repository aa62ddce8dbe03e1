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
    left_out,
    table,
)
from sgh_build.base.text import counted, listed, percent, slots
from sgh_build.report.pages import (
    REPORT_DATA_FILE,
    REPORT_PAGE,
    RESULTS_PAGE,
    failure_notice,
    finals_table,
    kept_out_section,
    real_tissue_warning,
)
from sgh_build.study.records.checks import COPY, failed
from sgh_build.study.records.report_data import FinalScreening, ReportData, Screening
from sgh_build.study.records.step_results import MatchRecord, detail

_FINDINGS_SHOWN = 200


def screen_results(report: ReportData) -> Document:
    blocks = [
        *failure_notice(report),
        *real_tissue_warning(report),
        *screens_in_brief(report),
        Paragraph(("The selection itself is described in", Link("the report.", f"{REPORT_PAGE}.md"))),
        *kept_out_section(report),
        *(block for screen in report.screens for block in _screen(screen, report)),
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
    yield Paragraph(
        f"The files that ship, with any overlay, were searched against {counted(searched, 'real field')}, "
        "training and held-out alike. No screen sees a field that is not among them."
    )
    if real.without_file:
        yield Paragraph((Alarm("Not searched, since they have no file:"), f"{listed(real.without_file)}."))
    rows: list[list[Cell]] = [
        [
            screen.part.name,
            _verdict(screen, report),
            screen.findings + sum(bool(final.failure) for final in screen.finals),
            percent(screen.least_share),
            screen.summary,
        ]
        for screen in report.screens
    ]
    yield from table(
        ["screen", "result for the finals", "findings", "least share searched", "purpose"],
        rows,
        rest_in=REPORT_DATA_FILE,
    )


def _verdict(screen: Screening, report: ReportData) -> Words:
    harmless = [slot for slot in screen.with_findings if slot not in screen.failed]
    failing = {final.slot for final in report.shipped if failed(final.checks).keys() & {screen.check}}
    allowed = [slot for slot in screen.failed if slot not in failing]
    parts = (
        Alarm(f"Fails {slots(fails)}.") if (fails := sorted(failing & {*screen.failed})) else "",
        Strong(f"Found in {slots(allowed)}, and allowed.") if allowed else "",
        Strong(f"Not measurable in {slots(screen.unscreened)}.") if screen.unscreened else "",
        f"Resemblance in {slots(harmless)}, with no confirmed copy." if harmless else "",
    )
    return parts if any(parts) else "Nothing found in the finals."


def _screen(screen: Screening, report: ReportData) -> Iterator[Block]:
    yield Heading(f"The {screen.part.name} screen")
    metrics = list(dict.fromkeys(name for final in screen.finals for name in final.measured.values))
    defined = [
        (Strong(f"{name}:"), report.definitions[name]) for name in metrics if name in report.definitions
    ]
    yield Bullets([*_facts(screen), *defined])
    rows: list[list[Cell]] = [
        [
            final.slot,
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
    yield from finals_table(report, headers, rows)
    yield from _findings(screen)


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
        yield Strong("References too flat or small to search:"), f"{listed(screen.not_searched)}."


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
    ][:_FINDINGS_SHOWN]
    if pictures:
        yield Heading("Findings", 3)
        yield Paragraph(
            "The final is on the left and the real field on the right, with any flip or quarter turn undone. "
            "A small place is framed in green within its surroundings. Positions are at the canvas's scale."
        )
        yield Gallery(pictures, columns=2)
    yield from left_out(screen.findings, REPORT_DATA_FILE, len(pictures))


def _caption(slot: int, match: MatchRecord, screen: Screening) -> Words:
    if not match.fails:
        return Strong(f"Slot {slot}: alike, but no confirmed copy."), match.places
    what = (
        "copied pixels" if match.is_copy else "too close" if screen.check == COPY else "an inherited layout"
    )
    return Alarm(f"Slot {slot}: {what}."), match.places
