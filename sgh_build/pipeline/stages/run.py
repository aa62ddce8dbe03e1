"""Running the stages that follow the rule, and what a study's stages leave on record."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from sgh_build.base.errors import CheckFailed
from sgh_build.base.text import first_and_rest
from sgh_build.pipeline.checks import clearest_match
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.finals import BuiltFinal, finish_finals, provenance_of
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.pipeline.stages.selection import SelectionOutcome
from sgh_build.study.manifest.value_origins import PIXEL_DIGEST
from sgh_build.study.records.check_report import allowance_to_paste
from sgh_build.study.records.checks import COPY, INHERITED_LAYOUT, TWINS, UNLIKE_TISSUE, KeptOut, failed
from sgh_build.study.records.history import History
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import StoredImage

_CANDIDATES_SHOWN = 20


Files: TypeAlias = dict[str, bytes | StoredImage]
"""By path in the build folder."""


@dataclass(frozen=True)
class BuildOutcome:
    """What the stages give, from which the lock, the files and the report are written."""

    context: BuildContext
    decision: SelectionOutcome
    finals: list[BuiltFinal]
    provenance: list[Provenance]
    """In the order of `finals`."""
    faults: list[str]
    """Checks that the finals fail."""
    history: History | None


def finish_stages(decision: SelectionOutcome, history: History | None) -> BuildOutcome:
    """Run the stages that follow the rule. A rule that is not filled raises `CheckFailed`."""
    if decision.selection.faults:
        excluded = [f"{name} was excluded: {why}" for name, why in decision.selection.excluded.items()]
        raise CheckFailed(
            *decision.selection.faults,
            *excluded,
            *decision.measurements.why_missing(),
            *_why_too_few(decision),
        )
    return outcome_of(decision, history)


def outcome_of(decision: SelectionOutcome, history: History | None) -> BuildOutcome:
    """Finish and check the finals of a rule that is filled."""
    finals = finish_finals(decision)
    provenance = provenance_of(decision, finals)
    faults = [*(fault for final in finals for fault in final.faults()), *_identical_pixels(decision, finals)]
    return BuildOutcome(
        decision.image_set.context, decision, finals, provenance, list(dict.fromkeys(faults)), history
    )


def kept_out(decision: SelectionOutcome) -> list[KeptOut]:
    """Every candidate besides the finals that was seen to fail a check: copies first, then by id."""
    finals = {pick.id for pick in decision.selection.finals}
    checker, found = decision.measurements.checker, []
    for name, image in sorted(decision.image_set.candidates.items()):
        if name in finals:
            continue
        if evidence := failed(checker.checks(image)):
            match = clearest_match(checker.screenings(image), next(iter(evidence)))
            found.append(KeptOut(id=name, category=image.category, failed=evidence, match=match))
        elif twin := min(finals.intersection(decision.twins.found.get(name, ())), default=None):
            match = next(iter(decision.twins.found[name][twin]), None)
            evidence = {TWINS: f"it shows the same tissue as {twin}"}
            found.append(KeptOut(id=name, category=image.category, failed=evidence, match=match))
    return sorted(found, key=lambda candidate: COPY not in candidate.failed)


def compared_images(image_set: ImageSet, candidate: KeptOut) -> tuple[StudyImage, StudyImage] | None:
    """Return the two images that the boxes of a candidate's match lie in, if it has one."""
    if candidate.match is None:
        return None
    own = image_set.candidates[candidate.id]
    if TWINS in candidate.failed:
        twin = image_set.candidates[candidate.match.reference]
        return own.overlaid or own, twin.overlaid or twin
    reference = image_set.references.get(candidate.match.reference)
    return (own, reference) if reference else None


def _why_too_few(decision: SelectionOutcome) -> Iterator[str]:
    """Yield the candidates that the checks kept out of a rule that is not filled, and what may help."""
    candidates = kept_out(decision)
    shown, rest = first_and_rest(candidates, _CANDIDATES_SHOWN)
    yield from (f"{candidate.id} was kept out. {candidate.why}" for candidate in shown)
    if rest:
        yield f"{rest}. `sgh-build explain` tells of each."
    rows = decision.study.candidates
    no_copies = [candidate for candidate in candidates if COPY not in candidate.failed]
    if arms := sorted({rows[each.id].arm for each in no_copies if INHERITED_LAYOUT in each.failed}):
        yield (
            "If redrawn patients may be released, say why under `allow`. The signers and the package will "
            f"tell of it:\n{allowance_to_paste(INHERITED_LAYOUT, arms)}"
        )
    if decision.image_set.assumed_scales and any(UNLIKE_TISSUE in each.failed for each in no_copies):
        yield (
            "The references were taken to have the canvas's scale. If they have another, put it in their "
            "table, under `um_per_px`."
        )


def _identical_pixels(decision: SelectionOutcome, finals: list[BuiltFinal]) -> Iterator[str]:
    """Yield each breach of a `distinct: sha256` constraint by the pixels that actually ship."""
    constraints = decision.study.manifest.selection.constraints.items()
    first: dict[tuple[str, str, str], int] = {}
    for final in finals:
        pick, digest = final.pick, final.shipped.pixel_sha256
        for name, constraint in constraints:
            place = (name, pick.category if constraint.scope == "category" else "", digest)
            if constraint.distinct == PIXEL_DIGEST and first.setdefault(place, pick.slot) != pick.slot:
                yield (
                    f"Slot {pick.slot} ({pick.id}) has the pixels of slot {first[place]}, against "
                    f"'{name}'. Swap it out."
                )
