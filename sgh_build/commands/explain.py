"""`explain`: why a candidate is in or out, and what else could take a slot."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import AnyPath, portable_stem
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.options import Options
from sgh_build.commands.select import SelectResult, choose, preview_checks
from sgh_build.study.loading import load_study
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.checks import TWINS, KeptOut
from sgh_build.study.rule.bounds import failed_limits
from sgh_build.study.rule.explanation import (
    Alternatives,
    Explanation,
    Replacements,
    alternatives,
    explain,
    replacements,
)

if TYPE_CHECKING:
    from sgh_build.pipeline.stages.inputs import ImageSet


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
    options = options or Options()
    with choose(study, options, lock_suffices=lambda recorded: not _is_spare(recorded, candidate)) as choice:
        explanation = explain(study.manifest.rule, choice.pool, choice.selection, candidate)
        choice.would_fail(candidate)  # Runs every check on it, also those that the rule did not need.
        checks = preview_checks(choice)
        kept_out = next(
            (_with_picture(choice, out, options) for out in checks.kept_out if out.id == candidate), None
        )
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
        The slot's final, and the alternatives, each with its cost and a swap to paste. In a category with
        `count: all`, it has a removal to paste instead.

    Raises
    ------
    BadInput
        If the manifest is not valid, or no final has that slot.
    CannotRun
        If a model, an extra or a program that is needed is missing.
    """
    with choose(
        load_study(Path(manifest)), options or Options(), lock_suffices=partial(_need_no_spare, [slot])
    ) as choice:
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
    with choose(load_study(manifest), Options(), lock_suffices=partial(_need_no_spare, reasons)) as choice:
        rule = choice.study.manifest.rule
        return replacements(rule, choice.pool, choice.selection, reasons, would_fail=choice.would_fail)


def _need_no_spare(slots: Collection[int], choice: SelectResult) -> bool:
    """Return whether all of some slots are of categories with `count: all`, whose finals are only removed."""
    rule = choice.study.manifest.rule
    return all(rule.takes_all(pick.category) for pick in choice.selection.finals if pick.slot in slots)


def _is_spare(choice: SelectResult, name: str) -> bool:
    """Return whether a candidate passes the filters but was never reached, and so not fully screened."""
    selection = choice.selection
    reached = {step.id for step in selection.walk} | {
        pick.id for pick in (*selection.finals, *selection.removed)
    }
    if name in reached or name in selection.excluded:
        return False
    entry = next(entry for entry in choice.pool.candidates if entry.id == name)
    return not failed_limits(entry, selection.limits_of(entry.category))


def _with_picture(choice: SelectResult, candidate: KeptOut, options: Options) -> KeptOut:
    """Draw both places of its match. The picture goes into the cache, since there may be no build."""
    # Imported here, so that a study of tables alone loads no imaging library.
    from sgh_build.base.files.png import encode_png
    from sgh_build.pipeline.caching_driver import caching_driver
    from sgh_build.pipeline.context import BuildContext
    from sgh_build.pipeline.stages.inputs import ImageSet
    from sgh_build.pipeline.stages.run import compared_images
    from sgh_build.report.pictures import both_places

    study, match = choice.study, candidate.match
    if match is None:
        return candidate
    with ExitStack() as stack:
        if choice.decision:
            image_set = choice.decision.image_set
        else:
            driver = stack.enter_context(caching_driver(study.project.cache, options, study.project))
            image_set = ImageSet(BuildContext(study, driver))
            _open_both(image_set, candidate, match.reference)
        images = compared_images(image_set, candidate)
        if images is None:
            return candidate
        path = study.project.cache / "kept-out" / f"{portable_stem(candidate.id)}.png"
        write_atomic(path, encode_png(both_places(*images, match), None))
    return candidate.model_copy(update={"picture": str(path)})


def _open_both(image_set: "ImageSet", candidate: KeptOut, other: str) -> None:
    """Open a candidate, and the twin or the reference that it matches."""
    study = image_set.context.study
    image_set.open([study.candidates[candidate.id]])
    if TWINS in candidate.failed:
        image_set.open([study.candidates[other]])
    elif other in study.references:
        image_set.library([study.references[other]])
    else:  # It lies among the references without a row.
        image_set.screening_library()
