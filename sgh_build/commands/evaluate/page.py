"""The evaluation as one document, and the files of its folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice
from statistics import quantiles

from sgh_build.base.files.png import encode_png
from sgh_build.base.files.reading import portable_name
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.writing import PATIENTS, OutputFolder
from sgh_build.base.text import counted
from sgh_build.commands.evaluate.comparisons import LEAST_GAIN, NEAR_COPY_SSIM, follows
from sgh_build.commands.evaluate.contact_sheets import CROP_PX, ContactSheet, contact_sheets
from sgh_build.commands.evaluate.realism import NEIGHBOURS
from sgh_build.commands.evaluate.result import (
    BETTER,
    ArmComparison,
    Estimate,
    Evaluation,
    MapOverlap,
    NearCopies,
    ScreenTally,
    Section,
    SweepFinding,
    SweepRow,
    Values,
    by_arm,
    by_category,
    column,
    held_out,
    median_of,
)
from sgh_build.commands.evaluate.summary import REAL, figure, glance, percentage, verdict, with_interval
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.report.document import (
    ROWS_SHOWN,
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
    left_out,
    table,
)
from sgh_build.report.html import as_html
from sgh_build.report.markdown import as_markdown
from sgh_build.report.pictures import both_places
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

FEATURES_FILE = "features.csv"
MEDIANS_FILE = "medians.csv"
DATA_FILE = "evaluation.json"


@dataclass
class EvaluationPage:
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


def summary(page: EvaluationPage) -> Iterator[Block]:
    found = page.found
    headline, reasons = verdict(found)
    yield Heading("At a glance")
    yield Notice(Strong(headline), reasons, is_alarm=found.preferred is None)
    if found.arms:
        yield from table(*glance(found), rest_in=DATA_FILE)
    if found.axes:
        arms, real = by_arm(found.images), held_out(found.real)
        groups: list[tuple[str, Sequence[SweepRow], Tone]] = [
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


def _quartiles(metric: str, label: str, rows: Sequence[SweepRow], tone: Tone) -> Interval:
    values = column(rows, metric)
    low, _, high = quantiles(values, method="inclusive") if len(values) > 1 else (None, None, None)
    return Interval(label, median_of(rows, metric), low, high, tone)


def front(page: EvaluationPage) -> Iterator[Block]:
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


def differences(page: EvaluationPage) -> Iterator[Block]:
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


def _comparisons(page: EvaluationPage, kind: str, comparisons: Sequence[ArmComparison]) -> Iterator[Block]:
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


def _fallbacks(comparison: ArmComparison) -> Iterator[str]:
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


def medians(page: EvaluationPage) -> Iterator[Block]:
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


def _strips(page: EvaluationPage, category: str) -> Iterator[Block]:
    found = page.found
    real = by_category(held_out(found.real)).get(category, [])
    arms = by_arm(by_category(found.images)[category])

    def figures(rows: Sequence[SweepRow], metric: str) -> list[Decimal]:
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


_CONTROL = "positive control"
_WORST = {"ncc_max": max, "layout_inheritance": max, "copy_margin": min}


def layout(page: EvaluationPage) -> Iterator[Block]:
    found, control = page.found, page.found.layout_control
    if not any(it.layout.drawing or it.layout.donor or it.layout.traced for it in found.arms):
        return
    yield Paragraph(
        "The overlap (IoU) of an image's lumina with its own label map, and with that map turned by half, "
        "which is what chance gives. The ceiling is what a flat drawing of the map scores. The same test is "
        "made against the lumina of an image's donor. The positive control is each held-out field, blurred, "
        "tinted and grained, against its own lumina. An arm follows a map if the gain is sure and at least "
        f"{LEAST_GAIN}, and also follows its donors if the layout screen traces most of its images."
    )
    panels = [
        Panel(title, [_gain(name, it) for name, it in rows])
        for title, rows in (
            (
                "Gain against the drawing",
                [*((it.name, it.layout.drawing) for it in found.arms), (_CONTROL, control)],
            ),
            (
                "Gain against the donor",
                [*((it.name, it.layout.donor) for it in found.arms), (_CONTROL, control)],
            ),
        )
        if any(it for _, it in rows[:-1])
    ]
    if panels:
        svg = interval_plot("Whose layout the arms follow", panels, line=0)
        yield page.plot(
            "layout", svg, "Own IoU less turned IoU, with its 95% interval. Blue follows the map."
        )
    rows: list[list[Cell]] = [
        [
            it.name,
            it.layout.follows,
            *_overlaps(it.layout.drawing),
            figure(it.layout.ceiling),
            *_overlaps(it.layout.donor),
            None if it.layout.traced is None else f"{it.layout.traced} of {it.images}",
        ]
        for it in found.arms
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
    yield from table(headers, rows, rest_in=DATA_FILE)


def _gain(label: str, found: MapOverlap | None) -> Interval:
    return replace(
        interval(label, found.gain if found else None), tone="plain" if follows(found) else "quiet"
    )


def _overlaps(found: MapOverlap | None) -> list[Cell]:
    return [figure(found.own), figure(found.turned)] if found else [None, None]


def similarity(page: EvaluationPage) -> Iterator[Block]:
    found = page.found
    arms = by_arm(found.images)
    rows = [_alike(it.name, it.similarity, arms[it.name]) for it in found.arms if it.similarity]
    if not rows:
        return
    if found.real_similarity:
        rows.append(_alike(Strong(REAL), found.real_similarity, held_out(found.real)))
    yield Paragraph(
        "The SSIM of each image with the one of its arm whose thumbnail is most like its own. From "
        f"{NEAR_COPY_SSIM} it counts as a near-copy, as does an image in which the copy screen finds "
        "another of its arm, also shifted, turned or rescaled."
    )
    yield from table(["arm", "median", "highest", "near-copies", "closest pair"], rows, rest_in=DATA_FILE)


def _alike(label: Cell, alike: NearCopies, rows: Sequence[SweepRow]) -> list[Cell]:
    closest = next(row for row in rows if row.values.get("nearest_ssim") == alike.highest)
    copies = f"{len(alike.near_copies)} of {len(rows)}"
    return [
        label,
        figure(alike.median, "ssim"),
        figure(alike.highest, "ssim"),
        Alarm(copies) if alike.near_copies else copies,
        f"{closest.id} and {closest.nearest}",
    ]


def screens(page: EvaluationPage) -> Iterator[Block]:
    found = page.found
    names, arms = list(found.arms[0].screens), by_arm(found.images)
    if not names:
        return
    yield Paragraph(
        "How many images each screen found something in. Red would fail a build. A hit that does not fail is "
        "a likeness which the pixels did not confirm as a copy, or a failure that the manifest allows."
    )
    worst = {metric: pick for metric, pick in _WORST.items() if column(found.images, metric)}
    shares = ["own_source"] if column(found.images, "own_source") else []
    rows: list[list[Cell]] = [
        [
            arm.name,
            arm.images,
            *(_tally(arm.screens[name]) for name in names),
            *(figure(pick(column(arms[arm.name], it), default=None), it) for it, pick in worst.items()),
            *(figure(median_of(arms[arm.name], it), it) for it in shares),
        ]
        for arm in found.arms
    ]
    headers = ["arm", "images", *names, *(f"worst {it}" for it in worst), *(f"median {it}" for it in shares)]
    yield from table([it.replace("_", " ") for it in headers], rows, rest_in=FEATURES_FILE)


def _tally(tally: ScreenTally) -> Cell:
    if tally.failing:
        others = f"and {tally.hit - tally.failing} hit" if tally.hit > tally.failing else ""
        unmeasured = f"({tally.not_measurable} not measurable)" if tally.not_measurable else ""
        return (
            Alarm(f"{tally.failing} {'copied' if tally.copied == tally.failing else 'fail'}"),
            others,
            unmeasured,
        )
    told = [f"{tally.hit} hit"] * bool(tally.hit) + [f"{tally.not_measurable} not measurable"] * bool(
        tally.not_measurable
    )
    return ", ".join(told) or "clean"


def realism(page: EvaluationPage) -> Iterator[Block]:
    found = page.found
    results = [*((it.name, it.realism) for it in found.arms), (REAL, found.real_realism)]
    if not any(it.auc or it.precision is not None for _, it in results[:-1]):
        return
    yield Paragraph(
        "A ridge classifier learns to tell an arm from the real fields of its categories, and is judged on "
        "slides that it has not seen. An AUC of 0.5 is a guess, and 1 is always right. Precision is the "
        f"share of an arm's images that lie among real fields (by their {NEIGHBOURS} nearest neighbours), "
        "and recall the share of real fields that lie among the arm's images. The last row sets the "
        "held-out fields against the training ones, and so shows what real tissue scores."
    )
    panels = [
        Panel(
            "AUC (0.5 is best)", [replace(interval(name, it.auc), tone=_tone(name)) for name, it in results]
        ),
        Panel(
            "Precision (higher is better)",
            [Interval(name, it.precision, tone=_tone(name)) for name, it in results],
        ),
        Panel(
            "Recall (higher is better)", [Interval(name, it.recall, tone=_tone(name)) for name, it in results]
        ),
    ]
    svg = interval_plot("How well the arms pass for real", panels, span=(0, 1))
    yield page.plot(
        "realism", svg, "An arm that copies real fields scores well here. Read it with the screens."
    )
    rows: list[list[Cell]] = [
        [
            name,
            with_interval(it.auc, sign="") if it.auc else None,
            percentage(it.precision),
            percentage(it.recall),
        ]
        for name, it in results
    ]
    yield from table(["arm", "AUC", "precision", "recall"], rows, rest_in=DATA_FILE)


def _tone(name: str) -> Tone:
    return "quiet" if name == REAL else "plain"


def pictures(found: Evaluation, sheets: Sequence[ContactSheet]) -> Iterator[Block]:
    if sheets:
        yield Paragraph(
            f"The central {CROP_PX} px of {sum(it.images for it in sheets):,} of the {len(found.images):,} "
            "images, at 1:1 when a sheet is opened. The best arm is first, and arms that painted the same "
            "cartoon share a column. The figure d is envelope_d."
        )
    for category in dict.fromkeys(it.category for it in sheets):
        yield Heading(category, 3)
        first, *others = (
            Picture(it.name, f"A contact sheet of {category}") for it in sheets if it.category == category
        )
        yield Gallery([first])
        if others:
            yield Paragraph(
                ("More:", *(Link(f"sheet {number}", it.path) for number, it in enumerate(others, 2)))
            )


def omissions(found: Evaluation) -> Iterator[Block]:
    yield Heading("Left out")
    if not found.left_out:
        yield Paragraph("Everything that was listed could be used.")
    yield from table(
        ["record", "problem"], [[it.name, it.problem] for it in found.left_out], rest_in=DATA_FILE
    )
    if found.notes:
        yield Paragraph(f"{counted(len(found.notes), 'fault')} in records that were kept:")
        yield Bullets(found.notes[:ROWS_SHOWN])
        yield from left_out(len(found.notes), DATA_FILE)


_PICTURED = 24


def failures(found: Evaluation, image_set: ImageSet | None, folder: OutputFolder) -> Iterator[Block]:
    """The pictures are written into `folder`."""
    failing = {
        row.id: sorted(findings, key=lambda finding: not finding.copied)
        for row in found.images
        if (findings := [finding for finding in row.findings.values() if finding.fails])
    }
    if not failing or image_set is None:
        return
    yield Heading("Images that would fail a check", 3)
    rows: list[list[Cell]] = [
        [name, "; ".join(dict.fromkeys(finding.evidence for finding in findings))]
        for name, findings in failing.items()
    ]
    yield from table(["image", "why"], rows, rest_in=DATA_FILE)
    if pictures := list(islice(_pictures(failing, image_set, folder), _PICTURED)):
        yield Paragraph("The image is on the left, and the real field on the right.")
        yield Gallery(pictures, columns=2)


def _pictures(
    failing: dict[str, list[SweepFinding]], image_set: ImageSet, folder: OutputFolder
) -> Iterator[Picture]:
    for name, findings in failing.items():
        if match := next((finding.match for finding in findings if finding.match), None):
            both = both_places(image_set.candidates[name], image_set.references[match.reference], match)
            path = folder.add_picture(encode_png(both, None))
            yield Picture(path, f"{name} beside {match.reference}", (Strong(f"{name}:"), match.places))


def write_report(found: Evaluation, image_set: ImageSet | None, folder: OutputFolder) -> str:
    """Returns the page's name. With no shelf, there are no contact sheets."""
    sheets = contact_sheets(found, image_set) if image_set else []
    own = EvaluationPage(found)
    blocks = [
        *summary(own),
        *own.section("Pareto front", "front", front(own)),
        *own.section("Paired differences", "differences", differences(own)),
        *own.section("Layout", "layout", layout(own)),
        *own.section("Near-copies", "similarity", similarity(own)),
        *own.section("Screens", "screens", screens(own)),
        *failures(found, image_set, folder),
        *own.section("Passing for real", "realism", realism(own)),
        *own.section("Contact sheets", "sheets", pictures(found, sheets)),
        *([Notice(PATIENTS)] if sheets and found.real else []),
        *own.section("Medians", "features", medians(own)),
        *omissions(found),
    ]
    document = Document("index", f"The arms of {found.name}", blocks)
    files = own.plots | {it.name: it.png for it in sheets}
    files[FEATURES_FILE] = _features(found)
    files[MEDIANS_FILE] = _medians(found)
    files[DATA_FILE] = found.model_dump_json(indent=1, exclude={"report"}).encode() + b"\n"
    files[f"{document.name}.md"] = as_markdown(document)
    for name, data in files.items():
        folder.add(name, data)
    return folder.add(f"{document.name}.html", as_html(document))


def _features(found: Evaluation) -> bytes:
    rows = [*found.images, *found.real]
    best = {name for arm in found.arms for name in arm.images_on_front}
    facts = [_facts(row, row.id in best) for row in rows]
    fixed = list(facts[0]) if facts else ["id"]
    metrics = dict.fromkeys([*found.compared, *sorted({name for row in rows for name in row.values})])
    # What a record says of itself must not pass for a measurement.
    taken = {*fixed, *metrics, *BETTER}
    fields = {
        name: f"record.{name}" if name in taken else name for row in rows for name in sorted(row.fields)
    }
    cells = (
        {fields[name]: cell for name, cell in row.fields.items()} | known | _figures(row.values)
        for row, known in zip(rows, facts, strict=True)
    )
    return table_bytes([*fixed, *sorted(fields.values()), *metrics], cells)


def _facts(row: SweepRow, is_on_front: bool) -> dict[str, object]:
    return {
        "id": row.id,
        "arm": row.arm,
        "split": row.split,
        "category": row.category,
        "file": row.file,
        "slide": row.slide,
        "donors": "|".join(row.donors),
        "on_front": "" if row.split else "yes" if is_on_front else "no",
        "fails": row.faults(),
        "nearest": row.nearest,
        "twin": row.twin,
    }


def _medians(found: Evaluation) -> bytes:
    rows = (
        {"category": it.category, "cut": "all" if it.cut is None else it.cut, "arm": it.arm or REAL}
        | {"images": it.images}
        | _figures(it.values)
        for it in found.medians
    )
    return table_bytes(["category", "cut", "arm", "images", *found.compared], rows)


def _figures(values: Values) -> dict[str, object]:
    return {name: figure(value, name) for name, value in values.items()}
