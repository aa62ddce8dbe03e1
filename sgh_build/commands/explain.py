"""`explain`: why a candidate is in or out, and what else could take a slot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import AnyPath, portable_stem
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.options import Options
from sgh_build.commands.select import SelectResult, choose, preview_checks
from sgh_build.study.loading import load_study
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.checks import KeptOut
from sgh_build.study.rule.explanation import (
    Alternatives,
    Explanation,
    Replacements,
    alternatives,
    explain,
    replacements,
)


class CandidateReport(Explanation):
    """Why one candidate is a final or is not. It has the attributes of `Explanation`, and these.

    Attributes
    ----------
    origins : dict
        "measured" or "declared", for each metric that the rule names.
    kept_out : KeptOut or None
        The checks that it would fail as a final.
    checks : CheckReport
        The checks on the study's finals.
    """

    origins: dict[str, Literal["measured", "declared"]] = Field(
        description="Where each metric that the rule names comes from."
    )
    kept_out: KeptOut | None = Field(
        description="The checks that it would fail as a final, if any were seen."
    )
    checks: CheckReport = Field(description="The checks on the study's finals.")


class SlotReport(Alternatives):
    """What could take one slot. It has the attributes of `Alternatives`, and this.

    Attributes
    ----------
    checks : CheckReport
        The checks on the study's finals.
    """

    checks: CheckReport = Field(description="The checks on the study's finals.")


def explain_candidate(manifest: AnyPath, candidate: str, options: Options | None = None) -> CandidateReport:
    """Say why a candidate is a final or is not.

    Parameters
    ----------
    manifest : str or path-like
        The study's manifest.
    candidate : str
        The candidate's id.
    options : Options, optional
        Workers, progress, and permission to run the manifest's commands.

    Returns
    -------
    CandidateReport
        Its value and the bound for each filter, its rank, what stops it, and what would admit it.

    Raises
    ------
    BadInput
        If the manifest is not valid, or has no such candidate.
    CannotRun
        If a model, an extra or a program that is needed is missing.
    """
    study = load_study(Path(manifest))
    if candidate not in study.candidates:
        raise BadInput(f"{manifest}: {unknown_name_message('candidate', candidate, study.candidates)}")
    with choose(study, options or Options()) as choice:
        explanation = explain(study.manifest.rule, choice.pool, choice.selection, candidate)
        choice.would_fail(candidate)  # Runs every check on it, also those that the rule did not need.
        checks = preview_checks(choice)
        kept_out = next((_with_picture(choice, out) for out in checks.kept_out if out.id == candidate), None)
    origins = {
        name: "declared" if name in study.origins.declared else "measured" for name in study.origins.metrics
    }
    return CandidateReport(**dict(explanation), origins=origins, kept_out=kept_out, checks=checks)


def explain_slot(
    manifest: AnyPath, slot: int, options: Options | None = None, *, most: int = 5
) -> SlotReport:
    """List the next candidates that could take a slot.

    Parameters
    ----------
    manifest : str or path-like
        The study's manifest.
    slot : int
        The slot's number, from 1.
    options : Options, optional
        Workers, progress, and permission to run the manifest's commands.
    most : int, optional
        How many candidates to list.

    Returns
    -------
    SlotReport
        The slot's final, and the alternatives, each with its cost and a swap to paste.

    Raises
    ------
    BadInput
        If the manifest is not valid, or no final has that slot.
    CannotRun
        If a model, an extra or a program that is needed is missing.
    """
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


def replace_slots(manifest: Path, reasons: Mapping[int, str]) -> Replacements:
    """Return the swaps or removals that take the finals out of some slots, given the reason for each."""
    with choose(load_study(manifest), Options()) as choice:
        rule = choice.study.manifest.rule
        return replacements(rule, choice.pool, choice.selection, reasons, would_fail=choice.would_fail)


def _with_picture(choice: SelectResult, candidate: KeptOut) -> KeptOut:
    """Draw both places of its match. The picture goes into the cache, since there may be no build."""
    # Imported here, so that a study of tables alone loads no imaging library.
    from sgh_build.base.files.png import encode_png
    from sgh_build.pipeline.stages.run import compared_images
    from sgh_build.report.pictures import both_places

    images = compared_images(choice.decision, candidate) if choice.decision else None
    if images is None or candidate.match is None:
        return candidate
    path = choice.study.project.cache / "kept-out" / f"{portable_stem(candidate.id)}.png"
    write_atomic(path, encode_png(both_places(*images, candidate.match), None))
    return candidate.model_copy(update={"picture": str(path)})
