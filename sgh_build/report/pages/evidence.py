"""The report's sections on the finals themselves, and how they compare with real tissue."""

from collections.abc import Iterator, Sequence

from sgh_build.records.account import Account, Band, Best, Comparison, Feature, Fields, Shipped
from sgh_build.records.checks import failed
from sgh_build.report.document import (
    Alarm,
    Block,
    Cell,
    Gallery,
    Heading,
    Link,
    Paragraph,
    Picture,
    Strong,
    Words,
    left_out,
    table,
)
from sgh_build.report.pages.common import ACCOUNT, INDEX_PAGE, titled
from sgh_build.report.pages.figures import BANDS, BANDS_TITLE
from sgh_build.report.variety import LEAST_FINALS, LEAST_HELDOUT
from sgh_build.report.wording import aligned
from sgh_build.values import counted, listed, percent, slots

_FINALS_PICTURED = 24
_METRIC_COLUMNS = 8


def finals(account: Account) -> Iterator[Block]:
    yield Heading("Finals")
    is_wide = account.canvas.width > account.canvas.height
    pictures = [_thumbnail(account, it) for it in account.shipped[:_FINALS_PICTURED]]
    yield Gallery(pictures, columns=3 if is_wide else 4)
    yield Paragraph((Link("The picture index", f"{INDEX_PAGE}.md"), "shows each one whole and at 1:1."))
    rows: list[list[Cell]] = [
        [
            Link(str(it.slot), f"provenance/slot-{it.slot:02}.json"),
            *(it.category, it.id, it.arm, it.provenance),
            listed(it.donors) if len(it.donors) < 3 else counted(len(it.donors), "field"),
            "not measurable" if it.layout_inheritance is None else percent(it.layout_inheritance),
            _how_chosen(account, it),
        ]
        for it in account.shipped
    ]
    headers = ["slot", "category", "candidate", "arm", "class", "donors", "layout inherited", "chosen by"]
    yield from table(headers, rows, rest_in=ACCOUNT)
    if account.metrics:
        yield Paragraph("The values that the rule saw. Those that it measured are from before any overlay.")
    for start in range(0, len(account.metrics), _METRIC_COLUMNS):
        yield from _values(account, account.shipped, account.metrics[start : start + _METRIC_COLUMNS])


def _thumbnail(account: Account, final: Shipped) -> Picture:
    alarm = Alarm(f"(fails {listed(failures)})") if (failures := failed(final.checks)) else ""
    name, label = f"Slot {final.slot}", account.categories[final.category].label
    return Picture(final.overview, name, (Strong(f"{name}:"), label, alarm))


def _how_chosen(account: Account, final: Shipped) -> Words:
    is_swapped = any(it.swap.slot == final.slot for it in account.swaps)
    under = next((it.relaxation for it in account.concessions if it.slot == final.slot), None)
    return Strong("a swap") if is_swapped else "the rule", Strong(f"under {under}") if under else ""


def _values(account: Account, shipped: Sequence[Shipped], metrics: Sequence[str]) -> list[Block]:
    rows: list[list[Cell]] = [[it.slot, it.category, *map(it.values.get, metrics)] for it in shipped]
    return table(["slot", "category", *(titled(account, it) for it in metrics)], rows, rest_in=ACCOUNT)


def against_real(account: Account) -> Iterator[Block]:
    yield Heading("Against real tissue")
    yield from _real_fields(account)
    if account.bands:
        yield Heading("Real bands", 3)
        yield Paragraph("A band is the range of one metric over a category's held-out fields.")
        yield Gallery([Picture(BANDS, BANDS_TITLE)])
        headers = ["metric", "category", "fields", "band", "median", "finals", "outside the band"]
        yield from table(headers, [_band(account, it) for it in account.bands], rest_in=ACCOUNT)
    yield from _envelope(account)
    yield from _beside(
        account,
        ("Seams", "seam_ratio", "seam_null"),
        "seam_ratio is how much more the image jumps at a generator's window borders than beside them, where "
        "1 is no seam. seam_null is the same reading away from any border, which is what chance alone gives.",
    )
    yield from _beside(
        account,
        ("Layout against the drawing", "layout_iou", "layout_iou_ceiling"),
        "layout_iou is the overlap of the lumina that were found with those that the label map asked for. "
        "Its ceiling is what the same instrument scores on a plain drawing of that map, which a final whose "
        "lumina are easier to find can exceed.",
    )


def _real_fields(account: Account) -> Iterator[Block]:
    real = account.references
    yield Paragraph(
        "Held-out fields are the yardstick. Variety is how much two finals differ in their tissue features, "
        f"as a share of how much two held-out fields do. It takes {LEAST_FINALS} finals and {LEAST_HELDOUT} "
        "held-out fields with files."
    )
    rows: list[list[Cell]] = [
        [
            it.category,
            _fields(real.train[it.category]),
            _fields(real.heldout[it.category]),
            it.finals,
            percent(it.ratio),
        ]
        for it in account.variety
    ]
    yield from table(["category", "training", "held out", "finals", "variety"], rows, rest_in=ACCOUNT)


def _fields(found: Fields) -> str:
    slides = "slides not named" if found.slides is None else counted(found.slides, "slide")
    return f"{counted(found.fields, 'field')}, {slides}" if found.fields else "none"


def _band(account: Account, band: Band) -> list[Cell]:
    outside = [f"{slots(it)} {side}" for side, it in (("below", band.below), ("above", band.above)) if it]
    low, middle, high, *own = aligned(
        [band.real[0], band.median, band.real[-1], *sorted(band.finals.values())]
    )
    return [
        *(titled(account, band.metric), band.category, len(band.real)),
        *(_span(low, high), middle, _span(own[0], own[-1]) if own else None, "; ".join(outside)),
    ]


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _envelope(account: Account) -> Iterator[Block]:
    rows: list[list[Cell]] = [
        [
            it.slot,
            *map(it.values.get, ("envelope_d", "envelope_percentile")),
            "; ".join(map(_feature, it.top_features)),
        ]
        for it in account.shipped
        if it.top_features
    ]
    if rows:
        yield Heading("Envelope", 3)
        yield Paragraph(
            "envelope_d is the distance from the category's training fields over all tissue features. The "
            "percentile is the share of held-out fields that lie as close or closer, so 100 means at least "
            "as unusual as all of them."
        )
        headers = ["slot", titled(account, "envelope_d"), "percentile", "features that add most to it"]
        yield from table(headers, rows, rest_in=ACCOUNT)


def _feature(it: Feature) -> str:
    side = "missing" if it.score is None else "high" if it.score > 0 else "low"
    return f"{it.feature} {side} ({percent(it.share)})"


def _beside(account: Account, topic: tuple[str, str, str], meaning: str) -> Iterator[Block]:
    """A metric beside the figure that it is to be read against."""
    title, metric, yardstick = topic
    if having := [it for it in account.shipped if it.values.get(metric) is not None]:
        yield Heading(title, 3)
        if metric in account.declared:
            yield Paragraph(f"{metric} is only declared, so no measured {yardstick} can be set against it.")
            yield from _values(account, having, [metric])
        else:
            yield Paragraph(meaning)
            yield from _values(account, having, [metric, yardstick])


def overlays(account: Account) -> Iterator[Block]:
    drawn = [(final.slot, it) for final in account.shipped for it in final.overlays]
    if drawn:
        yield Heading("Overlays")
        yield from map(Paragraph, dict.fromkeys(it.disclosure for _, it in drawn))
        rows: list[list[Cell]] = [
            [slot, it.name, it.summary, Link("original", it.original)] for slot, it in drawn
        ]
        yield from table(["slot", "overlay", "what was drawn", "without it"], rows, rest_in=ACCOUNT)


def classes(account: Account) -> Iterator[Block]:
    yield Heading("Classes beside real tissue")
    yield Paragraph(
        "The best candidate of each provenance class, final or not: the one that fails the fewest filters, "
        "then the first in rank. Each picture is the middle of the image, at the canvas's scale and before "
        "any overlay."
    )
    columns = 4 if any(len(it.best) == 3 for it in account.comparisons) else 3
    for comparison in account.comparisons:
        yield Heading(account.categories[comparison.category].label, 3)
        if pictures := list(_compared(comparison)):
            yield Gallery(pictures, columns)
        if comparison.reference is None:
            yield Paragraph("No real field of this category has a file.")
        yield from (
            Paragraph((*_best(it), "It has no usable file.")) for it in comparison.best if not it.crop
        )
    yield from left_out(len(account.categories), "selection/pool.csv", len(account.comparisons))


def _compared(comparison: Comparison) -> Iterator[Picture]:
    if comparison.reference_crop:
        split = "held out" if comparison.reference_split == "heldout" else "training"
        caption = Strong(f"Real, {split}:"), str(comparison.reference)
        yield Picture(comparison.reference_crop, "A real field", caption)
    yield from (Picture(it.crop, it.candidate.id, _best(it)) for it in comparison.best if it.crop)


def _best(best: Best) -> tuple[Strong, str, Alarm | str]:
    it = best.candidate
    fate = f"slot {best.slot}" if best.slot else "turned down by hand" if best.turned_down else "not a final"
    return (
        Strong(f"{it.provenance}:"),
        f"{it.id}, {fate}.",
        Alarm(f"Fails {listed(it.fails)}.") if it.fails else "",
    )
