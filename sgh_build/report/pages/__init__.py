"""The documents of a build, each a pure function of the report's data. What they share is here."""

from collections.abc import Iterator

from sgh_build.base.text import counted
from sgh_build.report.document import (
    Alarm,
    Block,
    Cell,
    Gallery,
    Heading,
    Notice,
    Paragraph,
    Picture,
    Strong,
    left_out,
    table,
)
from sgh_build.study.records.checks import IMAGE_CHECKS, TWINS, CheckName, in_words
from sgh_build.study.records.report_data import FinalSummary, ReportData

REPORT_DATA_FILE = "SELECTION.json"
REPORT_PAGE = "SELECTION"
RESULTS_PAGE = "screens/RESULTS"
INDEX_PAGE = "doc/index"

_FAULTS_SHOWN = 20


def real_tissue_warning(report: ReportData) -> list[Block]:
    if len(report.references.without_file) == report.references.total:
        return []
    advice = (
        "They lie in its folder real/, which git leaves out, so a clone shows none of them. Share that "
        "folder only as you may share those fields. No package includes it."
    )
    return [Notice((Strong("This build folder holds crops of the real reference fields."), advice))]


def failure(report: ReportData) -> list[Block]:
    faults = report.failed_checks
    if not faults:
        return []
    verdict = Alarm(f"This build fails {counted(len(faults), 'check')} and cannot be packaged.")
    return [
        Notice(verdict, faults[:_FAULTS_SHOWN], is_alarm=True),
        *left_out(len(faults), REPORT_DATA_FILE, _FAULTS_SHOWN),
    ]


def titled(report: ReportData, metric: str) -> str:
    """A metric's name, which says so wherever its values are only declared."""
    return f"{metric} (declared)" if metric in report.declared else metric


def checks(report: ReportData) -> Iterator[Block]:
    yield Heading("Checks")
    yield Paragraph(
        "These hold for every final, whatever the rule. Not measurable is neither a pass nor a failure: the "
        "screen could not be relied on to find anything there."
    )
    rows = [[final.slot, *(_outcome(final, name) for name in IMAGE_CHECKS)] for final in report.shipped]
    yield from table(["slot", *IMAGE_CHECKS], rows, rest_in=REPORT_DATA_FILE)


def _outcome(final: FinalSummary, check: CheckName) -> Cell:
    words, outcome = in_words(check, final.checks), final.checks[check].outcome
    return Alarm(words) if outcome == "failed" else words if outcome == "passed" else Strong(words)


def kept_out(report: ReportData) -> Iterator[Block]:
    if not report.kept_out:
        return
    yield Heading("Kept out")
    yield Paragraph(f"{counted(len(report.kept_out), 'candidate')} would fail a check as a final.")
    rows: list[list[Cell]] = [
        [candidate.id, candidate.category, candidate.why] for candidate in report.kept_out
    ]
    yield from table(["candidate", "category", "why"], rows, rest_in=REPORT_DATA_FILE)
    pictures = [
        Picture(
            candidate.picture,
            f"{candidate.id} beside {candidate.match.reference}",
            (
                Strong(f"{candidate.id}{' and its twin' * (TWINS in candidate.failed)}:"),
                candidate.match.places,
            ),
        )
        for candidate in report.kept_out
        if candidate.picture and candidate.match
    ]
    if pictures:
        yield Paragraph("The candidate is on the left, and what it was found in is on the right.")
        yield Gallery(pictures, columns=2)
