"""What the screens found, in the finals and in the candidates that were kept out, with the pictures."""

from collections.abc import Iterator
from decimal import Decimal

from sgh_build.catalog import DECIDING_SCREENS
from sgh_build.files.names import portable_name
from sgh_build.parts.declaration import ScreenPart
from sgh_build.pipeline.deciding import Decision
from sgh_build.pipeline.finishing import Final
from sgh_build.pipeline.kept_out import compared_images, kept_out
from sgh_build.pipeline.outcome import Outcome
from sgh_build.project import REAL
from sgh_build.records.account import Finding, Screening, Searched
from sgh_build.records.checks import KeptOut
from sgh_build.report.album import Album
from sgh_build.report.details import detail

FINDINGS_PICTURED = 16
"""For one final and screen, so that a swap changes no other final's pictures."""
KEPT_OUT_PICTURED = 60


def pictured_kept_out(decision: Decision, album: Album) -> Iterator[KeptOut]:
    for place, candidate in enumerate(kept_out(decision)):
        images, picture = compared_images(decision, candidate), None
        if images and candidate.match and place < KEPT_OUT_PICTURED:
            name = f"{REAL}kept-out/{portable_name(candidate.id)}.png"
            picture = album.side_by_side(name, *images, candidate.match)
        yield candidate.model_copy(update={"picture": picture})


def screenings(outcome: Outcome, album: Album) -> Iterator[Screening]:
    for setup in outcome.decision.study.setups.screens:
        part = setup.part
        finals = [_searched(outcome, final, part.name, album) for final in outcome.finals]
        details = [it.measured.details for it in finals]
        yield Screening(
            part=outcome.bench.tool(part).record,
            check=part.check,
            summary=part.summary,
            covers=part.covers,
            cannot_show=part.cannot_show,
            notes=list(dict.fromkeys(note for it in details if (note := detail(it, "note", str)))),
            not_searched=sorted(
                {name for it in details for name in detail(it, "not_searched", list[str]) or ()}
            ),
            least_share=min((final.share for final in finals if not _lacks_value(part, final)), default=None),
            findings=sum(len(final.findings) for final in finals),
            with_findings=[it.slot for it in finals if it.findings],
            failed=[it.slot for it in finals if it.failing or it.failure],
            unscreened=[it.slot for it in finals if _lacks_value(part, it)],
            finals=finals,
        )


def _lacks_value(part: ScreenPart, searched: Searched) -> bool:
    if searched.failing or searched.failure:
        return False
    return bool(searched.measured.missing) if part in DECIDING_SCREENS else not searched.share


def _searched(outcome: Outcome, final: Final, screen: str, album: Album) -> Searched:
    record, slot, shipped = final.screens[screen], final.pick.slot, final.sample(outcome.bench)
    findings = []
    for number, match in enumerate(sorted(record.matches, key=lambda it: (not it.fails, -it.score)), 1):
        real = outcome.decision.shelf.references.get(match.reference)
        name = f"{REAL}findings/slot-{slot:02}.{portable_name(screen)}-{number:02}.png"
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
        failure=record.failure,
        nearest=max(record.nearest, key=lambda it: it.score, default=None),
    )
