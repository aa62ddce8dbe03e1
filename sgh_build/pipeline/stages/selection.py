"""Measuring what the rule needs, and applying it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from itertools import count

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.text import listed
from sgh_build.parts.declaration import InstrumentPart
from sgh_build.pipeline.checks.twins import Twins
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.pipeline.stages.measurements import Measurements, instruments_for
from sgh_build.pipeline.stages.tracing import PatientTracer
from sgh_build.screens import SHARED_REGIONS
from sgh_build.study import catalog
from sgh_build.study.loading import Study, declared_pair, declared_pool, heldout_references
from sgh_build.study.manifest.tables import CandidateRow
from sgh_build.study.manifest.value_origins import PIXEL_DIGEST, metrics_to_measure
from sgh_build.study.records.checks import TWINS, failed
from sgh_build.study.rule.pool import Pool, PoolEntry, Value
from sgh_build.study.rule.result import Pick, Selection
from sgh_build.study.rule.selection import apply_rule

_KNOWN_CLASSES = ("single-donor", "mosaic", "bag", "procedural-layout")
# Each round reruns the rule, so a pool that is mostly unusable is opened all at once instead.
_ROUNDS_BEFORE_OPENING_ALL = 8


@dataclass(frozen=True)
class SelectionOutcome:
    """The rule's result, with the pool and the measurements that it came from."""

    measurements: Measurements
    twins: Twins
    tracer: PatientTracer
    pool: Pool
    selection: Selection

    @property
    def image_set(self) -> ImageSet:
        return self.measurements.image_set

    @property
    def study(self) -> Study:
        return self.image_set.context.study

    def would_fail(self, name: str, beside: Iterable[str] = ()) -> bool:
        """Whether a candidate would fail a check as a final, also as a twin of those `beside` it.

        It gets every screen. One whose file is not at hand cannot be judged, and does not fail.
        """
        row, image_set = self.study.candidates[name], self.image_set
        image_set.open([row] if row.file and self.study.path(row.file).exists() else [])
        if name not in image_set.candidates:
            return name in image_set.excluded
        study_image, checker = image_set.candidates[name], self.measurements.checker
        images = [study_image, study_image.overlaid] if study_image.overlaid else [study_image]
        checker.screen([(image, part) for image in images for part in checker.of_finals if part.check])
        if any(failed(checker.checks(image)) for image in images):
            return True

        def may_have_twins(candidate: str) -> bool:
            return bool(self.study.manifest.reason_to_allow(TWINS, self.study.candidates[candidate].arm))

        others = [
            other
            for other in beside
            if other in image_set.candidates and not (may_have_twins(name) and may_have_twins(other))
        ]
        self.twins.search(image_set.candidates[each] for each in (*others, name))
        return any(self.twins.shared_regions(name, other) for other in others)


class _PoolChanged(CheckFailed):
    """A candidate that the rule reached has turned out to be unusable."""


def decide(context: BuildContext, *, shipping: bool) -> SelectionOutcome:
    """Apply the rule. Unless the finals are `shipping`, a file that nothing measures need not be there.

    The costly questions are asked only of the candidates that the rule takes: whether their files can be
    used, whether they are twins, what the slow screens say, and which patients those trace. If an answer
    changes a value, the rule runs again.
    """
    study, measurements, twins = context.study, Measurements(ImageSet(context)), Twins(context)
    declared = declared_pool(study)
    candidates = [study.candidates[entry.id] for entry in declared.candidates]
    _measure_for_rule(measurements, candidates)
    image_set, tracer = measurements.image_set, PatientTracer(measurements.checker)

    def at_hand(rows: Iterable[CandidateRow]) -> Iterable[CandidateRow]:
        return (row for row in rows if shipping or (row.file and study.path(row.file).exists()))

    for round_number in count():
        if round_number == _ROUNDS_BEFORE_OPENING_ALL:
            image_set.open(at_hand(candidates))
        pool, excluded = _pool(measurements, twins, declared), len(image_set.excluded)
        # Tracing the finals together is quicker, until so many rounds show that most will be skipped.
        pool = replace(
            pool, patients=tracer.known if round_number < _ROUNDS_BEFORE_OPENING_ALL else tracer.traced
        )
        try:
            selection = apply_rule(study.manifest.rule, pool)
            image_set.open(at_hand(study.candidates[pick.id] for pick in selection.finals))
            # Before the swaps too, since those name the slots that the ranking gave.
            if len(image_set.excluded) == excluded and not any(
                _finds_new_failures(measurements, twins, tracer, picks)
                for picks in (selection.before_swaps, selection.finals)
            ):
                break
        except _PoolChanged:
            continue
        except BadInput as error:
            raise BadInput(*error.problems, *measurements.why_missing()) from error

    def exact_pair(metric: str, first: str, second: str) -> Decimal | None:
        if metric == SHARED_REGIONS and metric in study.origins.measured_pairs:
            twins.search(_opened(image_set, metric, [*(pick.id for pick in selection.finals), first, second]))
        return pool.pair(metric, first, second)

    exact = replace(pool, pair=exact_pair, patients=tracer.traced)
    return SelectionOutcome(measurements, twins, tracer, exact, selection)


def _finds_new_failures(
    measurements: Measurements, twins: Twins, tracer: PatientTracer, picks: Sequence[Pick]
) -> bool:
    """Run the slow screens on some picks, and return whether that changed a value that the rule uses."""
    image_set, names = measurements.image_set, [pick.id for pick in picks]
    wants_twins = SHARED_REGIONS in image_set.context.study.origins.measured_pairs
    if wants_twins and twins.search(_opened(image_set, SHARED_REGIONS, names)):
        return True
    if image_set.context.study.manifest.selection.caps_patients and tracer.trace(names):
        return True
    return measurements.recount_failed_checks(
        image_set.candidates[name] for name in names if name in image_set.candidates
    )


def _opened(image_set: ImageSet, metric: str, names: Sequence[str]) -> list[StudyImage]:
    """Open and return the candidates whose pairs the rule needs measured."""
    image_set.open(image_set.context.study.candidates[name] for name in dict.fromkeys(names))
    if any(name in image_set.excluded for name in names):
        raise _PoolChanged(f"{metric} of {listed(names)} cannot be measured: an image is unusable.")
    if any(name not in image_set.candidates for name in names):
        raise BadInput(
            f"The rule reaches {'the pair' if len(names) == 2 else 'the pairs of'} {listed(names)}, whose "
            f"{metric} no `pairs` table holds and which cannot be measured without both files. Add the files "
            "or the table."
        )
    return [image_set.candidates[name] for name in names]


def _measure_for_rule(measurements: Measurements, candidates: list[CandidateRow]) -> None:
    image_set = measurements.image_set
    study = image_set.context.study
    metrics = {
        name: metrics_to_measure(study.manifest, study.origins, name) for name in study.manifest.categories
    }

    @cache
    def instruments(category: str) -> list[InstrumentPart]:
        return instruments_for(metrics[category])

    of_real = {
        category: [name for name in names if not catalog.is_screened(name)]
        for category, names in metrics.items()
    }
    heldout = image_set.sample(
        (row for row in heldout_references(study) if of_real[row.category]), instruments
    )
    measurements.take([(image, of_real[image.category]) for image in heldout], "Measuring references")
    image_set.open((row for row in candidates if row.generator or study.origins.measured), instruments)
    measurements.take(
        [(image, metrics[image.category]) for image in image_set.candidates.values()], "Measuring candidates"
    )


def _pool(measurements: Measurements, twins: Twins, declared: Pool) -> Pool:
    image_set = measurements.image_set
    study = image_set.context.study

    def measured(entry: PoolEntry, study_image: StudyImage | None) -> PoolEntry:
        if study_image is None:
            return entry
        found: dict[str, Value] = {**measurements.values(study_image), PIXEL_DIGEST: study_image.pixel_sha256}
        values = {**entry.values, **{name: found.get(name) for name in study.origins.measured}}
        # The class that a generator reports overrules the manifest's, unless the user made that one up.
        if study_image.made and study_image.made.provenance and values["provenance"] in _KNOWN_CLASSES:
            values["provenance"] = study_image.made.provenance
        return replace(entry, values=values)

    def pair(metric: str, first: str, second: str) -> Decimal | None:
        if metric in study.origins.declared_pairs:
            return declared_pair(study, metric, first, second)
        if metric == SHARED_REGIONS:
            return Decimal(twins.shared_regions(first, second))
        one, other = _opened(image_set, metric, [first, second])
        return measurements.compare(metric, [(one, other)])[0]

    return Pool(
        candidates=[
            measured(entry, image_set.candidates.get(entry.id))
            for entry in declared.candidates
            if entry.id not in image_set.excluded
        ],
        heldout=[measured(entry, image_set.references.get(entry.id)) for entry in declared.heldout],
        pair=pair,
        excluded={**declared.excluded, **image_set.excluded},
    )
