"""The real fields as the account tells them, and the finals measured against them."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import product

from sgh_build.manifest.rows import Reference
from sgh_build.pipeline.finishing import EVIDENCE
from sgh_build.pipeline.opening import Shelf
from sgh_build.pipeline.outcome import Outcome
from sgh_build.pipeline.provenance import readings
from sgh_build.records.account import Band, Fields, RealFields, Variety
from sgh_build.records.provenance import Reading
from sgh_build.report.variety import variety
from sgh_build.rule.limits import median

Readings = Mapping[str, Reading]


def real_fields(shelf: Shelf) -> RealFields:
    study = shelf.bench.study
    rows = study.references.values()
    train, heldout = (
        {
            category: _fields([it for it in rows if (it.category, it.split) == (category, split)])
            for category in study.manifest.categories
        }
        for split in ("train", "heldout")
    )
    without_file = [it.id for it in rows if not it.file]
    return RealFields(
        total=len(rows),
        train=train,
        heldout=heldout,
        without_file=without_file,
        assumed_scales=shelf.assumed_scales,
    )


def _fields(rows: Sequence[Reference]) -> Fields:
    slides = {row.slide.casefold() for row in rows}
    return Fields(fields=len(rows), slides=None if "" in slides else len(slides))


def bands(outcome: Outcome) -> Iterator[Band]:
    """For the metrics that the rule names, then those that are measured for signers."""
    decision = outcome.decision
    categories = decision.study.manifest.categories
    heldout: dict[str, list[Readings]] = {category: [] for category in categories}
    for it in decision.pool.heldout:
        heldout[it.category].append(readings(decision, it, decision.shelf.references.get(it.id)))
    for metric, category in product(dict.fromkeys([*decision.study.origins.metrics, *EVIDENCE]), categories):
        real = sorted(_known(metric, dict(enumerate(heldout[category]))).values())
        own = _known(metric, {it.slot: it.values for it in outcome.provenance if it.category == category})
        if real:
            yield Band(
                category=category,
                metric=metric,
                real=real,
                median=median(real),
                finals=own,
                below=[slot for slot, value in own.items() if value < real[0]],
                above=[slot for slot, value in own.items() if value > real[-1]],
            )


def _known(metric: str, images: Mapping[int, Readings]) -> dict[int, Decimal]:
    found = {key: it[metric].value for key, it in images.items() if metric in it}
    return {key: value for key, value in found.items() if value is not None}


def varieties(outcome: Outcome) -> Iterator[Variety]:
    decision = outcome.decision
    opened, values = decision.shelf.references, decision.measurements.values
    heldout = [opened[it.id] for it in decision.pool.heldout if it.id in opened]
    for category in decision.study.manifest.categories:
        yield variety(
            category,
            [values(it.source) for it in outcome.finals if it.pick.category == category],
            [values(it) for it in heldout if it.category == category],
        )
