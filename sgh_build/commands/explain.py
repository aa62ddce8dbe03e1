"""`explain`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import portable_name
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.options import Options
from sgh_build.commands.select import SelectResult, choose, preview_checks
from sgh_build.study.loading import load_study
from sgh_build.study.manifest.reading import unknown
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.checks import KeptOut
from sgh_build.study.rule.explanation import Alternatives, Explanation, alternatives, explain


class CandidateReport(Explanation):
    origins: dict[str, Literal["measured", "declared"]] = Field(
        description="Of each metric that the rule names."
    )
    kept_out: KeptOut | None = Field(
        description="The checks that it would fail as a final, if any were seen."
    )
    checks: CheckReport = Field(description="Of the study's finals.")


class SlotReport(Alternatives):
    checks: CheckReport = Field(description="Of the study's finals.")


def explain_candidate(
    manifest: Path | str, candidate: str, options: Options | None = None
) -> CandidateReport:
    """Each filter's value and bound for one candidate, its rank, what stops it, and what would admit it."""
    study = load_study(Path(manifest))
    if candidate not in study.candidates:
        raise BadInput(f"{manifest}: {unknown('candidate', candidate, study.candidates)}")
    with choose(study, options or Options()) as choice:
        explanation = explain(study.manifest.rule, choice.pool, choice.selection, candidate)
        choice.would_fail(candidate)  # So that the checks know all of it, whatever the rule measured.
        checks = preview_checks(choice)
        kept_out = next((_pictured(choice, each) for each in checks.kept_out if each.id == candidate), None)
    origins = {
        name: "declared" if name in study.origins.declared else "measured" for name in study.origins.metrics
    }
    return CandidateReport(**dict(explanation), origins=origins, kept_out=kept_out, checks=checks)


def explain_slot(
    manifest: Path | str, slot: int, options: Options | None = None, *, most: int = 5
) -> SlotReport:
    """The next admissible candidates for a slot, each with its cost and its swap."""
    with choose(load_study(Path(manifest)), options or Options()) as choice:
        found = alternatives(
            choice.study.manifest.rule,
            choice.pool,
            choice.selection,
            slot,
            most=most,
            would_fail=choice.would_fail,
        )
        return SlotReport(**dict(found), checks=preview_checks(choice))


def _pictured(choice: SelectResult, candidate: KeptOut) -> KeptOut:
    """Draw its two places into the cache, which git leaves out. There may be no build to hold them."""
    from sgh_build.base.files.png import encode_png
    from sgh_build.pipeline.stages.run import compared_images
    from sgh_build.report.pictures import both_places

    images = compared_images(choice.decision, candidate) if choice.decision else None
    if images is None or candidate.match is None:
        return candidate
    path = choice.study.project.cache / "kept-out" / f"{portable_name(candidate.id)}.png"
    write_atomic(path, encode_png(both_places(*images, candidate.match), None))
    return candidate.model_copy(update={"picture": str(path)})
