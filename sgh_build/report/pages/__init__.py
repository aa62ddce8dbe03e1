"""The pages of a build's report, each written from its data. The sections that they share are here."""

from collections.abc import Iterator, Sequence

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
from sgh_build.base.text import aligned, counted, slots
from sgh_build.study.records.checks import IMAGE_CHECKS, TWINS, Caveat, SlotsByOutcome, kept_out_shown
from sgh_build.study.records.report_data import Quartiles, ReportData

REPORT_DATA_FILE = "SELECTION.json"
REPORT_PAGE = "SELECTION"
RESULTS_PAGE = "screens/RESULTS"
INDEX_PAGE = "doc/index"
POOL_FILE = "selection/pool.csv"
FINALS_FILE = "screens/finals.csv"
KEPT_OUT_FILE = "screens/kept-out.csv"

_FAULTS_SHOWN = 20
_RANGES_SHOWN = 4
_GRAVEST_FIRST = ("failed", "allowed", "not measurable")


def outcomes_table(finals: int, outcomes: SlotsByOutcome) -> list[Block]:
    """Return a row for each check and outcome that some of so many finals have."""
    rows: list[list[Cell]] = []
    for check, words in IMAGE_CHECKS.items():
        own = outcomes.get(check, {})
        for outcome, numbers in sorted(own.items(), key=lambda pair: _GRAVEST_FIRST.index(pair[0])):
            name = Alarm("FAILED") if outcome == "failed" else Strong(outcome)
            rows.append([check, name, len(numbers), slots(numbers, most=_RANGES_SHOWN)])
        if passed := finals - sum(map(len, own.values())):
            rows.append([check, words, passed, "all others" if own else "all"])
    return table(["check", "outcome", "finals", "which"], rows, most=None)


def quartiles_table(headers: Sequence[str], rows: Sequence[tuple[Sequence[Cell], Quartiles]]) -> list[Block]:
    """Return a table of how some values are spread. `headers` are those of the cells that begin each row."""
    cells: list[list[Cell]] = []
    for names, each in rows:
        least, lower, median, upper, greatest = aligned(each.in_order)
        cells.append([*names, each.count, median, span(lower, upper), span(least, greatest)])
    return table([*headers, "finals", "median", "middle half", "range"], cells, most=None)


def span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def rows_are_in(file: str) -> Paragraph:
    """Point from a summary to the table that it sums up."""
    return Paragraph(("Every final has a row in", Link(f"{file}.", file)))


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
    if not (report.kept_out or report.is_summary):
        return
    yield Heading("Kept out")
    yield Paragraph(
        f"{counted(len(report.kept_out), 'candidate')} would fail a check as a final. No threshold depends "
        "on the size of the pool, so a larger one loses more sound images to false alarms."
    )
    counts: list[list[Cell]] = [
        [count.check, count.searched, count.kept_out, count.expected_in_words]
        for count in report.check_counts
    ]
    yield from table(["check", "candidates searched", "kept out", "expected by chance"], counts)
    shown = kept_out_shown(report.kept_out)
    rows: list[list[Cell]] = [[candidate.id, candidate.category, candidate.why] for candidate in shown]
    yield from table(["candidate", "category", "why"], rows, most=None)
    yield from left_out(len(report.kept_out), KEPT_OUT_FILE, len(shown))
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
