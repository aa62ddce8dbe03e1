"""`SELECTION`: the report's main page, with what matters most first."""

from collections.abc import Iterator, Sequence
from operator import attrgetter, itemgetter

from sgh_build.base.document import (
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
    Plot,
    Strong,
    Words,
    left_out,
    table,
)
from sgh_build.base.text import aligned, counted, from_each_group, listed, percent, show, slots
from sgh_build.parts.declaration import Metric
from sgh_build.protocol.history import SHORT_DIGEST
from sgh_build.report.finals_realism import label_section, realism_section
from sgh_build.report.limits import LEAST_FINALS, LEAST_HELDOUT, decision_logs
from sgh_build.report.metrics import declared_metric, metric_named, name_and_direction
from sgh_build.report.pages import (
    FINALS_FILE,
    INDEX_PAGE,
    POOL_FILE,
    REPORT_DATA_FILE,
    REPORT_PAGE,
    RESULTS_PAGE,
    failure_notice,
    kept_out_section,
    limits_section,
    outcomes_table,
    quartiles_table,
    real_tissue_warning,
    rows_are_in,
    span,
)
from sgh_build.report.pages.exposure import exposure_section
from sgh_build.report.pages.screens import screens_in_brief
from sgh_build.report.plots import Bar, Panel, Strip, bar_plot, strip_plot
from sgh_build.study.records.build_folder import provenance_name
from sgh_build.study.records.checks import IMAGE_CHECKS, CheckName, failed, outcome_in_words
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
from sgh_build.study.rule import PATIENT, Constraint, RankStep
from sgh_build.study.rule.bounds import SYMBOLS
from sgh_build.study.rule.result import WalkStep

_CATEGORY_COLUMNS = 6
_SWAPS_SHOWN = 20

_FINALS_PICTURED = 24
_METRIC_COLUMNS = 6
_SKIPS_IN_SUMMARY = 12


def selection_report(report: ReportData) -> Document:
    sections = (
        _opening,
        _finals,
        _checks,
        kept_out_section,
        _screens,
        exposure_section,
        _against_real,
        realism_section,
        label_section,
        _overlays,
        _classes,
        _pool,
        _funnel,
        _ladder,
        _swaps_and_rejects,
        _history,
        _sources,
        _metrics,
    )
    blocks = [block for section in sections for block in section(report)]
    return Document(REPORT_PAGE, f"{report.name}: selection report", blocks)


def _opening(report: ReportData) -> Iterator[Block]:
    canvas = report.canvas
    yield Paragraph(
        f"From a pool of {counted(report.candidates, 'candidate')}, this "
        f"build selects {counted(len(report.finals), 'synthetic image')} (the finals) in "
        f"{counted(len(report.categories), 'category', 'categories')}, at {canvas.width}×{canvas.height} px "
        f"and {canvas.um_per_px:g} µm/px. A label is the intended category, and no diagnosis."
    )
    yield from failure_notice(report) or [
        Notice(
            (
                Strong("No automatic check failed."),
                "Whether the images are plausible and may be released is for people to sign, and this "
                "report does not show signatures.",
            )
        )
    ]
    yield from real_tissue_warning(report)
    yield from limits_section(report.caveats)


def _finals(report: ReportData) -> Iterator[Block]:
    yield Heading("Finals")
    is_wide = report.canvas.width > report.canvas.height
    if report.is_summary:
        yield from _finals_by_category(report)
    pictured = from_each_group(report.shipped, _FINALS_PICTURED, attrgetter("category", "why_listed"))
    pictures = [_thumbnail(report, final) for final in pictured]
    yield Gallery(pictures, columns=3 if is_wide else 4)
    yield Paragraph((Link("The picture index", f"{INDEX_PAGE}.md"), "shows them whole and at 1:1."))
    rows: list[list[Cell]] = [
        [
            Link(str(final.slot), provenance_name(final.slot, report.last_slot)),
            *(final.category, final.id, final.arm, final.provenance),
            listed(final.donors) if len(final.donors) < 3 else counted(len(final.donors), "field"),
            "not measurable" if final.layout_inheritance is None else percent(final.layout_inheritance),
            _how_chosen(report, final),
            final.why_listed,
        ]
        for final in report.shipped
    ]
    headers = ["slot", "category", "candidate", "arm", "class", "donors", "layout inherited", "chosen by"]
    yield from table([*headers, "listed as"], rows, most=None)
    if report.metrics:
        yield Paragraph("The values that the rule saw. Those that it measured are from before any overlay.")
    yield from _values_tables(report, report.shipped, report.metrics)


def _finals_by_category(report: ReportData) -> Iterator[Block]:
    numbers: dict[str, list[int]] = {name: [] for name in report.categories}
    for pick in report.finals:
        numbers[pick.category].append(pick.slot)
    rows: list[list[Cell]] = [
        [name, report.categories[name].label, len(own), slots(own) if own else None]
        for name, own in numbers.items()
    ]
    yield from table(["category", "label", "finals", "which"], rows, most=None)
    yield Paragraph(
        (
            f"This report sums the finals up, and lists {len(report.shipped):,}: those that stand out, and "
            "examples from all through each category. They are no random sample. Every final has a row in",
            Link(POOL_FILE, POOL_FILE),
            "with its values, and in",
            Link(FINALS_FILE, FINALS_FILE),
            "with its checks.",
        )
    )


def _thumbnail(report: ReportData, final: FinalSummary) -> Picture:
    alarm = Alarm(f"(fails {listed(failures)})") if (failures := failed(final.checks)) else ""
    name, label = f"Slot {final.slot}", report.categories[final.category].label
    remark = alarm or (final.why_listed and f"({final.why_listed})")
    return Picture(final.overview, name, (Strong(f"{name}:"), label, remark))


def _how_chosen(report: ReportData, final: FinalSummary) -> Words:
    is_swapped = any(cost.swap.slot == final.slot for cost in report.swaps)
    under = next(
        (concession.relaxation for concession in report.concessions if concession.slot == final.slot), None
    )
    return Strong("a swap") if is_swapped else "the rule", Strong(f"under {under}") if under else ""


def _values_tables(
    report: ReportData, shipped: Sequence[FinalSummary], metrics: Sequence[str]
) -> Iterator[Block]:
    """Yield some metrics with a row for each final, or in a summary with one for each metric and category."""
    if report.is_summary:
        spreads = [
            ([_name_with_origin(report, metric), category], quartiles)
            for metric in metrics
            for category, quartiles in report.values.get(metric, {}).items()
        ]
        yield from quartiles_table(["metric", "category"], spreads)
        return
    for start in range(0, len(metrics), _METRIC_COLUMNS):
        names = metrics[start : start + _METRIC_COLUMNS]
        rows: list[list[Cell]] = [
            [final.slot, final.category, *map(final.values.get, names)] for final in shipped
        ]
        headers = ["slot", "category", *(_name_with_origin(report, metric) for metric in names)]
        yield from table(headers, rows, most=None)


def _checks(report: ReportData) -> Iterator[Block]:
    yield Heading("Checks")
    yield Paragraph(
        "These hold for every final, whatever the rule. Not measurable is neither a pass nor a failure: the "
        "screen could not be relied on to find anything there."
    )
    if report.is_summary:
        yield from outcomes_table(len(report.finals), report.checks)
        yield rows_are_in(FINALS_FILE)
        return
    rows = [[final.slot, *(_check_outcome(final, name) for name in IMAGE_CHECKS)] for final in report.shipped]
    yield from table(["slot", *IMAGE_CHECKS], rows, most=None)


def _check_outcome(final: FinalSummary, check: CheckName) -> Cell:
    words, outcome = outcome_in_words(check, final.checks), final.checks[check].outcome
    return Alarm(words) if outcome == "failed" else words if outcome == "passed" else Strong(words)


def _screens(report: ReportData) -> Iterator[Block]:
    yield Heading("Screens")
    yield from screens_in_brief(report)
    yield Paragraph(
        (
            Link("The screens' results", f"{RESULTS_PAGE}.md"),
            "say what each one covers, and show findings beside the real fields. What they cannot show:",
        )
    )
    yield Bullets(
        [
            (
                Strong(f"{screen.part.name}:"),
                screen.cannot_show,
                *(note.replace("`", "'") for note in screen.notes),
            )
            for screen in report.screens
        ]
    )


def _against_real(report: ReportData) -> Iterator[Block]:
    yield Heading("Against real tissue")
    yield from _real_fields(report)
    if report.bands:
        yield Heading("Real bands", 3)
        yield Paragraph("A band is the range of one metric over a category's measured held-out fields.")
        yield _bands_plot(report)
        headers = ["metric", "category", "fields", "band", "median", "finals", "outside the band"]
        yield from table(headers, [_band_row(report, band) for band in report.bands], most=None)
    yield from _envelope(report)
    yield from _beside_its_control(
        report,
        "seam_ratio",
        "seam_null",
        "seam_ratio is how much more the image jumps at a generator's window borders than beside them, where "
        "1 is no seam. seam_null is the same reading away from any border, which is what chance alone gives.",
    )
    yield from _beside_its_control(
        report,
        "layout_iou",
        "layout_iou_ceiling",
        "layout_iou is the overlap of the lumina that were found with those that the label map asked for. "
        "Its ceiling is what the same instrument scores on a plain drawing of that map, which a final whose "
        "lumina are easier to find can exceed.",
    )


def _real_fields(report: ReportData) -> Iterator[Block]:
    real = report.references
    yield Paragraph(
        "The finals are compared with held-out fields. Variety is how much two finals differ in their tissue "
        f"features, as a share of how much two held-out fields do. It takes {LEAST_FINALS} finals and "
        f"{LEAST_HELDOUT} held-out fields with files."
    )
    rows: list[list[Cell]] = [
        [
            variety.category,
            _field_count(real.train[variety.category]),
            _field_count(real.heldout[variety.category]),
            variety.finals,
            percent(variety.ratio),
        ]
        for variety in report.variety
    ]
    yield from table(["category", "training", "held out", "finals", "variety"], rows, most=None)


def _field_count(count: FieldCount) -> str:
    slides = "slides not named" if count.slides is None else counted(count.slides, "slide")
    patients = f", {counted(count.patients, 'patient')}" if count.patients else ""
    sample = f"; {count.sampled[0]:,} measured" if count.sampled else ""
    return f"{counted(count.fields, 'field')}, {slides}{patients}{sample}" if count.fields else "none"


def _band_row(report: ReportData, band: RealRange) -> list[Cell]:
    outside = [
        f"{f'{len(numbers):,}' if report.is_summary else slots(numbers)} {side}"
        for side, numbers in (("below", band.below), ("above", band.above))
        if numbers
    ]
    ends = [band.of_finals.least, band.of_finals.greatest] if band.of_finals else []
    low, middle, high, *own = aligned([band.real[0], band.median, band.real[-1], *ends])
    return [
        *(_name_with_origin(report, band.metric), band.category, len(band.real)),
        *(span(low, high), middle, span(*own) if own else None, "; ".join(outside)),
    ]


def _envelope(report: ReportData) -> Iterator[Block]:
    rows: list[list[Cell]] = [
        [
            final.slot,
            *map(final.values.get, ("envelope_d", "envelope_percentile")),
            "; ".join(map(_feature, final.top_features)),
        ]
        for final in report.shipped
        if final.top_features
    ]
    if rows:
        yield Heading("Envelope", 3)
        yield Paragraph(
            "envelope_d is the distance from the category's training fields over all tissue features. The "
            "percentile is the share of held-out fields that lie as close or closer, so 100 means at least "
            "as unusual as all of them."
        )
        if report.is_summary:
            yield from _values_tables(report, [], ["envelope_d", "envelope_percentile"])
            return
        headers = [
            "slot",
            _name_with_origin(report, "envelope_d"),
            "percentile",
            "features that add most to it",
        ]
        yield from table(headers, rows, most=None)


def _feature(feature: Feature) -> str:
    side = "missing" if feature.score is None else "high" if feature.score > 0 else "low"
    return f"{feature.feature} {side} ({percent(feature.share)})"


def _beside_its_control(report: ReportData, metric: str, control: str, meaning: str) -> Iterator[Block]:
    """Show a metric beside the figure that it is to be read against."""
    if metric in report.values:
        having = [final for final in report.shipped if final.values.get(metric) is not None]
        yield Heading(_metric(report, metric).title, 3)
        if metric in report.declared:
            yield Paragraph(f"{metric} is only declared, so no measured {control} can be set against it.")
            yield from _values_tables(report, having, [metric])
        else:
            yield Paragraph(meaning)
            yield from _values_tables(report, having, [metric, control])


def _overlays(report: ReportData) -> Iterator[Block]:
    drawn = [(final.slot, overlay) for final in report.shipped for overlay in final.overlays]
    if drawn:
        yield Heading("Overlays")
        yield from map(Paragraph, dict.fromkeys(overlay.disclosure for _, overlay in drawn))
        rows: list[list[Cell]] = [
            [str(slot), overlay.name, overlay.summary, Link("original", overlay.original)]
            for slot, overlay in drawn
        ]
        yield from table(["slot", "overlay", "what was drawn", "without it"], rows, most=None)
        if report.is_summary:
            yield Paragraph("These are the listed finals. The folder overlay/ has a record for each overlay.")


def _classes(report: ReportData) -> Iterator[Block]:
    yield Heading("Classes beside real tissue")
    yield Paragraph(
        "The best candidate of each provenance class, final or not: the one that fails the fewest filters, "
        "then the first in rank. Each picture is the middle of the image, at the canvas's scale and before "
        "any overlay."
    )
    columns = 4 if any(len(comparison.best) == 3 for comparison in report.comparisons) else 3
    for comparison in report.comparisons:
        yield Heading(report.categories[comparison.category].label, 3)
        if pictures := list(_class_pictures(comparison)):
            yield Gallery(pictures, columns)
        if comparison.reference is None:
            yield Paragraph("No real field of this category has a file.")
        yield from (
            Paragraph((*_best_caption(best), "It has no usable file."))
            for best in comparison.best
            if not best.crop
        )
    yield from left_out(len(report.categories), POOL_FILE, len(report.comparisons))


def _class_pictures(comparison: ClassComparison) -> Iterator[Picture]:
    if comparison.reference_crop:
        split = "held out" if comparison.reference_split == "heldout" else "training"
        caption = Strong(f"Real, {split}:"), str(comparison.reference)
        yield Picture(comparison.reference_crop, "A real field", caption)
    yield from (
        Picture(best.crop, best.candidate.id, _best_caption(best)) for best in comparison.best if best.crop
    )


def _best_caption(best: BestOfClass) -> tuple[Strong, str, Alarm | str]:
    candidate = best.candidate
    fate = f"slot {best.slot}" if best.slot else "turned down by hand" if best.turned_down else "not a final"
    return (
        Strong(f"{candidate.provenance}:"),
        f"{candidate.id}, {fate}.",
        Alarm(f"Fails {listed(candidate.fails)}.") if candidate.fails else "",
    )


def _pool(report: ReportData) -> Iterator[Block]:
    yield Heading("Pool")
    yield Paragraph(
        (
            "An arm is one way of making images, and its provenance class says what it takes from real "
            "fields. Every candidate, with its values and what became of it, is in",
            Link(f"{POOL_FILE}.", POOL_FILE),
        )
    )
    categories = list(report.categories) if 1 < len(report.categories) <= _CATEGORY_COLUMNS else []
    counts = [*categories, "candidates", "pass every filter", "finals"]
    for names, groups in ((["arm", "class"], report.by_arm), (["class"], report.by_class)):
        rows: list[list[Cell]] = [
            [
                *[group.name, ", ".join(group.classes)][: len(names)],
                *(group.by_category[name] for name in categories),
                *(group.candidates, group.passing, group.finals),
            ]
            for group in groups
        ]
        # Each arm that has a final is a group of its own, and so is shown.
        yield from table(
            [*names, *counts], rows, rest_in=REPORT_DATA_FILE, group=lambda row: row[-1] and row[0]
        )
    if report.excluded:
        yield Heading("Excluded", 3)
        yield Paragraph(f"{counted(len(report.excluded), 'more candidate')} never entered the pool.")
        yield from table(["candidate", "why"], list(report.excluded.items()), rest_in=POOL_FILE)


def _funnel(report: ReportData) -> Iterator[Block]:
    yield Heading("Funnel")
    if not report.limits:
        yield Paragraph("The rule has no filters, so every candidate was eligible.")
    yield _funnel_plot(report)
    rows: list[list[Cell]] = []
    for category, stages in report.funnel.items():
        for place, (stage, left) in enumerate(stages.items()):
            limits = [limit for limit in report.limits_of(category) if limit.filter == stage]
            bounds = " and ".join(f"{SYMBOLS[limit.bound]} {show(limit.value)}" for limit in limits)
            keeps = f"{_name_with_origin(report, limits[0].metric)} {bounds}" if limits else ""
            origin = "; ".join(dict.fromkeys(limit.origin for limit in limits))
            rows.append(["" if place else Strong(category), stage, keeps, origin, left])
    yield from table(["category", "filter", "keeps", "bound from", "left"], rows, most=None)


def _ladder(report: ReportData) -> Iterator[Block]:
    yield Heading("The ladder walked")
    order = ", then by ".join([*(_rank_step(report, step) for step in report.criteria.rank), "id"])
    yield Paragraph(
        f"Those that pass every filter are ranked by {order}, and taken in turn until the category is full."
    )
    if constraints := report.criteria.constraints:
        yield Paragraph("A candidate is skipped if taking it would break a constraint:")
        yield Bullets(
            [
                (Strong(f"{name}:"), _constraint(report, constraint))
                for name, constraint in constraints.items()
            ]
        )
    rows = list(_ladder_rows(report))
    yield from table(["category", "candidate", "outcome", "relaxation"], rows, most=None)
    if len(rows) < len(report.walk):
        yield Paragraph(("Every step is in", Link(REPORT_DATA_FILE, REPORT_DATA_FILE)))
    yield from _relaxations(report)


def _ladder_rows(report: ReportData) -> Iterator[list[Cell]]:
    """Yield a row for each step of the walk. In a long walk, like steps are summed up after their category.

    Finals are summed up only in a summary, and their row then gives their slots.
    """
    taken = {pick.id: pick.slot for pick in report.before_swaps}
    finals = {pick.id: pick.slot for pick in report.finals}
    swapped = [name for name, slot in taken.items() if finals.get(name) != slot]
    most_skips = _SKIPS_IN_SUMMARY if report.is_summary else ROWS_SHOWN

    def kind(step: WalkStep) -> tuple[str, str | None, str | None]:
        return step.category, step.by, step.relaxation

    skips = from_each_group([step for step in report.walk if step.by], most_skips, kind)
    shown = {*(step.id for step in skips), *(swapped[:_SWAPS_SHOWN] if report.is_summary else taken)}
    for category in report.categories:
        others: dict[tuple[str, str | None, str | None], list[WalkStep]] = {}
        for step in (step for step in report.walk if step.category == category):
            if step.id in shown:
                yield [category, step.id, _walk_outcome(step, taken, finals), _relaxation_used(step)]
            else:
                others.setdefault(kind(step), []).append(step)
        for (_, by, relaxation), steps in others.items():
            outcome = (
                _stopped_by(by) if by else Strong(f"taken for {slots([taken[step.id] for step in steps])}")
            )
            yield [
                category,
                counted(len(steps), "more candidate" if by else "candidate"),
                outcome,
                relaxation or "",
            ]


def _stopped_by(obstacle: str) -> str:
    return "rejected" if obstacle == "reject" else f"skipped by {obstacle}"


def _rank_step(report: ReportData, step: RankStep) -> str:
    if isinstance(step.order, list):
        return f"{step.by} (in the order {listed(step.order)})"
    return f"{'lowest' if step.order == 'ascending' else 'highest'} {_name_with_origin(report, step.by)}"


def _constraint(report: ReportData, constraint: Constraint) -> str:
    scope = "in the package" if constraint.scope == "package" else "in a category"
    if constraint.distinct:
        return f"no two finals {scope} have the same {constraint.distinct}."
    if constraint.pairwise:
        bounds = " and ".join(f"{SYMBOLS[side]} {show(bound)}" for side, bound in constraint.bounds())
        return f"any two finals {scope} have {_name_with_origin(report, constraint.pairwise)} {bounds}."
    where = " and ".join(f"{name} {' or '.join(values)}" for name, values in constraint.where.items())
    cap = f"at most {counted(constraint.at_most or 0, 'final')} {scope}{where and f' with {where}'}"
    if constraint.per == PATIENT:
        return f"{cap} may draw on one patient, through donors or what a screen traced."
    return f"{cap} may have the same {constraint.per}." if constraint.per else f"{cap}."


def _walk_outcome(step: WalkStep, taken: dict[str, int], finals: dict[str, int]) -> Words:
    if step.by:
        return f"{_stopped_by(step.by)}: {step.why}"
    slot = taken[step.id]
    later = "and later swapped out" if slot in finals.values() else "and later removed"
    return Strong(f"taken for slot {slot}"), "" if finals.get(step.id) == slot else later


def _relaxation_used(step: WalkStep) -> str:
    return f"{step.relaxation}, {show(step.distance)} outside the bound" if step.relaxation else ""


def _relaxations(report: ReportData) -> Iterator[Block]:
    rows: list[list[Cell]] = []
    for name, relaxation in report.relaxations.items():
        reach = "until the category is full" if relaxation.by is None else f"by {show(relaxation.by)}"
        resting = [made.slot for made in report.concessions if made.relaxation == name]
        use = Strong(slots(resting)) if resting else "none"
        rows.append(
            [
                name,
                f"{relaxation.bound} of {relaxation.filter} in {relaxation.category}, {reach}",
                use,
                relaxation.reason,
            ]
        )
    if rows:
        yield Heading("Relaxations", 3)
        yield Paragraph("Each is tried in turn, only if its category is still short or a swap names it.")
        yield from table(["relaxation", "moves", "finals that rest on it", "reason"], rows, most=None)


def _swaps_and_rejects(report: ReportData) -> Iterator[Block]:
    yield Heading("Swaps and rejects")
    if not (report.swaps or report.rejects or report.removals):
        yield Paragraph("None. The rule alone chose the finals.")
    for cost in report.swaps[:_SWAPS_SHOWN]:
        yield from _swap(report, cost)
    yield from left_out(len(report.swaps), REPORT_DATA_FILE, _SWAPS_SHOWN)
    if report.rejects:
        reached = {step.id for step in report.skipped}
        rows: list[list[Cell]] = [
            [reject.candidate, reject.reason, "yes" if reject.candidate in reached else "no"]
            for reject in report.rejects
        ]
        yield Heading("Rejects", 3)
        yield from table(
            ["candidate", "reason", "reached by the walk"],
            rows,
            rest_in=REPORT_DATA_FILE,
            group=itemgetter(2),
        )
    if report.removals:
        emptied = {pick.id: str(pick.slot) for pick in report.removed}
        rows = [[each.candidate, emptied.get(each.candidate), each.reason] for each in report.removals]
        yield Heading("Removals", 3)
        yield from table(["candidate", "slot left empty", "reason"], rows, rest_in=REPORT_DATA_FILE)


def _swap(report: ReportData, cost: SwapCost) -> Iterator[Block]:
    swap, sides = cost.swap, (cost.outgoing, cost.incoming)
    yield Heading(f"Swap in slot {swap.slot}", 3)
    yield Paragraph((Strong("Reason:"), swap.reason))
    rows: list[list[Cell]] = [
        ["candidate", *(side.id for side in sides), ""],
        ["class", *(side.provenance for side in sides), ""],
        ["place in rank", *(side.rank for side in sides), f"{cost.incoming.rank - cost.outgoing.rank:+}"],
        [
            "filters failed",
            *map(_failed_filters, sides),
            f"admitted under {swap.under}" if cost.incoming.fails else "",
        ],
    ]
    for name, change in cost.changes.items():
        values = [side.values[name] for side in sides]
        shown = (
            aligned([value for value in values if value is not None])
            if change is not None
            else map(show, values)
        )
        rows.append([_name_with_origin(report, name), *shown, "" if change is None else f"{change:+f}"])
    yield from table(["", "out", "in", "cost"], rows, rest_in=REPORT_DATA_FILE)


def _failed_filters(candidate: RankedCandidate) -> str:
    return listed(candidate.fails) or "none"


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
                (Strong(entry.title), Alarm(entry.afterwards) if entry.afterwards else ""),
                entry.reason,
                "; ".join(line.rstrip(".") for line in entry.details),
                entry.sha256[:SHORT_DIGEST] if entry.sha256 else "",
            ]
            for entry in log
        ]
        yield Heading(f"The {what}", 3)
        yield from table(["step", "reason", "what changed", "entry"], rows, most=None)
    if "protocol" in logs:
        yield Paragraph("A failed clause stays failed here. sgh-build protocol shows any signed exception.")


def _sources(report: ReportData) -> Iterator[Block]:
    yield Heading("Sources and licences")
    rows: list[list[Cell]] = [
        [
            licence.name,
            (licence.source.licence, Alarm(f"Check: {licence.concern}.") if licence.concern else ""),
            ", ".join(["references"] * licence.source.references + sorted(licence.source.arms)) or None,
            licence.source.attribution,
        ]
        for licence in sorted(report.sources, key=lambda licence: not licence.concern)
    ]
    yield from table(["source", "licence", "used for", "attribution"], rows, most=None)
    if rows:
        yield Paragraph("Licences are as the manifest names them. Their texts were not read.")
    if report.without_source:
        yield Notice(Alarm("Sources are missing."), report.without_source, is_alarm=True)


def _metrics(report: ReportData) -> Iterator[Block]:
    yield Heading("Metrics")
    rows: list[list[Cell]] = []
    for name, definition in report.definitions.items():
        metric = metric_named(name)
        rows.append([name, metric.title, metric.better or "", definition])
    declared = Strong("Only declared: read from a table, and never measured.")
    rows += [[name, "", "", declared] for name in report.declared]
    yield from table(["metric", "title", "better", "definition"], rows, most=None)
    yield Paragraph(
        (
            "Every figure in this report is computed from the build's records, and is kept in",
            Link(REPORT_DATA_FILE, REPORT_DATA_FILE),
            "for programs. An audit (sgh-build verify) writes the report again and compares it.",
        )
    )


def _funnel_plot(report: ReportData) -> Plot:
    panels = [
        Panel(
            name,
            [
                *(Bar(stage, count) for stage, count in report.funnel[name].items()),
                Bar("finals", sum(pick.category == name for pick in report.finals), is_result=True),
            ],
        )
        for name in report.categories
    ]
    return bar_plot("selection/funnel.svg", "Candidates left after each filter", panels)


def _bands_plot(report: ReportData) -> Plot:
    strips: dict[str, list[Strip]] = {}
    for band in report.bands:
        bounds = [limit.value for limit in report.limits_of(band.category) if limit.metric == band.metric]
        own = band.of_finals if report.is_summary else list(band.finals.values())
        strip = Strip(band.category, band.real, own or [], bounds)
        strips.setdefault(band.metric, []).append(strip)
    panels = []
    for name, rows in strips.items():
        metric = _metric(report, name)
        note = "declared" if name in report.declared else name_and_direction(metric)
        panels.append(Panel(metric.title, rows, note))
    return strip_plot(
        "selection/bands.svg", "The finals against the held-out real fields", panels, own="a final"
    )


def _name_with_origin(report: ReportData, metric: str) -> str:
    """Return a metric's name, with "(declared)" if its values were not measured."""
    return f"{metric} (declared)" if metric in report.declared else metric


def _metric(report: ReportData, name: str) -> Metric:
    # A declared column may share a built-in metric's name, and mean something else.
    return declared_metric(name) if name in report.declared else metric_named(name)
