"""The pages of a build's report, each written from its data. The sections that they share are here."""

from collections.abc import Hashable, Iterator, Sequence
from operator import itemgetter

from sgh_build.base.document import (
    Alarm,
    Block,
    Bullets,
    Cell,
    Gallery,
    Heading,
    Link,
    Notice,
    Paragraph,
    Picture,
    Strong,
    left_out,
    table,
)
from sgh_build.base.text import counted
from sgh_build.study.records.checks import TWINS, Caveat
from sgh_build.study.records.report_data import ReportData

REPORT_DATA_FILE = "SELECTION.json"
REPORT_PAGE = "SELECTION"
RESULTS_PAGE = "screens/RESULTS"
INDEX_PAGE = "doc/index"

_FAULTS_SHOWN = 20


def finals_table(report: ReportData, headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> list[Block]:
    """Return a table whose rows each begin with a final's slot.

    If there are too many, those that are shown cover every category, outcome of a check, swap and relaxation.
    """
    swapped = {cost.swap.slot for cost in report.swaps}
    relaxations = {concession.slot: concession.relaxation for concession in report.concessions}
    kinds = {
        str(final.slot): (
            final.category,
            final.slot in swapped,
            relaxations.get(final.slot),
            *(result.outcome for result in final.checks.values()),
        )
        for final in report.shipped
    }

    def kind(row: Sequence[Cell]) -> Hashable:
        return kinds[row[0].text if isinstance(row[0], Link) else str(row[0])]

    return table(headers, rows, rest_in=REPORT_DATA_FILE, group=kind)


def real_tissue_warning(report: ReportData) -> list[Block]:
    """Warn that the build folder holds real tissue, if any reference has a file."""
    if len(report.references.without_file) == report.references.total:
        return []
    advice = (
        "They lie in its folder real/, which git leaves out, so a clone shows none of them. Share that "
        "folder only as you may share those fields. No package includes it."
    )
    return [Notice((Strong("This build folder holds crops of the real reference fields."), advice))]


def failure_notice(report: ReportData) -> list[Block]:
    """List the failed checks, if there are any."""
    faults = report.failed_checks
    if not faults:
        return []
    verdict = Alarm(f"This build fails {counted(len(faults), 'check')} and cannot be packaged.")
    return [
        Notice(verdict, faults[:_FAULTS_SHOWN], is_alarm=True),
        *left_out(len(faults), REPORT_DATA_FILE, _FAULTS_SHOWN),
    ]


def kept_out_section(report: ReportData) -> Iterator[Block]:
    """List and picture the candidates that would fail a check as finals."""
    if not report.kept_out:
        return
    yield Heading("Kept out")
    yield Paragraph(f"{counted(len(report.kept_out), 'candidate')} would fail a check as a final.")
    rows: list[list[Cell]] = [
        [candidate.id, candidate.category, candidate.why] for candidate in report.kept_out
    ]
    yield from table(["candidate", "category", "why"], rows, rest_in=REPORT_DATA_FILE, group=itemgetter(1))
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


def limits_section(caveats: Sequence[Caveat]) -> Iterator[Block]:
    if caveats:
        yield Heading("Limits")
        yield Bullets([(Strong(f"{caveat.title}."), caveat.text) for caveat in caveats])
