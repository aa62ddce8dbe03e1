"""An evaluation's page and its plots. The sections are defined in the order in which they appear."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from operator import itemgetter
from statistics import quantiles
from typing import TypeVar

from sgh_build.base.document import (
    Alarm,
    Block,
    Bullets,
    Cell,
    Document,
    Gallery,
    Heading,
    Link,
    Notice,
    Paragraph,
    Picture,
    Strong,
    bullets,
    table,
)
from sgh_build.base.files.reading import portable_name
from sgh_build.base.files.writing import PATIENTS
from sgh_build.base.text import counted
from sgh_build.commands.evaluate.comparisons import LEAST_GAIN, NEAR_COPY_SSIM, follows
from sgh_build.commands.evaluate.contact_sheets import CROP_PX, ContactSheet
from sgh_build.commands.evaluate.metrics import NEAREST_SSIM, better_sign, sweep_metric
from sgh_build.commands.evaluate.result import (
    ArmComparison,
    Estimate,
    Evaluation,
    MapOverlap,
    NearCopies,
    ScreenTally,
    Section,
    SweepRow,
)
from sgh_build.commands.evaluate.summary import (
    ONLY_DECLARED,
    figure,
    overview_table,
    shown_comparisons,
    verdict,
    with_interval,
)
from sgh_build.commands.evaluate.sweep import by_arm, by_category, column, held_out, median_of
from sgh_build.parts.declaration import Metric, ScreenPart
from sgh_build.report.metrics import name_and_direction
from sgh_build.report.plots import (
    Interval,
    Panel,
    Point,
    Strip,
    Tone,
    interval_plot,
    scatter_plot,
    strip_plot,
)
from sgh_build.report.realism import REAL_LABEL, flattery_warning, realism_blocks, resting_on_features
from sgh_build.study import catalog

T = TypeVar("T")

FEATURES_FILE = "features.csv"
MEDIANS_FILE = "medians.csv"
DATA_FILE = "evaluation.json"

_CONTROL = "positive control"


def evaluation_pages(
    evaluation: Evaluation, sheets: Sequence[ContactSheet], failure_pictures: Sequence[Picture]
) -> list[Document]:
    """Return the main page and then those of further contact sheets."""

    def section(title: str, name: Section, blocks: Iterator[Block]) -> Iterator[Block]:
        yield Heading(title)
        if evaluation.images:
            yield from blocks
        if lacking := evaluation.not_measured.get(name):
            yield Notice(Strong("What this section lacks"), [line.replace("`", "'") for line in lacking])

    warning = [Notice(PATIENTS)] if sheets and evaluation.real else []
    blocks = [
        *_overview(evaluation),
        *section("Pareto front", "front", _front(evaluation)),
        *section("Paired differences", "differences", _differences(evaluation)),
        *section("Layout", "layout", _layout(evaluation)),
        *section("Near-copies", "similarity", _near_copies(evaluation)),
        *section("Screens", "screens", _screens(evaluation)),
        *_failures(evaluation, failure_pictures),
        *section("Against real tissue", "realism", _realism(evaluation)),
        *section("Contact sheets", "sheets", _contact_sheets(evaluation, sheets)),
        *warning,
        *section("Medians", "features", _medians(evaluation)),
        *_left_out(evaluation),
        *_metrics(evaluation),
    ]
    further = [
        Document(name, f"Contact sheet {number} of {category}", [*sheet.blocks, *warning])
        for category, numbered in _numbered(sheets).items()
        for number, name, sheet in numbered[1:]
    ]
    return [Document("index", f"The arms of {evaluation.name}", blocks), *further]


def _overview(evaluation: Evaluation) -> Iterator[Block]:
    headline, reasons = verdict(evaluation)
    yield Heading("At a glance")
    yield Notice(Strong(headline), reasons, is_alarm=evaluation.preferred is None)
    if evaluation.arms:
        yield from table(*overview_table(evaluation), most=None)
    if evaluation.axes:
        arms, real = by_arm(evaluation.images), held_out(evaluation.real)
        groups: list[tuple[str, Sequence[SweepRow], Tone]] = [
            (
                arm.name,
                arms[arm.name],
                "bad" if arm.set_aside else "good" if arm.name == evaluation.preferred else "plain",
            )
            for arm in evaluation.arms
        ]
        groups += [(REAL_LABEL, real, "quiet")] if real else []
        panels = [
            _metric_panel(axis, [_quartiles(axis, *group) for group in groups]) for axis in evaluation.axes
        ]
        caption = "Medians, with the middle half of the images. Green leads, and orange is set aside."
        yield interval_plot("images/glance.svg", "The arms at a glance", panels, caption=caption)
    if len(winners := evaluation.preferred_by_category) > 1:
        names = (f"{arm} for {category}" for category, arm in winners.items())
        yield Paragraph((Strong("Leading by category:"), f"{'; '.join(names)}."))
    yield Paragraph(
        f"{counted(len(evaluation.images), 'image')} in {counted(len(evaluation.arms), 'arm')}, against "
        f"{counted(len(evaluation.real), 'real field')}. {len(evaluation.left_out) or 'None'} left out. "
        "Nothing is selected here."
    )
    if evaluation.declared:
        yield Notice(ONLY_DECLARED, is_alarm=True)
    if evaluation.could_not_run:
        yield Notice(Strong("Could not run"), evaluation.could_not_run, is_alarm=True)


def _quartiles(metric: str, label: str, rows: Sequence[SweepRow], tone: Tone) -> Interval:
    values = column(rows, metric)
    low, _, high = quantiles(values, method="inclusive") if len(values) > 1 else (None, None, None)
    return Interval(label, median_of(rows, metric), low, high, tone)


def _metric_panel(name: str, rows: Sequence[T]) -> Panel[T]:
    metric = sweep_metric(name)
    note = name_and_direction(metric)
    return Panel(metric.title, rows, "" if note == metric.title else note)


def _front(evaluation: Evaluation) -> Iterator[Block]:
    if not evaluation.axes:
        return
    yield Paragraph(
        "An image is on the front if no other of its category is as good on every axis and better on one. "
        "So is an arm, judged on like images. ring_gap is the distance of ring_fraction from the "
        "held-out median, and a missing value counts as the worst. An image that fails a screen is never on "
        "the front. Nor is an arm that is set aside, though its other images can be."
    )
    names = [arm.name for arm in evaluation.arms]
    best = {name for arm in evaluation.arms for name in arm.images_on_front}
    x, *others = evaluation.axes
    for y in others:
        panels = [
            Panel(category, points)
            for category, rows in sorted(by_category(evaluation.images).items())
            if (
                points := [
                    Point(names.index(row.arm), row.values[x], row.values[y], row.id in best)
                    for row in rows
                    if x in row.values and y in row.values
                ]
            )
        ]
        yield scatter_plot(
            f"images/front-{y}.svg",
            "The Pareto front",
            panels,
            names,
            x=name_and_direction(sweep_metric(x)),
            y=name_and_direction(sweep_metric(y)),
            caption=f"The images that have {x} and {y}. Those on the front are ringed.",
        )
    order = {name: place for place, name in enumerate(names)}
    rows: list[list[Cell]] = [
        [row.category, row.arm, row.id, *(figure(row.values.get(axis), axis) for axis in evaluation.axes)]
        for row in sorted(evaluation.images, key=lambda row: (row.category, order[row.arm]))
        if row.id in best
    ]
    yield from table(
        ["category", "arm", "on the front", *evaluation.axes],
        rows,
        rest_in=FEATURES_FILE,
        group=itemgetter(0, 1),
    )


def _differences(evaluation: Evaluation) -> Iterator[Block]:
    if evaluation.comparisons:
        is_paired = any(comparison.paired for comparison in evaluation.comparisons)
        counterpart = "its counterpart" if is_paired else "the other arm's median"
        shared = f" of the same {evaluation.paired_by}" if is_paired and evaluation.paired_by else ""
        yield Paragraph(
            f"Each image minus {counterpart}{shared}: the median difference, with its 95% "
            "bootstrap interval. Where the interval excludes zero the mark is coloured: green for better, "
            "orange for worse, and blue where neither way is better. About one in twenty does so by chance."
        )
    for kind, title in (
        ("baseline", f"Against the baseline, {evaluation.baseline}"),
        ("parent", "Against the parent pass"),
    ):
        if chosen := [comparison for comparison in shown_comparisons(evaluation) if comparison.kind == kind]:
            yield Heading(title, 3)
            yield from _comparison_blocks(evaluation, kind, chosen)


def _comparison_blocks(
    evaluation: Evaluation, kind: str, comparisons: Sequence[ArmComparison]
) -> Iterator[Block]:
    labels = [
        comparison.arm if kind == "baseline" else f"{comparison.arm} − {comparison.against}"
        for comparison in comparisons
    ]
    panels = [
        _metric_panel(
            metric,
            [
                _difference_mark(label, comparison.differences.get(metric), metric)
                for label, comparison in zip(labels, comparisons, strict=True)
            ],
        )
        for metric in evaluation.compared
        if any(metric in comparison.differences for comparison in comparisons)
    ]
    if panels:
        yield interval_plot(
            f"images/{kind}.svg",
            f"Differences from the {kind}",
            panels,
            caption="The black line is no difference.",
            no_effect=0,
        )
    rows: list[list[Cell]] = [
        [
            label,
            comparison.paired,
            comparison.by_median,
            *(
                with_interval(comparison.differences[axis], axis) if axis in comparison.differences else None
                for axis in evaluation.axes
            ),
        ]
        for label, comparison in zip(labels, comparisons, strict=True)
    ]
    yield from table(
        [
            f"arm, minus {evaluation.baseline}" if kind == "baseline" else "arms",
            "paired",
            "by median",
            *evaluation.axes,
        ],
        rows,
        most=None,
    )
    if fallbacks := [text for comparison in comparisons for text in _fallbacks(comparison)]:
        yield Bullets(fallbacks)


def _fallbacks(comparison: ArmComparison) -> Iterator[str]:
    """Say how many images had no counterpart, and what was done with them."""
    arm, other = comparison.arm, comparison.against
    if comparison.by_median and comparison.paired:
        yield (
            f"{arm}: for {counted(comparison.by_median, 'image')} with no counterpart, the difference falls "
            f"back to the median of {other} in the same category, and in the same cut where it has enough."
        )
    if comparison.unmatched:
        yield f"{arm}: {counted(comparison.unmatched, 'image')} left aside, since {other} lacks the category."


def _difference_mark(label: str, estimate: Estimate | None, metric: str) -> Interval:
    """Return a difference's mark, coloured by the metric's direction if the interval excludes zero."""
    tone: Tone = "quiet"
    if side := estimate.side() if estimate else 0:
        better = better_sign(metric)
        tone = "plain" if not better else "good" if side == better else "bad"
    return _estimate_mark(label, estimate, tone)


def _estimate_mark(label: str, estimate: Estimate | None, tone: Tone) -> Interval:
    if estimate is None:
        return Interval(label, None)
    return Interval(label, estimate.value, estimate.low, estimate.high, tone)


def _layout(evaluation: Evaluation) -> Iterator[Block]:
    control = evaluation.layout_control
    if not any(arm.layout.drawing or arm.layout.donor or arm.layout.traced for arm in evaluation.arms):
        return
    yield Paragraph(
        "The overlap (IoU) of an image's lumina with its own label map, and with that map turned by half, "
        "which is what chance gives. The ceiling is what a flat drawing of the map scores. The same test is "
        "made against the lumina of an image's donor. The positive control is each held-out field, blurred, "
        "tinted and grained, against its own lumina. An arm follows a map if the gain is sure and at least "
        f"{LEAST_GAIN}, and also follows its donors if the layout screen traces most of its images."
    )
    overlaps = {
        "Gain against the label map": {arm.name: arm.layout.drawing for arm in evaluation.arms},
        "Gain against the donor": {arm.name: arm.layout.donor for arm in evaluation.arms},
    }
    panels = [
        Panel(title, [_gain(name, overlap) for name, overlap in (*by_name.items(), (_CONTROL, control))])
        for title, by_name in overlaps.items()
        if any(by_name.values())
    ]
    if panels:
        yield interval_plot(
            "images/layout.svg",
            "Whose layout the arms follow",
            panels,
            caption="Own IoU minus turned IoU, with its 95% interval. Blue follows the map.",
            no_effect=0,
        )
    rows: list[list[Cell]] = [
        [
            arm.name,
            arm.layout.follows,
            *_overlaps(arm.layout.drawing),
            figure(arm.layout.ceiling),
            *_overlaps(arm.layout.donor),
            None if arm.layout.traced is None else f"{arm.layout.traced:,} of {arm.images:,}",
        ]
        for arm in evaluation.arms
    ]
    if control:
        outcome = "itself" if follows(control) else "not shown"
        rows.append([Strong(_CONTROL), outcome, *_overlaps(control), None, None, None, None])
    headers = [
        "arm",
        "follows",
        "own map",
        "turned",
        "ceiling",
        "donor",
        "donor turned",
        "traced by the screen",
    ]
    yield from table(headers, rows, most=None)


def _gain(label: str, overlap: MapOverlap | None) -> Interval:
    return _estimate_mark(label, overlap.gain if overlap else None, "plain" if follows(overlap) else "quiet")


def _overlaps(overlap: MapOverlap | None) -> list[Cell]:
    return [figure(overlap.own), figure(overlap.turned)] if overlap else [None, None]


def _near_copies(evaluation: Evaluation) -> Iterator[Block]:
    arms = by_arm(evaluation.images)
    rows = [
        _near_copy_row(arm.name, arm.similarity, arms[arm.name]) for arm in evaluation.arms if arm.similarity
    ]
    if not rows:
        return
    if evaluation.real_similarity:
        rows.append(_near_copy_row(Strong(REAL_LABEL), evaluation.real_similarity, held_out(evaluation.real)))
    yield Paragraph(
        "The SSIM of each image with the one of its arm whose thumbnail is most like its own. From "
        f"{NEAR_COPY_SSIM} it counts as a near-copy, as does an image in which the copy screen finds "
        "another of its arm, also shifted, turned or rescaled."
    )
    yield from table(["arm", "median", "highest", "near-copies", "closest pair"], rows, most=None)


def _near_copy_row(label: Cell, alike: NearCopies, rows: Sequence[SweepRow]) -> list[Cell]:
    closest = next(row for row in rows if row.values.get(NEAREST_SSIM.name) == alike.highest)
    copies = f"{len(alike.near_copies):,} of {len(rows):,}"
    return [
        label,
        figure(alike.median, NEAREST_SSIM.name),
        figure(alike.highest, NEAREST_SSIM.name),
        Alarm(copies) if alike.near_copies else copies,
        f"{closest.id} and {closest.nearest}",
    ]


def _screens(evaluation: Evaluation) -> Iterator[Block]:
    names = list(evaluation.arms[0].screens)
    if not names:
        return
    yield Paragraph(
        "How many images each screen found something in. Red would fail a build. A hit that does not fail is "
        "a resemblance that the pixels did not confirm as a copy, or a failure that the manifest allows."
    )
    rows: list[list[Cell]] = [
        [arm.name, arm.images, *(_tally(arm.screens[name]) for name in names)] for arm in evaluation.arms
    ]
    yield from table(["arm", "images", *names], rows, most=None)
    yield from _screen_values(evaluation)


def _tally(tally: ScreenTally) -> Cell:
    unmeasured = f"{tally.not_measurable:,} not measurable" if tally.not_measurable else ""
    if not tally.failing:
        return ", ".join(filter(None, [f"{tally.hit:,} hit" if tally.hit else "", unmeasured])) or "clean"
    return (
        Alarm(f"{tally.failing:,} {'copied' if tally.copied == tally.failing else 'fail'}"),
        f"and {tally.hit - tally.failing} hit" if tally.hit > tally.failing else "",
        unmeasured and f"({unmeasured})",
    )


def _screen_values(evaluation: Evaluation) -> Iterator[Block]:
    if metrics := _screen_metrics(evaluation):
        arms = by_arm(evaluation.images)
        rows = [
            [arm.name, *(_worst_and_median(arms[arm.name], metric) for metric in metrics)]
            for arm in evaluation.arms
        ]
        yield Paragraph("The worst value that the screens gave in each arm, with the median in brackets.")
        yield from table(["arm", *(metric.title for metric in metrics)], rows, most=None)


def _worst_and_median(rows: Sequence[SweepRow], metric: Metric) -> str | None:
    if not (values := column(rows, metric.name)):
        return None
    worst = min(values) if metric.better == "higher" else max(values)
    return f"{figure(worst, metric.name)} ({figure(median_of(rows, metric.name), metric.name)})"


def _screen_metrics(evaluation: Evaluation) -> list[Metric]:
    """Return the screens' metrics that were measured and have a direction."""
    return [
        metric
        for screen in catalog.parts(ScreenPart)
        for metric in screen.metrics
        if metric.better and column(evaluation.images, metric.name) and not evaluation.declared
    ]


def _failures(evaluation: Evaluation, pictures: Sequence[Picture]) -> Iterator[Block]:
    rows = [
        (row.id, "; ".join(dict.fromkeys(finding.evidence for finding in failures)))
        for row in evaluation.images
        if (failures := row.failures())
    ]
    if rows:
        yield Heading("Images that would fail a check", 3)
        yield from table(["image", "why"], rows, rest_in=DATA_FILE)
    if pictures:
        yield Paragraph("The image is on the left, and the real field on the right.")
        yield Gallery(pictures, columns=2)


def _realism(evaluation: Evaluation) -> Iterator[Block]:
    if arms := {arm.name: arm.realism for arm in evaluation.arms if arm.realism.intervals}:
        yield from realism_blocks(arms, evaluation.real_realism, evaluation.encoder)
        if ranked_on := resting_on_features(evaluation.axes, evaluation.encoder):
            yield flattery_warning("The arms are ranked", ranked_on, evaluation.encoder)


def _numbered(sheets: Sequence[ContactSheet]) -> dict[str, list[tuple[int, str, ContactSheet]]]:
    """Return each category's sheets with their numbers, and the names of their own pages."""
    by_name: dict[str, list[tuple[int, str, ContactSheet]]] = {}
    for sheet in sheets:
        earlier = by_name.setdefault(sheet.category, [])
        earlier.append((len(earlier) + 1, f"sheet-{portable_name(sheet.category)}-{len(earlier) + 1}", sheet))
    return by_name


def _contact_sheets(evaluation: Evaluation, sheets: Sequence[ContactSheet]) -> Iterator[Block]:
    if sheets:
        shared = f" Images of the same {evaluation.paired_by} share a column." if evaluation.paired_by else ""
        yield Paragraph(
            f"The central {CROP_PX} px of {sum(sheet.images for sheet in sheets):,} of the "
            f"{len(evaluation.images):,} images. Open one to see it at 1:1. The best arm is first.{shared}"
            + " The figure d is envelope_d."
            * ("envelope_d" in evaluation.axes)
        )
    for category, ((_, _, first), *others) in _numbered(sheets).items():
        yield Heading(category, 3)
        yield from first.blocks
        if others:
            yield Paragraph(("More:", *(Link(f"sheet {number}", f"{name}.md") for number, name, _ in others)))


def _medians(evaluation: Evaluation) -> Iterator[Block]:
    yield Paragraph(
        (
            "Every feature of every image and real field is in",
            Link(FEATURES_FILE, FEATURES_FILE),
            "and these medians are in",
            Link(MEDIANS_FILE, MEDIANS_FILE),
        )
    )
    headers = ["cut", "arm", "n", *(sweep_metric(name).title for name in evaluation.compared)]
    for category in dict.fromkeys(group.category for group in evaluation.medians):
        yield Heading(category, 3)
        yield from _range_plot(evaluation, category)
        rows: list[list[Cell]] = [
            [
                "all" if group.cut is None else group.cut or "none",
                group.arm or Strong(REAL_LABEL),
                group.images,
                *(figure(group.values.get(metric), metric) for metric in evaluation.compared),
            ]
            for group in evaluation.medians
            if group.category == category
        ]
        yield from table(headers, rows, rest_in=MEDIANS_FILE, group=itemgetter(1))


def _range_plot(evaluation: Evaluation, category: str) -> Iterator[Block]:
    real = by_category(held_out(evaluation.real)).get(category, [])
    arms = by_arm(by_category(evaluation.images)[category])

    def figures(rows: Sequence[SweepRow], metric: str) -> list[Decimal]:
        return [number for value in column(rows, metric) if (number := figure(value, metric)) is not None]

    panels = [
        _metric_panel(
            metric,
            [
                Strip(arm.name, figures(real, metric), figures(arms[arm.name], metric))
                for arm in evaluation.arms
                if arm.name in arms
            ],
        )
        for metric in ("envelope_d", "ring_fraction")
        if column(real, metric)
    ]
    if panels:
        yield strip_plot(
            f"images/range-{portable_name(category)}.svg",
            f"The arms against real {category}",
            panels,
            own="an image",
            caption="The images against the range of the held-out fields.",
        )


def _left_out(evaluation: Evaluation) -> Iterator[Block]:
    yield Heading("Left out")
    if not evaluation.left_out:
        yield Paragraph("Everything that was listed could be used.")
    yield from table(
        ["record", "problem"],
        [[record.name, record.problem] for record in evaluation.left_out],
        rest_in=DATA_FILE,
    )
    if evaluation.notes:
        yield Paragraph(f"{counted(len(evaluation.notes), 'fault')} in records that were kept:")
        yield from bullets(evaluation.notes, rest_in=DATA_FILE)


def _metrics(evaluation: Evaluation) -> Iterator[Block]:
    metrics = dict.fromkeys([*map(sweep_metric, evaluation.compared), *_screen_metrics(evaluation)])
    rows = [
        (metric.name, metric.title, metric.better or "", metric.meaning.replace("`", ""))
        for metric in metrics
    ]
    if rows:
        yield Heading("Metrics")
        yield from table(["metric", "title", "better", "meaning"], rows, most=None)
