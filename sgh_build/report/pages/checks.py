"""The checks on the finals, and the candidates that they kept out."""

from collections.abc import Iterator

from sgh_build.records.account import Account, Shipped
from sgh_build.records.checks import IMAGE_CHECKS, TWINS, CheckName, in_words
from sgh_build.report.document import Alarm, Block, Cell, Gallery, Heading, Paragraph, Picture, Strong, table
from sgh_build.report.pages.common import ACCOUNT
from sgh_build.values import counted


def checks(account: Account) -> Iterator[Block]:
    yield Heading("Checks")
    yield Paragraph(
        "These hold for every final, whatever the rule. Not measurable is neither a pass nor a failure: the "
        "screen could not be relied on to find anything there."
    )
    rows = [[final.slot, *(_outcome(final, name) for name in IMAGE_CHECKS)] for final in account.shipped]
    yield from table(["slot", *IMAGE_CHECKS], rows, rest_in=ACCOUNT)


def _outcome(final: Shipped, check: CheckName) -> Cell:
    words, outcome = in_words(check, final.checks), final.checks[check].outcome
    return Alarm(words) if outcome == "failed" else words if outcome == "passed" else Strong(words)


def kept_out(account: Account) -> Iterator[Block]:
    if not account.kept_out:
        return
    yield Heading("Kept out")
    yield Paragraph(f"{counted(len(account.kept_out), 'candidate')} would fail a check as a final.")
    rows: list[list[Cell]] = [
        [candidate.id, candidate.category, candidate.why] for candidate in account.kept_out
    ]
    yield from table(["candidate", "category", "why"], rows, rest_in=ACCOUNT)
    pictures = [
        Picture(
            candidate.picture,
            f"{candidate.id} beside {candidate.match.reference}",
            (
                Strong(f"{candidate.id}{' and its twin' * (TWINS in candidate.failed)}:"),
                candidate.match.places,
            ),
        )
        for candidate in account.kept_out
        if candidate.picture and candidate.match
    ]
    if pictures:
        yield Paragraph("The candidate is on the left, and what it was found in is on the right.")
        yield Gallery(pictures, columns=2)
