"""The screens on the finals as the account tells them."""

from collections.abc import Iterator
from decimal import Decimal

from sgh_build.files.names import portable_name
from sgh_build.pipeline.finishing import Final
from sgh_build.pipeline.outcome import Outcome
from sgh_build.records.account import Finding, Screening, Searched
from sgh_build.report.album import Album
from sgh_build.report.details import detail

FINDINGS_PICTURED = 16
"""For one final and screen, so that a swap changes no other final's pictures."""


def screenings(outcome: Outcome, album: Album) -> Iterator[Screening]:
    for setup in outcome.decision.study.setups.screens:
        part = setup.part
        finals = [_searched(outcome, final, part.name, album) for final in outcome.finals]
        details = [it.measured.details for it in finals]
        yield Screening(
            part=outcome.bench.tool(part).record,
            summary=part.summary,
            covers=part.covers,
            cannot_show=part.cannot_show,
            notes=list(dict.fromkeys(note for it in details if (note := detail(it, "note", str)))),
            not_searched=sorted(
                {name for it in details for name in detail(it, "not_searched", list[str]) or ()}
            ),
            least_share=min(it.share for it in finals),
            findings=sum(len(it.findings) for it in finals),
            with_findings=[it.slot for it in finals if it.findings],
            failed=[it.slot for it in finals if it.failing],
            unscreened=[it.slot for it in finals if not it.share],
            finals=finals,
        )


def _searched(outcome: Outcome, final: Final, screen: str, album: Album) -> Searched:
    record, slot, shipped = final.screens[screen], final.pick.slot, final.sample(outcome.bench)
    findings = []
    for number, match in enumerate(sorted(record.matches, key=lambda it: (not it.fails, -it.score)), 1):
        real = outcome.decision.shelf.references.get(match.reference)
        name = f"screens/slot-{slot:02}.{portable_name(screen)}-{number:02}.png"
        picture = (
            album.side_by_side(name, shipped, real, match) if real and number <= FINDINGS_PICTURED else None
        )
        findings.append(Finding(match=match, picture=picture))
    return Searched(
        slot=slot,
        references=record.references,
        share=Decimal(str(record.screened_share)),
        measured=record.measured,
        findings=findings,
        failing=sum(match.fails for match in record.matches),
        nearest=max(record.nearest, key=lambda it: it.score, default=None),
    )
