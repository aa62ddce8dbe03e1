"""The evaluation as one document. Its first half is here: the answer, and what it rests on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from statistics import quantiles

from sgh_build.evaluation.glance import REAL, figure, glance, verdict, with_interval
from sgh_build.evaluation.metrics import BETTER, by_arm, by_category, column, held_out, median_of
from sgh_build.evaluation.plots import Interval, Point, Tone, interval_plot, scatter_plot
from sgh_build.evaluation.result import Comparison, Estimate, Evaluation, Row, Section
from sgh_build.files.names import portable_name
from sgh_build.report.document import (
    Block,
    Bullets,
    Cell,
    Gallery,
    Heading,
    Link,
    Notice,
    Paragraph,
    Picture,
    Strong,
    table,
)
from sgh_build.report.plots import Panel, Strip, strip_plot
from sgh_build.values import counted

FEATURES_FILE = "features.csv"
MEDIANS_FILE = "medians.csv"
DATA_FILE = "evaluation.json"


@dataclass
class Page:
    found: Evaluation
    plots: dict[str, bytes] = field(default_factory=dict)

    def plot(self, name: str, svg: bytes, caption: str) -> Gallery:
        path = f"images/{name}.svg"
        self.plots[path] = svg
        return Gallery([Picture(path, caption, caption)])

    def section(self, title: str, name: Section, blocks: Iterator[Block]) -> Iterator[Block]:
        yield Heading(title)
        if self.found.images:
            yield from blocks
        if lacks := self.found.lacks.get(name):
            yield Notice(Strong("What this section lacks"), lacks)


def direction(axis: str) -> str:
    return f"{axis} ({'higher' if BETTER[axis] > 0 else 'lower'} is better)" if axis in BETTER else axis


def summary(page: Page) -> Iterator[Block]:
    found = page.found
    headline, reasons = verdict(found)
    yield Heading("At a glance")
    yield Notice(Strong(headline), reasons, is_alarm=found.preferred is None)
    if found.arms:
        yield from table(*glance(found), rest_in=DATA_FILE)
    if found.axes:
        arms, real = by_arm(found.images), held_out(found.real)
        groups: list[tuple[str, Sequence[Row], Tone]] = [
            (
                it.name,
                arms[it.name],
                "bad" if it.set_aside else "good" if it.name == found.preferred else "plain",
            )
            for it in found.arms
        ]
        groups += [(REAL, real, "quiet")] if real else []
        panels = [Panel(direction(axis), [_quartiles(axis, *it) for it in groups]) for axis in found.axes]
        caption = "Medians, with the middle half of the images. Green leads, and orange is set aside."
        yield page.plot("glance", interval_plot("The arms at a glance", panels), caption)
    if len(winners := found.preferred_by_category) > 1:
        names = (f"{arm} for {category}" for category, arm in winners.items())
        yield Paragraph((Strong("Best median by category:"), f"{'; '.join(names)}."))
    facts = f"{counted(len(found.images), 'image')} in {counted(len(found.arms), 'arm')}"
    facts += f", against {counted(len(found.real), 'real field')}. {len(found.left_out) or 'None'} left out."
    yield Paragraph(f"{facts} Nothing is selected here.")
    if found.declared:
        yield Notice("Every value is declared in a table. None was measured.", is_alarm=True)
    if found.could_not_run:
        yield Notice(Strong("Could not run"), found.could_not_run, is_alarm=True)


def _quartiles(metric: str, label: str, rows: Sequence[Row], tone: Tone) -> Interval:
    values = column(rows, metric)
    low, _, high = quantiles(values, method="inclusive") if len(values) > 1 else (None, None, None)
    return Interval(label, median_of(rows, metric), low, high, tone)


def front(page: Page) -> Iterator[Block]:
    found = page.found
    if not found.axes:
        return
    yield Paragraph(
        "An image is on the front if no other of its category is as good on every axis and better on one. "
        "An arm is, if that holds for its medians. ring_gap is the distance of ring_fraction from the "
        "held-out median, and a missing value counts as the worst. Images that fail a screen, and arms that "
        "are set aside, are out of the running."
    )
    names = [arm.name for arm in found.arms]
    best = {name for arm in found.arms for name in arm.images_on_front}
    x, *others = found.axes
    for y in others:
        panels = [
            Panel(category, points)
            for category, rows in sorted(by_category(found.images).items())
            if (
                points := [
                    Point(names.index(row.arm), row.values[x], row.values[y], row.id in best)
                    for row in rows
                    if x in row.values and y in row.values
                ]
            )
        ]
        svg = scatter_plot("The Pareto front", panels, names, x=direction(x), y=direction(y))
        yield page.plot(f"front-{y}", svg, f"Each image that has {x} and {y}. Those on the front are ringed.")
    order = {name: place for place, name in enumerate(names)}
    rows: list[list[Cell]] = [
        [it.category, it.arm, it.id, *(figure(it.values.get(axis), axis) for axis in found.axes)]
        for it in sorted(found.images, key=lambda it: (it.category, order[it.arm]))
        if it.id in best
    ]
    yield from table(["category", "arm", "on the front", *found.axes], rows, rest_in=FEATURES_FILE)


def differences(page: Page) -> Iterator[Block]:
    found = page.found
    if found.comparisons:
        yield Paragraph(
            "Each image less its counterpart on the same cartoon: the median difference, with its 95% "
            "bootstrap interval. Where the interval excludes zero the mark is coloured: green for better, "
            "orange for worse, and blue where neither way is better. About one in twenty does so by chance."
        )
    for kind, title in (
        ("baseline", f"Against the baseline, {found.baseline}"),
        ("parent", "Against the parent pass"),
    ):
        if chosen := [it for it in found.comparisons if it.kind == kind]:
            yield Heading(title, 3)
            yield from _comparisons(page, kind, chosen)


def _comparisons(page: Page, kind: str, comparisons: Sequence[Comparison]) -> Iterator[Block]:
    found = page.found
    labels = [it.arm if kind == "baseline" else f"{it.arm} − {it.against}" for it in comparisons]
    panels = [
        Panel(
            metric,
            [
                interval(label, it.differences.get(metric), metric)
                for label, it in zip(labels, comparisons, strict=True)
            ],
        )
        for metric in found.compared
        if any(metric in it.differences for it in comparisons)
    ]
    if panels:
        yield page.plot(
            kind,
            interval_plot(f"Differences from the {kind}", panels, line=0),
            "The black line is no difference.",
        )
    rows: list[list[Cell]] = [
        [
            label,
            it.paired,
            it.by_median,
            *(
                with_interval(it.differences[axis], axis) if axis in it.differences else None
                for axis in found.axes
            ),
        ]
        for label, it in zip(labels, comparisons, strict=True)
    ]
    yield from table(["arm", "paired", "by median", *found.axes], rows, rest_in=DATA_FILE)
    if fallbacks := [text for it in comparisons for text in _fallbacks(it)]:
        yield Bullets(fallbacks)


def _fallbacks(comparison: Comparison) -> Iterator[str]:
    arm, other = comparison.arm, comparison.against
    if comparison.by_median:
        yield (
            f"{arm}: for {counted(comparison.by_median, 'image')} with no counterpart, the difference falls "
            f"back to the median of {other} in the same category, and in the same cut where it has enough."
        )
    if comparison.unmatched:
        yield f"{arm}: {counted(comparison.unmatched, 'image')} left aside, since {other} lacks the category."


def interval(label: str, estimate: Estimate | None, metric: str = "") -> Interval:
    if estimate is None:
        return Interval(label, None)
    tone: Tone = "quiet"
    if side := estimate.side():
        tone = "plain" if metric not in BETTER else "good" if side == BETTER[metric] else "bad"
    return Interval(label, estimate.value, estimate.low, estimate.high, tone)


def medians(page: Page) -> Iterator[Block]:
    found = page.found
    yield Paragraph(
        (
            "Every feature of every image and real field is in",
            Link(FEATURES_FILE, FEATURES_FILE),
            "and these medians are in",
            Link(MEDIANS_FILE, MEDIANS_FILE),
        )
    )
    headers = ["cut", "arm", "n", *(it.replace("_", " ") for it in found.compared)]
    for category in dict.fromkeys(it.category for it in found.medians):
        yield Heading(category, 3)
        yield from _strips(page, category)
        rows: list[list[Cell]] = [
            [
                "all" if it.cut is None else it.cut or "none",
                it.arm or Strong(REAL),
                it.images,
                *(figure(it.values.get(metric), metric) for metric in found.compared),
            ]
            for it in found.medians
            if it.category == category
        ]
        yield from table(headers, rows, rest_in=MEDIANS_FILE)


def _strips(page: Page, category: str) -> Iterator[Block]:
    found = page.found
    real = by_category(held_out(found.real)).get(category, [])
    arms = by_arm(by_category(found.images)[category])

    def figures(rows: Sequence[Row], metric: str) -> list[Decimal]:
        return [number for it in column(rows, metric) if (number := figure(it, metric)) is not None]

    panels = [
        Panel(
            metric,
            [
                Strip(it.name, figures(real, metric), figures(arms[it.name], metric))
                for it in found.arms
                if it.name in arms
            ],
        )
        for metric in ("envelope_d", "ring_fraction")
        if column(real, metric)
    ]
    if panels:
        svg = strip_plot(f"The arms against real {category}", panels, own="the arm's images")
        yield page.plot(
            f"range-{portable_name(category)}", svg, "Each image against the range of the held-out fields."
        )
