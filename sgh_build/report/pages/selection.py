"""`SELECTION`: the whole account, with what matters most first."""

from collections.abc import Iterator, Sequence

from sgh_build.base.text import aligned, counted, listed, percent, show, slots
from sgh_build.protocol.history import SHORT
from sgh_build.report import pages
from sgh_build.report.document import (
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
    Words,
    left_out,
    table,
)
from sgh_build.report.limits import LEAST_FINALS, LEAST_HELDOUT, decision_logs
from sgh_build.report.pages import (
    INDEX_PAGE,
    REPORT_DATA_FILE,
    REPORT_PAGE,
    RESULTS_PAGE,
    failure,
    real_tissue_warning,
    titled,
)
from sgh_build.report.pages.screens import screens_in_brief
from sgh_build.report.plots import Bar, Panel, Strip, bar_plot, strip_plot
from sgh_build.study.records.checks import failed
from sgh_build.study.records.report_data import (
    BestOfClass,
    ClassComparison,
    Feature,
    FieldCount,
    FinalSummary,
    RankedCandidate,
    RealRange,
    ReportData,
    SwapCost,
)
from sgh_build.study.rule import Constraint, RankStep
from sgh_build.study.rule.bounds import SYMBOLS
from sgh_build.study.rule.result import LadderStep

FUNNEL = "selection/funnel.svg"
FUNNEL_TITLE = "Candidates left after each filter"
BANDS = "selection/bands.svg"
BANDS_TITLE = "The finals against the held-out real fields"

CATEGORIES_PLOTTED = 12
_METRICS_PLOTTED = 16


def figures(report: ReportData) -> dict[str, bytes]:
    files = {FUNNEL: _funnel(report)}
    if report.bands:
        files[BANDS] = _bands(report)
    return files


def _funnel(report: ReportData) -> bytes:
    panels = [
        Panel(
            name,
            [
                *(Bar(stage, count) for stage, count in report.funnel[name].items()),
                Bar("finals", category.count, is_result=True),
            ],
        )
        for name, category in list(report.categories.items())[:CATEGORIES_PLOTTED]
    ]
    return bar_plot(FUNNEL_TITLE, panels)


def _bands(report: ReportData) -> bytes:
    strips: dict[str, list[Strip]] = {}
    for band in report.bands:
        bounds = [it.value for it in report.limits_of(band.category) if it.metric == band.metric]
        strip = Strip(band.category, band.real, list(band.finals.values()), bounds)
        strips.setdefault(titled(report, band.metric), []).append(strip)
    panels = [Panel(metric, rows[:CATEGORIES_PLOTTED]) for metric, rows in strips.items()]
    return strip_plot(BANDS_TITLE, panels[:_METRICS_PLOTTED], own="finals")


POOL = "selection/pool.csv"

_CATEGORY_COLUMNS = 6
_SWAPS_SHOWN = 20


def pool(report: ReportData) -> Iterator[Block]:
    yield Heading("Pool")
    yield Paragraph(
        (
            "An arm is one way of making images, and its provenance class says what it takes from real "
            "fields. Every candidate, with its values and what became of it, is in",
            Link(f"{POOL}.", POOL),
        )
    )
    categories = list(report.categories) if 1 < len(report.categories) <= _CATEGORY_COLUMNS else []
    counts = [*categories, "candidates", "pass every filter", "finals"]
    for names, tallies in ((["arm", "class"], report.by_arm), (["class"], report.by_class)):
        rows: list[list[Cell]] = [
            [
                *[it.name, ", ".join(it.classes)][: len(names)],
                *(it.by_category[name] for name in categories),
                *(it.candidates, it.passing, it.finals),
            ]
            for it in tallies
        ]
        yield from table([*names, *counts], rows, rest_in=REPORT_DATA_FILE)
    if report.excluded:
        yield Heading("Excluded", 3)
        yield Paragraph(f"{counted(len(report.excluded), 'more candidate')} never entered the pool.")
        yield from table(["candidate", "why"], list(report.excluded.items()), rest_in=POOL)


def funnel(report: ReportData) -> Iterator[Block]:
    yield Heading("Funnel")
    if not report.limits:
        yield Paragraph("The rule has no filters, so every candidate was eligible.")
    yield Gallery([Picture(FUNNEL, FUNNEL_TITLE)])
    rows: list[list[Cell]] = []
    for category, stages in report.funnel.items():
        for place, (stage, left) in enumerate(stages.items()):
            limits = [it for it in report.limits_of(category) if it.filter == stage]
            bounds = " and ".join(f"{SYMBOLS[it.bound]} {show(it.value)}" for it in limits)
            keeps = f"{titled(report, limits[0].metric)} {bounds}" if limits else ""
            origin = "; ".join(dict.fromkeys(it.origin for it in limits))
            rows.append(["" if place else Strong(category), stage, keeps, origin, left])
    yield from table(["category", "filter", "keeps", "bound from", "left"], rows, rest_in=REPORT_DATA_FILE)


def ladder(report: ReportData) -> Iterator[Block]:
    yield Heading("The ladder walked")
    order = ", then by ".join([*(_rank_step(report, it) for it in report.criteria.rank), "id"])
    yield Paragraph(
        f"Those that pass every filter are ranked by {order}, and taken in turn until the category is full."
    )
    if constraints := report.criteria.constraints:
        yield Paragraph("A candidate is skipped if taking it would break a constraint:")
        yield Bullets([(Strong(f"{name}:"), _constraint(report, it)) for name, it in constraints.items()])
    taken = {pick.id: pick.slot for pick in report.before_swaps}
    finals = {pick.id: pick.slot for pick in report.finals}
    rows: list[list[Cell]] = [
        [it.category, it.id, _step(it, taken, finals), _under(it)] for it in report.walk
    ]
    yield from table(["category", "candidate", "outcome", "relaxation"], rows, rest_in=REPORT_DATA_FILE)
    yield from _relaxations(report)


def _rank_step(report: ReportData, step: RankStep) -> str:
    if isinstance(step.order, list):
        return f"{step.by} (in the order {listed(step.order)})"
    return f"{'lowest' if step.order == 'ascending' else 'highest'} {titled(report, step.by)}"


def _constraint(report: ReportData, it: Constraint) -> str:
    scope = "in the package" if it.scope == "package" else "in a category"
    if it.distinct:
        return f"no two finals {scope} have the same {it.distinct}."
    if it.pairwise:
        bounds = " and ".join(f"{SYMBOLS[side]} {show(bound)}" for side, bound in it.bounds())
        return f"any two finals {scope} have {titled(report, it.pairwise)} {bounds}."
    where = " and ".join(f"{name} {' or '.join(values)}" for name, values in it.where.items())
    return f"at most {counted(it.at_most or 0, 'final')} {scope} with {where}."


def _step(rung: LadderStep, taken: dict[str, int], finals: dict[str, int]) -> Words:
    if rung.by:
        return f"{'rejected' if rung.by == 'reject' else f'skipped by {rung.by}'}: {rung.why}"
    slot = taken[rung.id]
    return Strong(f"taken for slot {slot}"), "" if finals.get(rung.id) == slot else "and later swapped out"


def _under(rung: LadderStep) -> str:
    return f"{rung.relaxation}, {show(rung.distance)} outside the bound" if rung.relaxation else ""


def _relaxations(report: ReportData) -> Iterator[Block]:
    rows: list[list[Cell]] = []
    for name, it in report.relaxations.items():
        reach = "until the category is full" if it.by is None else f"by {show(it.by)}"
        resting = [made.slot for made in report.concessions if made.relaxation == name]
        use = Strong(slots(resting)) if resting else "none"
        rows.append([name, f"{it.bound} of {it.filter} in {it.category}, {reach}", use, it.reason])
    if rows:
        yield Heading("Relaxations", 3)
        yield Paragraph("Each is tried in turn, only if its category is still short or a swap names it.")
        yield from table(
            ["relaxation", "moves", "finals that rest on it", "reason"], rows, rest_in=REPORT_DATA_FILE
        )


def by_hand(report: ReportData) -> Iterator[Block]:
    yield Heading("Swaps and rejects")
    if not report.swaps and not report.rejects:
        yield Paragraph("None. The rule alone chose the finals.")
    for cost in report.swaps[:_SWAPS_SHOWN]:
        yield from _swap(report, cost)
    yield from left_out(len(report.swaps), REPORT_DATA_FILE, _SWAPS_SHOWN)
    if report.rejects:
        reached = {it.id for it in report.skipped}
        rows: list[list[Cell]] = [
            [it.candidate, it.reason, "yes" if it.candidate in reached else "no"] for it in report.rejects
        ]
        yield Heading("Rejects", 3)
        yield from table(["candidate", "reason", "reached by the walk"], rows, rest_in=REPORT_DATA_FILE)


def _swap(report: ReportData, cost: SwapCost) -> Iterator[Block]:
    swap, sides = cost.swap, (cost.outgoing, cost.incoming)
    yield Heading(f"Swap in slot {swap.slot}", 3)
    yield Paragraph((Strong("Reason:"), swap.reason))
    rows: list[list[Cell]] = [
        ["candidate", *(it.id for it in sides), ""],
        ["class", *(it.provenance for it in sides), ""],
        ["place in rank", *(it.rank for it in sides), f"{cost.incoming.rank - cost.outgoing.rank:+}"],
        [
            "filters failed",
            *map(_failed, sides),
            f"admitted under {swap.under}" if cost.incoming.fails else "",
        ],
    ]
    for name, change in cost.changes.items():
        values = [it.values[name] for it in sides]
        shown = aligned([it for it in values if it is not None]) if change is not None else map(show, values)
        rows.append([titled(report, name), *shown, "" if change is None else f"{change:+f}"])
    yield from table(["", "out", "in", "cost"], rows, rest_in=REPORT_DATA_FILE)


def _failed(standing: RankedCandidate) -> str:
    return listed(standing.fails) or "none"


_FINALS_PICTURED = 24
_METRIC_COLUMNS = 8


def finals(report: ReportData) -> Iterator[Block]:
    yield Heading("Finals")
    is_wide = report.canvas.width > report.canvas.height
    pictures = [_thumbnail(report, it) for it in report.shipped[:_FINALS_PICTURED]]
    yield Gallery(pictures, columns=3 if is_wide else 4)
    yield Paragraph((Link("The picture index", f"{INDEX_PAGE}.md"), "shows each one whole and at 1:1."))
    rows: list[list[Cell]] = [
        [
            Link(str(it.slot), f"provenance/slot-{it.slot:02}.json"),
            *(it.category, it.id, it.arm, it.provenance),
            listed(it.donors) if len(it.donors) < 3 else counted(len(it.donors), "field"),
            "not measurable" if it.layout_inheritance is None else percent(it.layout_inheritance),
            _how_chosen(report, it),
        ]
        for it in report.shipped
    ]
    headers = ["slot", "category", "candidate", "arm", "class", "donors", "layout inherited", "chosen by"]
    yield from table(headers, rows, rest_in=REPORT_DATA_FILE)
    if report.metrics:
        yield Paragraph("The values that the rule saw. Those that it measured are from before any overlay.")
    for start in range(0, len(report.metrics), _METRIC_COLUMNS):
        yield from _values(report, report.shipped, report.metrics[start : start + _METRIC_COLUMNS])


def _thumbnail(report: ReportData, final: FinalSummary) -> Picture:
    alarm = Alarm(f"(fails {listed(failures)})") if (failures := failed(final.checks)) else ""
    name, label = f"Slot {final.slot}", report.categories[final.category].label
    return Picture(final.overview, name, (Strong(f"{name}:"), label, alarm))


def _how_chosen(report: ReportData, final: FinalSummary) -> Words:
    is_swapped = any(it.swap.slot == final.slot for it in report.swaps)
    under = next((it.relaxation for it in report.concessions if it.slot == final.slot), None)
    return Strong("a swap") if is_swapped else "the rule", Strong(f"under {under}") if under else ""


def _values(report: ReportData, shipped: Sequence[FinalSummary], metrics: Sequence[str]) -> list[Block]:
    rows: list[list[Cell]] = [[it.slot, it.category, *map(it.values.get, metrics)] for it in shipped]
    return table(
        ["slot", "category", *(titled(report, it) for it in metrics)], rows, rest_in=REPORT_DATA_FILE
    )


def against_real(report: ReportData) -> Iterator[Block]:
    yield Heading("Against real tissue")
    yield from _real_fields(report)
    if report.bands:
        yield Heading("Real bands", 3)
        yield Paragraph("A band is the range of one metric over a category's held-out fields.")
        yield Gallery([Picture(BANDS, BANDS_TITLE)])
        headers = ["metric", "category", "fields", "band", "median", "finals", "outside the band"]
        yield from table(headers, [_band(report, it) for it in report.bands], rest_in=REPORT_DATA_FILE)
    yield from _envelope(report)
    yield from _beside(
        report,
        ("Seams", "seam_ratio", "seam_null"),
        "seam_ratio is how much more the image jumps at a generator's window borders than beside them, where "
        "1 is no seam. seam_null is the same reading away from any border, which is what chance alone gives.",
    )
    yield from _beside(
        report,
        ("Layout against the drawing", "layout_iou", "layout_iou_ceiling"),
        "layout_iou is the overlap of the lumina that were found with those that the label map asked for. "
        "Its ceiling is what the same instrument scores on a plain drawing of that map, which a final whose "
        "lumina are easier to find can exceed.",
    )


def _real_fields(report: ReportData) -> Iterator[Block]:
    real = report.references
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
        for it in report.variety
    ]
    yield from table(
        ["category", "training", "held out", "finals", "variety"], rows, rest_in=REPORT_DATA_FILE
    )


def _fields(found: FieldCount) -> str:
    slides = "slides not named" if found.slides is None else counted(found.slides, "slide")
    return f"{counted(found.fields, 'field')}, {slides}" if found.fields else "none"


def _band(report: ReportData, band: RealRange) -> list[Cell]:
    outside = [f"{slots(it)} {side}" for side, it in (("below", band.below), ("above", band.above)) if it]
    low, middle, high, *own = aligned(
        [band.real[0], band.median, band.real[-1], *sorted(band.finals.values())]
    )
    return [
        *(titled(report, band.metric), band.category, len(band.real)),
        *(_span(low, high), middle, _span(own[0], own[-1]) if own else None, "; ".join(outside)),
    ]


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _envelope(report: ReportData) -> Iterator[Block]:
    rows: list[list[Cell]] = [
        [
            it.slot,
            *map(it.values.get, ("envelope_d", "envelope_percentile")),
            "; ".join(map(_feature, it.top_features)),
        ]
        for it in report.shipped
        if it.top_features
    ]
    if rows:
        yield Heading("Envelope", 3)
        yield Paragraph(
            "envelope_d is the distance from the category's training fields over all tissue features. The "
            "percentile is the share of held-out fields that lie as close or closer, so 100 means at least "
            "as unusual as all of them."
        )
        headers = ["slot", titled(report, "envelope_d"), "percentile", "features that add most to it"]
        yield from table(headers, rows, rest_in=REPORT_DATA_FILE)


def _feature(it: Feature) -> str:
    side = "missing" if it.score is None else "high" if it.score > 0 else "low"
    return f"{it.feature} {side} ({percent(it.share)})"


def _beside(report: ReportData, topic: tuple[str, str, str], meaning: str) -> Iterator[Block]:
    """A metric beside the figure that it is to be read against."""
    title, metric, yardstick = topic
    if having := [it for it in report.shipped if it.values.get(metric) is not None]:
        yield Heading(title, 3)
        if metric in report.declared:
            yield Paragraph(f"{metric} is only declared, so no measured {yardstick} can be set against it.")
            yield from _values(report, having, [metric])
        else:
            yield Paragraph(meaning)
            yield from _values(report, having, [metric, yardstick])


def overlays(report: ReportData) -> Iterator[Block]:
    drawn = [(final.slot, it) for final in report.shipped for it in final.overlays]
    if drawn:
        yield Heading("Overlays")
        yield from map(Paragraph, dict.fromkeys(it.disclosure for _, it in drawn))
        rows: list[list[Cell]] = [
            [slot, it.name, it.summary, Link("original", it.original)] for slot, it in drawn
        ]
        yield from table(["slot", "overlay", "what was drawn", "without it"], rows, rest_in=REPORT_DATA_FILE)


def classes(report: ReportData) -> Iterator[Block]:
    yield Heading("Classes beside real tissue")
    yield Paragraph(
        "The best candidate of each provenance class, final or not: the one that fails the fewest filters, "
        "then the first in rank. Each picture is the middle of the image, at the canvas's scale and before "
        "any overlay."
    )
    columns = 4 if any(len(it.best) == 3 for it in report.comparisons) else 3
    for comparison in report.comparisons:
        yield Heading(report.categories[comparison.category].label, 3)
        if pictures := list(_compared(comparison)):
            yield Gallery(pictures, columns)
        if comparison.reference is None:
            yield Paragraph("No real field of this category has a file.")
        yield from (
            Paragraph((*_best(it), "It has no usable file.")) for it in comparison.best if not it.crop
        )
    yield from left_out(len(report.categories), "selection/pool.csv", len(report.comparisons))


def _compared(comparison: ClassComparison) -> Iterator[Picture]:
    if comparison.reference_crop:
        split = "held out" if comparison.reference_split == "heldout" else "training"
        caption = Strong(f"Real, {split}:"), str(comparison.reference)
        yield Picture(comparison.reference_crop, "A real field", caption)
    yield from (Picture(it.crop, it.candidate.id, _best(it)) for it in comparison.best if it.crop)


def _best(best: BestOfClass) -> tuple[Strong, str, Alarm | str]:
    it = best.candidate
    fate = f"slot {best.slot}" if best.slot else "turned down by hand" if best.turned_down else "not a final"
    return (
        Strong(f"{it.provenance}:"),
        f"{it.id}, {fate}.",
        Alarm(f"Fails {listed(it.fails)}.") if it.fails else "",
    )


def selection_report(report: ReportData) -> Document:
    sections = (
        *(_opening, _limits, finals, pages.checks, pages.kept_out, _screens),
        *(against_real, overlays, classes),
        *(pool, funnel, ladder, by_hand, _history, _sources, _terms),
    )
    blocks = [block for section in sections for block in section(report)]
    return Document(REPORT_PAGE, f"{report.name}: selection report", blocks)


def _opening(report: ReportData) -> Iterator[Block]:
    canvas = report.canvas
    yield Paragraph(
        f"From a pool of {report.candidates} candidate{'' if report.candidates == 1 else 's'}, this "
        f"build selects {counted(len(report.finals), 'synthetic image')} (the finals) in "
        f"{counted(len(report.categories), 'category', 'categories')}, at {canvas.width}×{canvas.height} px "
        f"and {canvas.um_per_px:g} µm/px. A label is the intended category, and no diagnosis."
    )
    yield from failure(report) or [
        Notice(
            (
                Strong("No automatic check failed."),
                "Whether the images are plausible and may be released is for people to sign, and this "
                "report does not show signatures.",
            )
        )
    ]
    yield from real_tissue_warning(report)


def _limits(report: ReportData) -> Iterator[Block]:
    if report.caveats:
        yield Heading("Limits")
        yield Bullets([(Strong(f"{it.title}."), it.text) for it in report.caveats])


def _screens(report: ReportData) -> Iterator[Block]:
    yield Heading("Screens")
    yield from screens_in_brief(report)
    yield Paragraph(
        (
            Link("The screens' results", f"{RESULTS_PAGE}.md"),
            "say what each one covers, and show every finding beside the real field. What they cannot show:",
        )
    )
    yield Bullets([(Strong(f"{it.part.name}:"), it.cannot_show, *it.notes) for it in report.screens])


def _history(report: ReportData) -> Iterator[Block]:
    logs = decision_logs(report)
    if logs:
        yield Heading("Freeze and amendments")
        yield Paragraph(
            "Each entry holds the digest of the one before it. That proves their order, and no date."
        )
    for what, log in logs.items():
        rows: list[list[Cell]] = [
            [
                (Strong(it.title), Alarm(it.afterwards) if it.afterwards else ""),
                it.reason,
                "; ".join(line.rstrip(".") for line in it.details),
                it.sha256[:SHORT] if it.sha256 else "",
            ]
            for it in log
        ]
        yield Heading(f"The {what}", 3)
        yield from table(["step", "reason", "what changed", "entry"], rows, rest_in=REPORT_DATA_FILE)
    if "protocol" in logs:
        yield Paragraph("A failed clause stays failed here. sgh-build protocol shows any signed exception.")


def _sources(report: ReportData) -> Iterator[Block]:
    yield Heading("Sources and licences")
    rows: list[list[Cell]] = [
        [
            it.name,
            (it.source.licence, Alarm(f"Check: {it.concern}.") if it.concern else ""),
            ", ".join(["references"] * it.source.references + sorted(it.source.arms)) or None,
            it.source.attribution,
        ]
        for it in sorted(report.sources, key=lambda it: not it.concern)
    ]
    yield from table(["source", "licence", "used for", "attribution"], rows, rest_in=REPORT_DATA_FILE)
    if rows:
        yield Paragraph("Licences are as the manifest names them. Their texts were not read.")
    if report.without_source:
        yield Notice(Alarm("Sources are missing."), report.without_source, is_alarm=True)


def _terms(report: ReportData) -> Iterator[Block]:
    yield Heading("Metrics")
    declared = dict.fromkeys(report.declared, Strong("Only declared: read from a table, and never measured."))
    meanings: dict[str, Cell] = {**report.definitions, **declared}
    yield from table(["metric", "meaning"], list(meanings.items()), rest_in=REPORT_DATA_FILE)
    yield Paragraph(
        (
            "Every figure in this report is computed from the build's records, and is kept in",
            Link(REPORT_DATA_FILE, REPORT_DATA_FILE),
            "for programs. An audit (sgh-build verify) writes the report again and compares it.",
        )
    )
