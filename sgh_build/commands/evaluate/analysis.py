"""Turns a sweep's values into its evaluation. It reads and writes nothing."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import compress
from typing import get_args

from sgh_build.base.text import listed
from sgh_build.commands.evaluate.comparisons import (
    LEAST_UNITS,
    compare_arms,
    compare_with_parents,
    default_baseline,
    follows,
    layout_result,
    map_overlap,
    near_copies,
    on_front,
)
from sgh_build.commands.evaluate.metrics import AXES, CONTROL_IOU, DONOR_IOU, RING_GAP
from sgh_build.commands.evaluate.ranking import Contest
from sgh_build.commands.evaluate.result import (
    ArmComparison,
    ArmResult,
    Evaluation,
    Medians,
    ScreenTally,
    Section,
    SweepRow,
)
from sgh_build.commands.evaluate.sweep import (
    Sweep,
    by_arm,
    by_category,
    column,
    grouped,
    held_out,
    median_of,
    medians_of,
    share,
)
from sgh_build.instruments.feature_scales import has_features
from sgh_build.report.realism import why_not_measurable
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.realism import Realism

_AXIS_NEEDS = {
    "envelope_d": "enough training references",
    "ring_gap": "gland rings in the images and in the held-out references",
    "copy_margin": "`embedding` under the manifest's `screens`, and its model",
}

_TOLERATED_SHARE = 0.25
"""A rule can pass over a few bad images. An arm with more than this share has a bad method."""


def analyse(sweep: Sweep, baseline: str | None = None) -> Evaluation:
    """Rank the arms, compare each with `baseline` and with its parents, and note what is lacking."""
    sweep = _with_ring_gaps(sweep)
    arms, heldout = dict(sorted(by_arm(sweep.images).items())), held_out(sweep.real)
    compared = [metric for metric in sweep.metrics if column(sweep.images, metric)]
    axes = [axis for axis in AXES if axis in compared]
    # A copy of real tissue would beat every honest image, and can never ship.
    faults = {name: _reasons_to_set_aside(rows, measured=not sweep.declared) for name, rows in arms.items()}
    running = {name for name, rows in arms.items() if not faults[name] and _can_be_ranked(rows, axes)}
    contest = Contest([row for row in sweep.images if row.arm in running], axes)
    contenders = contest.ranked()
    others = sorted(arms.keys() - running, key=lambda name: (bool(faults[name]), name))
    front = {name for name in contenders if not contest.is_beaten(name)}
    results = {arm.name: arm for arm in _arm_results(sweep, arms, compared, axes, faults, front)}
    ranked = [results[name] for name in (*contenders, *others)]

    baseline = baseline or default_baseline(arms)
    comparisons = [
        compare_arms(arms[arm.name], arms[baseline], compared, "baseline")
        for arm in ranked
        if baseline in arms and arm.name != baseline
    ]
    orphaned: list[str] = []
    comparisons += compare_with_parents(arms, compared, orphaned)
    evaluation = Evaluation(
        name=sweep.name,
        declared=sweep.declared,
        arms=ranked,
        preferred=contenders[0] if contenders else None,
        preferred_by_category=dict(_winners(sweep, running, axes)),
        lead=_lead(contest, *contenders[:2], axes=axes, baseline=baseline) if contenders[1:] else None,
        axes=axes,
        baseline=baseline,
        compared=compared,
        medians=list(_medians(sweep, [arm.name for arm in ranked], compared)),
        comparisons=comparisons,
        layout_control=map_overlap(heldout, CONTROL_IOU.name),
        real_similarity=near_copies(heldout),
        real_realism=sweep.realism.heldout if sweep.realism else Realism(images=0),
        encoder=sweep.realism.encoder if sweep.realism else None,
        images=sweep.images,
        real=sweep.real,
        left_out=sweep.left_out,
        notes=sweep.notes,
        lacks={},
        could_not_run=sweep.could_not_run,
    )
    lacking: dict[Section, list[str]] = {"differences": orphaned} if orphaned else {}
    for section, lack in (*sweep.not_measured, *_what_is_lacking(evaluation)):
        lacking.setdefault(section, []).append(lack)
    return evaluation.model_copy(update={"not_measured": lacking})


def _can_be_ranked(rows: Sequence[SweepRow], axes: Sequence[str]) -> bool:
    return any(axis in row.values for row in rows for axis in axes)


def _winners(sweep: Sweep, running: Set[str], axes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each category with the arm that leads in it."""
    images = by_category(row for row in sweep.images if row.arm in running)
    for category in sweep.categories:
        if _can_be_ranked(images.get(category, []), axes):
            yield category, Contest(images[category], axes).ranked()[0]


def _lead(
    contest: Contest, best: str, second: str, *, axes: Sequence[str], baseline: str | None
) -> ArmComparison:
    """Compare the first two arms on the images that they were ranked by."""
    own, others = contest.like_for_like(best, second)
    if not own:
        return ArmComparison(
            arm=best, against=second, kind="runner-up", paired=0, by_median=0, unmatched=0, differences={}
        )
    lead = compare_arms(own, others, axes, "runner-up")
    if best != baseline:
        return lead
    # Unpaired differences depend on which arm gives the medians, and on the page the baseline does.
    behind = compare_arms(others, own, axes, "runner-up").differences
    return lead.model_copy(update={"differences": {axis: found.negated() for axis, found in behind.items()}})


def _with_ring_gaps(sweep: Sweep) -> Sweep:
    """Return the sweep with `ring_gap` added to each row that has a `ring_fraction` to compare."""
    real = {
        name: median_of(rows, "ring_fraction") for name, rows in by_category(held_out(sweep.real)).items()
    }

    def with_gap(row: SweepRow) -> SweepRow:
        own, typical = row.values.get("ring_fraction"), real.get(row.category)
        if own is None or typical is None:
            return row
        gap = round(abs(own - typical), RING_GAP.decimals)
        return row.model_copy(update={"values": row.values | {RING_GAP.name: gap}})

    return replace(sweep, images=list(map(with_gap, sweep.images)), real=list(map(with_gap, sweep.real)))


def _arm_results(
    sweep: Sweep,
    arms: Mapping[str, Sequence[SweepRow]],
    compared: Sequence[str],
    axes: Sequence[str],
    faults: Mapping[str, list[str]],
    front: Set[str],
) -> Iterator[ArmResult]:
    best = {
        row.id
        for rows in by_category(row for row in sweep.images if not row.failed_screens()).values()
        for row in compress(rows, on_front([row.values for row in rows], axes))
    }
    limits = {
        category: max(distances)
        for category, rows in by_category(held_out(sweep.real)).items()
        if (distances := column(rows, "envelope_d"))
    }
    for name, rows in arms.items():
        judged = [row for row in rows if row.category in limits]
        yield ArmResult(
            name=name,
            images=len(rows),
            categories=[
                category for category in sweep.categories if any(row.category == category for row in rows)
            ],
            medians=medians_of(rows, compared),
            within_envelope=share(
                [row.values.get("envelope_d", float("inf")) <= limits[row.category] for row in judged]
            ),
            failing=_count_failing(rows),
            screens={screen: _tally(rows, screen) for screen in sweep.screens},
            layout=layout_result(rows),
            similarity=near_copies(rows),
            realism=sweep.realism.sets[name] if sweep.realism else Realism(images=0),
            on_front=name in front,
            images_on_front=[row.id for row in rows if row.id in best],
            set_aside=faults[name],
        )


def _count_failing(rows: Sequence[SweepRow]) -> int:
    return sum(bool(row.failed_screens()) for row in rows)


def _reasons_to_set_aside(rows: Sequence[SweepRow], *, measured: bool) -> list[str]:
    alike = near_copies(rows)
    counts = {
        "fail a screen": _count_failing(rows),
        "are near-copies": len(alike.near_copies) if alike else 0,
    }
    if measured:  # The medians pass over these, and would flatter the arm.
        counts["show no measurable tissue"] = sum(not has_features(row.values) for row in rows)
    return [
        f"{count:,} of {len(rows):,} {fault}"
        for fault, count in counts.items()
        if count > _TOLERATED_SHARE * len(rows)
    ]


def _tally(rows: Sequence[SweepRow], screen: str) -> ScreenTally:
    findings = [row.findings[screen] for row in rows if screen in row.findings]
    return ScreenTally(
        hit=len(findings),
        failing=sum(finding.fails for finding in findings),
        copied=sum(finding.copied for finding in findings),
        not_measurable=sum(screen in row.not_measurable for row in rows),
    )


def _medians(sweep: Sweep, arms: Sequence[str], metrics: Sequence[str]) -> Iterator[Medians]:
    """Yield, for each category, the medians of the held-out fields, of each arm, and of each cut."""
    real, made = by_category(held_out(sweep.real)), by_category(sweep.images)
    for category in (category for category in sweep.categories if category in made):
        cuts = grouped(made[category], lambda row: row.cut)
        groups: list[tuple[str | None, str | None, list[SweepRow]]] = [(None, None, real.get(category, []))]
        for cut, rows in [(None, made[category]), *(sorted(cuts.items()) if any(cuts) else ())]:
            members = by_arm(rows)
            groups += [(cut, arm, members.get(arm, [])) for arm in arms]
        for cut, arm, rows in groups:
            if rows:
                yield Medians(
                    category=category, cut=cut, arm=arm, images=len(rows), values=medians_of(rows, metrics)
                )


def _what_is_lacking(evaluation: Evaluation) -> Iterator[tuple[Section, str]]:
    """Yield what could not be measured and why, each with the section of the page that says so."""
    if not evaluation.images:
        yield from ((section, "There is no usable image yet.") for section in get_args(Section))
        return
    yield from (("features", line) for line in _features_lacking(evaluation))
    yield from (("differences", line) for line in _differences_lacking(evaluation))
    yield from (("front", line) for line in _front_lacking(evaluation))
    if not evaluation.declared:
        yield from (("layout", line) for line in _layout_lacking(evaluation))
        yield from (("realism", line) for line in _realism_lacking(evaluation))
        if lone := [arm.name for arm in evaluation.arms if not arm.similarity]:
            yield "similarity", f"Nothing to compare within {listed(lone)}: that takes two images."


def _features_lacking(evaluation: Evaluation) -> Iterator[str]:
    real = by_category(held_out(evaluation.real))
    if without := sorted({row.category for row in evaluation.images} - real.keys()):
        yield f"No real row for {listed(without)}: add references with the split `heldout`."


def _differences_lacking(evaluation: Evaluation) -> Iterator[str]:
    arms = [arm.name for arm in evaluation.arms]
    if evaluation.baseline and evaluation.baseline not in arms:
        yield f"No baseline: among the usable images {unknown_name_message('arm', evaluation.baseline, arms)}"
    elif not evaluation.comparisons:
        yield "There is only one arm, and no parent to compare it with."
    if any(
        difference.low is None
        for comparison in evaluation.comparisons
        for difference in comparison.differences.values()
    ):
        yield f"A difference has no interval where it rests on fewer than {LEAST_UNITS} pairs or images."
    if evaluation.comparisons and not any(comparison.paired for comparison in evaluation.comparisons):
        yield (
            f"No {evaluation.paired_by} pairs the arms, so they are compared by their medians."
            if evaluation.paired_by
            else "No column pairs the arms, so they are compared by their medians. If images of two arms "
            "belong together, give them the same `seed`."
        )


def _front_lacking(evaluation: Evaluation) -> Iterator[str]:
    rest = f"The front is drawn on {listed(evaluation.axes)}." if evaluation.axes else ""
    for axis in AXES:
        if axis not in evaluation.axes:
            yield f"No {axis}, which needs {_AXIS_NEEDS[axis]}. {rest}".strip()
    if len({tuple(arm.categories) for arm in evaluation.arms}) > 1:
        yield (
            "The arms do not all cover the same categories, so their overall medians are not like for like. "
            "The ranking and the differences are."
        )


def _layout_lacking(evaluation: Evaluation) -> Iterator[str]:
    if without := [arm.name for arm in evaluation.arms if not arm.layout.drawing]:
        yield f"No usable label map in {listed(without)}, so there is none to follow. Add `label_map`."
    if few := [
        arm.name for arm in evaluation.arms if arm.layout.drawing and arm.layout.drawing.gain.low is None
    ]:
        yield f"Too few different label maps for an interval in {listed(few)}: that takes {LEAST_UNITS}."
    if not column(evaluation.images, DONOR_IOU.name):
        yield "No overlap with a donor: that takes a single donor of the canvas's size, with lumina."
    if any(arm.layout.drawing or arm.layout.donor for arm in evaluation.arms) and not follows(
        evaluation.layout_control
    ):
        yield (
            f"The positive control did not succeed, which takes {LEAST_UNITS} held-out fields with lumina. "
            "So a low overlap may be the instrument's fault, and not the arm's."
        )


def _realism_lacking(evaluation: Evaluation) -> Iterator[str]:
    unmeasured = {arm.name: arm.realism for arm in evaluation.arms if not arm.realism.intervals}
    yield from why_not_measurable(unmeasured)
    if len(unmeasured) < len(evaluation.arms) and not all(
        row.patient or row.slide for row in evaluation.real
    ):
        yield "Some references name no `patient` or `slide`, so the intervals may be too narrow."
