"""The second half of the report: layout, near-copies, screens, realism, pictures, and what was left out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sgh_build.evaluation.glance import REAL, figure, percentage, with_interval
from sgh_build.evaluation.layout import LEAST_GAIN, follows
from sgh_build.evaluation.metrics import by_arm, column, held_out, median_of
from sgh_build.evaluation.page import DATA_FILE, FEATURES_FILE, Page, interval
from sgh_build.evaluation.plots import Interval, Tone, interval_plot
from sgh_build.evaluation.realism import NEIGHBOURS
from sgh_build.evaluation.result import Evaluation, Following, Row, ScreenTally, Similarity
from sgh_build.evaluation.sheets import CROP_PX, Sheet
from sgh_build.evaluation.similarity import NEAR_COPY_SSIM
from sgh_build.report.document import (
    ROWS_SHOWN,
    Alarm,
    Block,
    Bullets,
    Cell,
    Gallery,
    Heading,
    Link,
    Paragraph,
    Picture,
    Strong,
    left_out,
    table,
)
from sgh_build.report.plots import Panel
from sgh_build.values import counted

_CONTROL = "positive control"
_WORST = {"ncc_max": max, "layout_inheritance": max, "copy_margin": min}


def layout(page: Page) -> Iterator[Block]:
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


def _gain(label: str, found: Following | None) -> Interval:
    return replace(
        interval(label, found.gain if found else None), tone="plain" if follows(found) else "quiet"
    )


def _overlaps(found: Following | None) -> list[Cell]:
    return [figure(found.own), figure(found.turned)] if found else [None, None]


def similarity(page: Page) -> Iterator[Block]:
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


def _alike(label: Cell, alike: Similarity, rows: Sequence[Row]) -> list[Cell]:
    closest = next(row for row in rows if row.values.get("nearest_ssim") == alike.highest)
    copies = f"{len(alike.near_copies)} of {len(rows)}"
    return [
        label,
        figure(alike.median, "ssim"),
        figure(alike.highest, "ssim"),
        Alarm(copies) if alike.near_copies else copies,
        f"{closest.id} and {closest.nearest}",
    ]


def screens(page: Page) -> Iterator[Block]:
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


def realism(page: Page) -> Iterator[Block]:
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


def pictures(found: Evaluation, sheets: Sequence[Sheet]) -> Iterator[Block]:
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
