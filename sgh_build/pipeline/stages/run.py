"""Running every stage of a study, and what that leaves on record."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from sgh_build.base.errors import CheckFailed
from sgh_build.base.text import counted
from sgh_build.pipeline.checks import clearest_match
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.finals import BuiltFinal, finish, provenance_of
from sgh_build.pipeline.stages.selection import SelectionOutcome, decide
from sgh_build.study.manifest.value_origins import PIXEL_DIGEST
from sgh_build.study.records.check_report import allowance_to_paste
from sgh_build.study.records.checks import COPY, INHERITED_LAYOUT, TWINS, UNLIKE_TISSUE, KeptOut, failed
from sgh_build.study.records.history import History
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import StoredImage

_TOLD = 20


def kept_out(decision: SelectionOutcome) -> list[KeptOut]:
    """Every candidate besides the finals that was seen to fail a check: copies first, then by id."""
    finals = {pick.id for pick in decision.selection.finals}
    checker, found = decision.measurements.checker, []
    for name, sample in sorted(decision.image_set.candidates.items()):
        if name in finals:
            continue
        if evidence := failed(checker.checks(sample)):
            match = clearest_match(checker.screenings(sample), next(iter(evidence)))
            found.append(KeptOut(id=name, category=sample.category, failed=evidence, match=match))
        elif twin := min(finals.intersection(decision.twins.found.get(name, ())), default=None):
            match = next(iter(decision.twins.found[name][twin]), None)
            evidence = {TWINS: f"it shows the same tissue as {twin}"}
            found.append(KeptOut(id=name, category=sample.category, failed=evidence, match=match))
    return sorted(found, key=lambda candidate: COPY not in candidate.failed)


def compared_images(decision: SelectionOutcome, candidate: KeptOut) -> tuple[StudyImage, StudyImage] | None:
    """The two images that the boxes of its match lie in."""
    if candidate.match is None:
        return None
    image_set, own = decision.image_set, decision.image_set.candidates[candidate.id]
    if TWINS in candidate.failed:
        twin = image_set.candidates[candidate.match.reference]
        return own.overlaid or own, twin.overlaid or twin
    reference = image_set.references.get(candidate.match.reference)
    return (own, reference) if reference else None


def why_too_few(decision: SelectionOutcome) -> Iterator[str]:
    """What the checks took from a rule that could not be filled, for a command that writes no report."""
    candidates = kept_out(decision)
    yield from (f"{candidate.id} was kept out. {candidate.why}" for candidate in candidates[:_TOLD])
    if rest := candidates[_TOLD:]:
        yield f"… and {counted(len(rest), 'more candidate')}. `sgh-build explain` tells of each."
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


Files: TypeAlias = dict[str, bytes | StoredImage]
"""By path in the build folder."""


@dataclass(frozen=True)
class BuildOutcome:
    context: BuildContext
    decision: SelectionOutcome
    finals: list[BuiltFinal]
    provenance: list[Provenance]
    """In the order of `finals`."""
    faults: list[str]
    """Checks that the finals fail."""
    history: History | None


def run_stages(context: BuildContext, history: History | None = None) -> BuildOutcome:
    decision = decide(context, shipping=True)
    if decision.selection.faults:
        excluded = [f"{name} was excluded: {why}" for name, why in decision.selection.excluded.items()]
        raise CheckFailed(
            *decision.selection.faults,
            *excluded,
            *decision.measurements.why_missing(),
            *why_too_few(decision),
        )
    return outcome_of(decision, history)


def outcome_of(decision: SelectionOutcome, history: History | None) -> BuildOutcome:
    """Finish and check the finals of a rule that is filled."""
    finals = finish(decision)
    entries = {entry.id: entry for entry in decision.pool.candidates}
    provenance = [provenance_of(decision, final, entries[final.pick.id]) for final in finals]
    faults = [*(fault for it in finals for fault in it.faults()), *_identical_pixels(decision, finals)]
    return BuildOutcome(
        decision.image_set.context, decision, finals, provenance, list(dict.fromkeys(faults)), history
    )


def _identical_pixels(decision: SelectionOutcome, finals: list[BuiltFinal]) -> Iterator[str]:
    """What digests show of the pixels that ship, whatever a table declared."""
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
