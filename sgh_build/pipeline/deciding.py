"""Measuring what the rule needs, and applying it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from itertools import count

from sgh_build import catalog
from sgh_build.errors import BadInput, CheckFailed
from sgh_build.manifest.origins import PIXEL_DIGEST, metrics_to_measure
from sgh_build.manifest.pool import declared_pair, declared_pool, heldout_references
from sgh_build.manifest.rows import Candidate
from sgh_build.manifest.study import Study
from sgh_build.parts.declaration import InstrumentPart, ScreenPart
from sgh_build.pipeline.bench import Bench
from sgh_build.pipeline.measuring import Measurements, instruments_for
from sgh_build.pipeline.opening import Shelf
from sgh_build.pipeline.sample import Sample
from sgh_build.rule.pool import Entry, Pool, Value
from sgh_build.rule.result import Selection
from sgh_build.rule.select import apply_rule

_KNOWN_CLASSES = ("single-donor", "mosaic", "bag", "procedural-layout")
# Each round reruns the rule, so a pool that is mostly unusable is opened all at once instead.
_ROUNDS_BEFORE_OPENING_ALL = 8


@dataclass(frozen=True)
class Decision:
    measurements: Measurements
    pool: Pool
    selection: Selection

    @property
    def shelf(self) -> Shelf:
        return self.measurements.shelf

    @property
    def study(self) -> Study:
        return self.shelf.bench.study


class _PoolChanged(CheckFailed):
    """A candidate that the walk reached has turned out to be unusable."""


def decide(bench: Bench, *, shipping: bool) -> Decision:
    """Apply the rule. Unless the finals are `shipping`, a file that nothing measures need not be there."""
    study, measurements = bench.study, Measurements(Shelf(bench))
    declared = declared_pool(study)
    candidates = [study.candidates[entry.id] for entry in declared.candidates]
    _measure_for_rule(measurements, candidates)
    shelf = measurements.shelf

    def at_hand(rows: Iterable[Candidate]) -> Iterable[Candidate]:
        return (row for row in rows if shipping or (row.file and study.path(row.file).exists()))

    for round_number in count():
        if round_number == _ROUNDS_BEFORE_OPENING_ALL:
            shelf.open(at_hand(candidates))
        pool, excluded = _pool(measurements, declared), len(shelf.excluded)
        try:
            selection = apply_rule(study.manifest.rule, pool)
        except _PoolChanged:
            continue
        shelf.open(at_hand(study.candidates[pick.id] for pick in selection.finals))
        if len(shelf.excluded) == excluded:
            break
    return Decision(measurements, pool, selection)


def _measure_for_rule(measurements: Measurements, candidates: list[Candidate]) -> None:
    shelf = measurements.shelf
    study = shelf.bench.study
    metrics = {
        name: metrics_to_measure(study.manifest, study.origins, name) for name in study.manifest.categories
    }

    @cache
    def instruments(category: str) -> list[InstrumentPart]:
        return instruments_for(metrics[category])

    of_real = {
        category: [name for name in names if not _is_screened(name)] for category, names in metrics.items()
    }
    heldout = shelf.library((row for row in heldout_references(study) if of_real[row.category]), instruments)
    measurements.take([(it, of_real[it.category]) for it in heldout.references], "Measuring references")
    shelf.open((row for row in candidates if row.generator or study.origins.measured), instruments)
    measurements.take(
        [(it, metrics[it.category]) for it in shelf.candidates.values()], "Measuring candidates"
    )


def _is_screened(metric: str) -> bool:
    found = catalog.find_metric(metric)
    return found is not None and isinstance(found[0], ScreenPart)


def _pool(measurements: Measurements, declared: Pool) -> Pool:
    shelf = measurements.shelf
    study = shelf.bench.study

    def measured(entry: Entry, sample: Sample | None) -> Entry:
        if sample is None:
            return entry
        found: dict[str, Value] = {**measurements.values(sample), PIXEL_DIGEST: sample.pixel_sha256}
        values = {**entry.values, **{name: found.get(name) for name in study.origins.measured}}
        # A generator's own account of its method overrules the manifest's, but not a word of the user's own.
        if sample.made and sample.made.provenance and values["provenance"] in _KNOWN_CLASSES:
            values["provenance"] = sample.made.provenance
        return replace(entry, values=values)

    def pair(metric: str, first: str, second: str) -> Decimal | None:
        if metric in study.origins.declared_pairs:
            return declared_pair(study, metric, first, second)
        shelf.open([study.candidates[first], study.candidates[second]])
        if first in shelf.excluded or second in shelf.excluded:
            raise _PoolChanged(f"{metric} of {first} and {second} cannot be measured: an image is unusable.")
        if first not in shelf.candidates or second not in shelf.candidates:
            raise BadInput(
                f"The rule reaches the pair {first} and {second}, whose {metric} no `pairs` table holds and "
                "which cannot be measured without both files. Add the files or the table."
            )
        return measurements.compare(metric, [(shelf.candidates[first], shelf.candidates[second])])[0]

    return Pool(
        candidates=[
            measured(it, shelf.candidates.get(it.id))
            for it in declared.candidates
            if it.id not in shelf.excluded
        ],
        heldout=[measured(it, shelf.references.get(it.id)) for it in declared.heldout],
        pair=pair,
        excluded={**declared.excluded, **shelf.excluded},
    )
