"""The table of some sets against real tissue, for the report of a build and for that of `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence

from sgh_build.base.document import Block, Bullets, Cell, Paragraph, Strong, table
from sgh_build.base.text import listed
from sgh_build.instruments import REALISM, TISSUE
from sgh_build.parts.declaration import Metric
from sgh_build.pipeline.stages.measurements import instruments_for, parts_for
from sgh_build.screens import EMBEDDING
from sgh_build.study.records.realism import Realism

REAL_LABEL = "real, held out"


def resting_on_features(metrics: Sequence[str], encoder: str | None) -> list[str]:
    """Return those of some metrics that come from the encoder, or from the tissue features without one."""
    return [
        name
        for name in metrics
        if (EMBEDDING in parts_for([name]) if encoder else TISSUE in instruments_for([name]))
    ]


def flattery_warning(who_chose: str, metrics: Sequence[str], encoder: str | None) -> Paragraph:
    advice = "" if encoder else " For other features, name an encoder under the embedding screen."
    return Paragraph(
        (
            Strong(f"{who_chose} on these very features,"),
            f"through {listed(metrics)}. So the figures are no independent evidence.{advice}",
        )
    )


def realism_blocks(sets: Mapping[str, Realism], heldout: Realism, encoder: str | None) -> Iterator[Block]:
    """Yield the table of some named sets beside the held-out references, and how to read it."""
    features = f"the features of the encoder {encoder}" if encoder else "the tissue features"
    control = (
        "The held-out fields show what real tissue scores."
        if heldout.intervals
        else "The held-out row has no figures, so nothing shows what real tissue would score."
    )
    yield Paragraph(
        f"Each row is set against the training references, category by category, on {features}. {control} "
        "In brackets is a 95% interval by patient, in which images that name no patient, donor or seed count "
        "as unrelated. Images that copy or redraw the references score well here, so read this with the "
        "screens."
    )
    named = [(REAL_LABEL, heldout), *sets.items()]
    shown = [metric for metric in REALISM.metrics if any(metric.name in each.intervals for _, each in named)]
    rows: list[list[Cell]] = [
        [name, each.images or None, *(_with_interval(each, metric) for metric in shown)]
        for name, each in named
    ]
    yield from table(["set", "images", *(metric.title for metric in shown)], rows, most=None)
    yield Bullets([(Strong(f"{metric.title}:"), metric.definition) for metric in shown])
    yield from map(Paragraph, why_not_measurable(dict(named)))
    if heldout.categories and (
        unlike := [name for name, each in sets.items() if each.categories not in ([], heldout.categories)]
    ):
        yield Paragraph(
            f"The held-out row is of {listed(heldout.categories)}. It is not like for like with "
            f"{listed(unlike)}, whose categories differ."
        )


def why_not_measurable(sets: Mapping[str, Realism]) -> Iterator[str]:
    """Yield a sentence for each reason why figures of some named sets are missing."""
    names: dict[tuple[str, str], list[str]] = {}
    for name, each in sets.items():
        for metric in REALISM.metrics:
            if reason := each.missing.get(metric.name):
                what = metric.title if each.intervals else "The comparison with real tissue"
                names.setdefault((what, reason), []).append(f"'{name}'")
    for (what, reason), lacking in names.items():
        yield f"{what} is not measurable for {listed(dict.fromkeys(lacking))}: {reason}."


def _with_interval(realism: Realism, metric: Metric) -> str:
    if metric.name not in realism.intervals:
        return "not measurable"
    form = "z.0%" if metric.unit == "share" else f"z.{min(metric.decimals, 2)}f"
    low, high = realism.intervals[metric.name]
    return f"{getattr(realism, metric.name):{form}} ({low:{form}} to {high:{form}})"
