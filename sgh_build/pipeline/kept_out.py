"""The candidates that a check keeps from being finals."""

from collections.abc import Iterator

from sgh_build.pipeline.deciding import Decision
from sgh_build.pipeline.sample import Sample
from sgh_build.pipeline.verdicts import clearest_match
from sgh_build.records.check_report import allowance_to_paste
from sgh_build.records.checks import COPY, INHERITED_LAYOUT, TWINS, UNLIKE_TISSUE, KeptOut, failed
from sgh_build.values import counted

_TOLD = 20


def kept_out(decision: Decision) -> list[KeptOut]:
    """Every candidate besides the finals that was seen to fail a check: copies first, then by id."""
    finals = {pick.id for pick in decision.selection.finals}
    checker, found = decision.measurements.checker, []
    for name, sample in sorted(decision.shelf.candidates.items()):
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


def compared_images(decision: Decision, candidate: KeptOut) -> tuple[Sample, Sample] | None:
    """The two images that the boxes of its match lie in."""
    if candidate.match is None:
        return None
    shelf, own = decision.shelf, decision.shelf.candidates[candidate.id]
    if TWINS in candidate.failed:
        twin = shelf.candidates[candidate.match.reference]
        return own.overlaid or own, twin.overlaid or twin
    reference = shelf.references.get(candidate.match.reference)
    return (own, reference) if reference else None


def why_too_few(decision: Decision) -> Iterator[str]:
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
    if decision.shelf.assumed_scales and any(UNLIKE_TISSUE in each.failed for each in no_copies):
        yield (
            "The references were taken to have the canvas's scale. If they have another, put it in their "
            "table, under `um_per_px`."
        )
