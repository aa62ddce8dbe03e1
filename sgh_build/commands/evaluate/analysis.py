"""From a sweep's values to its evaluation. No files, clock or console."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import get_args

from sgh_build.base.text import listed
from sgh_build.commands.evaluate.comparisons import (
    LEAST_UNITS,
    against_parents,
    compare,
    costs,
    default_baseline,
    following,
    follows,
    layout,
    on_front,
    similarity,
)
from sgh_build.commands.evaluate.realism import LEAST_UNITS_A_SIDE, NEIGHBOURS, has_features, realism
from sgh_build.commands.evaluate.result import (
    BETTER,
    ArmResult,
    Evaluation,
    Medians,
    ScreenTally,
    Section,
    Sweep,
    SweepRow,
    by_arm,
    by_category,
    column,
    decimals,
    grouped,
    held_out,
    median_of,
    medians_of,
    share,
)
from sgh_build.study.manifest.reading import unknown

_AXIS_NEEDS = {
    "envelope_d": "enough training references",
    "ring_gap": "gland rings in the images and in the held-out references",
    "copy_margin": "`embedding` under the manifest's `screens`, and its model",
}


def lacks(found: Evaluation) -> Iterator[tuple[Section, str]]:
    if not found.images:
        yield from ((section, "There is no usable image yet.") for section in get_args(Section))
        return
    yield from (("features", it) for it in _features(found))
    yield from (("differences", it) for it in _differences(found))
    yield from (("front", it) for it in _front(found))
    if not found.declared:
        yield from (("layout", it) for it in _layout(found))
        yield from (("realism", it) for it in _realism(found))
        if lone := [arm.name for arm in found.arms if not arm.similarity]:
            yield "similarity", f"Nothing to compare within {listed(lone)}: that takes two images."


def _features(found: Evaluation) -> Iterator[str]:
    real = by_category(held_out(found.real))
    if bare := sorted({row.category for row in found.images} - real.keys()):
        yield f"No real row for {listed(bare)}: add references with the split `heldout`."


def _differences(found: Evaluation) -> Iterator[str]:
    arms = [arm.name for arm in found.arms]
    if found.baseline and found.baseline not in arms:
        yield f"No baseline: among the usable images {unknown('arm', found.baseline, arms)}"
    elif not found.comparisons:
        yield "There is only one arm, and no parent to compare it with."
    if any(it.low is None for comparison in found.comparisons for it in comparison.differences.values()):
        yield f"A difference has no interval where it rests on fewer than {LEAST_UNITS} cartoons or images."


def _front(found: Evaluation) -> Iterator[str]:
    rest = f"The front is drawn on {listed(found.axes)}." if found.axes else ""
    for axis in BETTER:
        if axis not in found.axes:
            yield f"No {axis}, which needs {_AXIS_NEEDS[axis]}. {rest}".strip()
    if len({tuple(arm.categories) for arm in found.arms}) > 1:
        yield (
            "The arms do not all cover the same categories, so their overall medians are not like for like. "
            "The paired differences are."
        )


def _layout(found: Evaluation) -> Iterator[str]:
    if bare := [arm.name for arm in found.arms if not arm.layout.drawing]:
        yield f"No usable label map in {listed(bare)}, so there is no drawing to follow. Add `label_map`."
    if few := [it.name for it in found.arms if it.layout.drawing and it.layout.drawing.gain.low is None]:
        yield f"Too few different label maps for an interval in {listed(few)}: that takes {LEAST_UNITS}."
    if not column(found.images, "donor_iou"):
        yield "No overlap with a donor: that takes a single donor of the canvas's size, with lumina."
    if any(arm.layout.drawing or arm.layout.donor for arm in found.arms) and not follows(
        found.layout_control
    ):
        yield (
            f"The positive control did not succeed, which takes {LEAST_UNITS} held-out fields with lumina. "
            "So a low overlap may be the instrument's fault, and not the arm's."
        )


def _realism(found: Evaluation) -> Iterator[str]:
    if bare := [arm.name for arm in found.arms if not arm.realism.auc]:
        yield f"No classifier for {listed(bare)}: that takes two real slides, and two seeds or images."
    if few := [arm.name for arm in found.arms if arm.realism.auc and arm.realism.auc.low is None]:
        yield (
            f"The AUC of {listed(few)} is rough, and has no interval: that takes {LEAST_UNITS_A_SIDE} real "
            "slides, and as many seeds or images."
        )
    if bare := [arm.name for arm in found.arms if arm.realism.precision is None]:
        yield (
            f"No precision or recall for {listed(bare)}: they take {NEIGHBOURS + 1} images and as many real "
            "fields in one category."
        )
    if any(not row.slide for row in found.real):
        yield "Some references name no `slide`. Each counts as its own, which flatters the classifier."


TOLERATED_SHARE = 0.25
"""A rule can pass over a few bad images. An arm with more than this share has a bad method."""


def analyse(sweep: Sweep, baseline: str | None = None) -> Evaluation:
    sweep = _with_ring_gaps(sweep)
    arms, heldout = dict(sorted(by_arm(sweep.images).items())), held_out(sweep.real)
    compared = [metric for metric in sweep.metrics if column(sweep.images, metric)]
    axes = [axis for axis in BETTER if axis in compared]
    ranked = sorted(
        _arms(sweep, arms, compared, axes), key=lambda it: (bool(it.set_aside), costs(it.medians, axes))
    )
    contenders = [it.name for it in ranked if not it.set_aside and it.medians.keys() & axes]

    medians = list(_medians(sweep, [it.name for it in ranked], compared))
    winners: dict[str, str] = {}
    for it in sorted(medians, key=lambda it: costs(it.values, axes)):
        if it.cut is None and it.arm and it.arm in contenders and it.values.keys() & axes:
            winners.setdefault(it.category, it.arm)

    baseline = baseline or default_baseline(arms)
    comparisons = [
        compare(arms[it.name], arms[baseline], compared, "baseline")
        for it in ranked
        if baseline in arms and it.name != baseline
    ]
    orphaned: list[str] = []
    comparisons += against_parents(arms, compared, orphaned)
    evaluation = Evaluation(
        name=sweep.name,
        declared=sweep.declared,
        arms=ranked,
        preferred=contenders[0] if contenders else None,
        preferred_by_category={it: winners[it] for it in sweep.categories if it in winners},
        lead=compare(arms[contenders[0]], arms[contenders[1]], axes, "runner-up") if contenders[1:] else None,
        axes=axes,
        baseline=baseline,
        compared=compared,
        medians=medians,
        comparisons=comparisons,
        layout_control=following(heldout, "control_iou"),
        real_similarity=similarity(heldout),
        real_realism=realism(heldout, [row for row in sweep.real if row.split == "train"]),
        images=sweep.images,
        real=sweep.real,
        left_out=sweep.left_out,
        notes=sweep.notes,
        lacks={},
        could_not_run=sweep.could_not_run,
    )
    lacking: dict[Section, list[str]] = {"differences": orphaned} if orphaned else {}
    for section, lack in (*sweep.lacks, *lacks(evaluation)):
        lacking.setdefault(section, []).append(lack)
    return evaluation.model_copy(update={"lacks": lacking})


def _with_ring_gaps(sweep: Sweep) -> Sweep:
    """The distance of `ring_fraction` from the median of the category's held-out fields."""
    real = {
        name: median_of(rows, "ring_fraction") for name, rows in by_category(held_out(sweep.real)).items()
    }

    def with_gap(row: SweepRow) -> SweepRow:
        own, typical = row.values.get("ring_fraction"), real.get(row.category)
        if own is None or typical is None:
            return row
        gap = round(abs(own - typical), decimals("ring_gap"))
        return row.model_copy(update={"values": row.values | {"ring_gap": gap}})

    return replace(sweep, images=list(map(with_gap, sweep.images)), real=list(map(with_gap, sweep.real)))


def _arms(
    sweep: Sweep, arms: Mapping[str, Sequence[SweepRow]], compared: Sequence[str], axes: Sequence[str]
) -> Iterator[ArmResult]:
    medians = {name: medians_of(rows, compared) for name, rows in arms.items()}
    # A copy of real tissue would beat every honest image, and can never ship.
    faults = {name: _faults(rows, measured=not sweep.declared) for name, rows in arms.items()}
    running = [name for name in arms if not faults[name]]
    front = set(compress(running, on_front([medians[name] for name in running], axes)))
    best = {
        row.id
        for rows in by_category(it for it in sweep.images if not it.faults()).values()
        for row in compress(rows, on_front([it.values for it in rows], axes))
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
            categories=[it for it in sweep.categories if any(row.category == it for row in rows)],
            medians=medians[name],
            within_envelope=share(
                [row.values.get("envelope_d", float("inf")) <= limits[row.category] for row in judged]
            ),
            failing=_failing(rows),
            screens={screen: _tally(rows, screen) for screen in sweep.screens},
            layout=layout(rows),
            similarity=similarity(rows),
            realism=realism(rows, sweep.real),
            on_front=name in front,
            images_on_front=[row.id for row in rows if row.id in best],
            set_aside=faults[name],
        )


def _failing(rows: Sequence[SweepRow]) -> int:
    return sum(bool(row.faults()) for row in rows)


def _faults(rows: Sequence[SweepRow], *, measured: bool) -> list[str]:
    alike = similarity(rows)
    counts = {"fail a screen": _failing(rows), "are near-copies": len(alike.near_copies) if alike else 0}
    if measured:  # The medians pass over these, and would flatter the arm.
        counts["show no measurable tissue"] = sum(not has_features(row) for row in rows)
    return [
        f"{it} of {len(rows)} {fault}" for fault, it in counts.items() if it > TOLERATED_SHARE * len(rows)
    ]


def _tally(rows: Sequence[SweepRow], screen: str) -> ScreenTally:
    found = [row.findings[screen] for row in rows if screen in row.findings]
    return ScreenTally(
        hit=len(found),
        failing=sum(it.fails for it in found),
        copied=sum(it.copied for it in found),
        not_measurable=sum(screen in row.not_measurable for row in rows),
    )


def _medians(sweep: Sweep, arms: Sequence[str], metrics: Sequence[str]) -> Iterator[Medians]:
    """For each category: the held-out fields, each arm over all cuts, and then each cut."""
    real, made = by_category(held_out(sweep.real)), by_category(sweep.images)
    for category in (it for it in sweep.categories if it in made):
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
