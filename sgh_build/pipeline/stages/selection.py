"""Measuring what the rule needs, and applying it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from itertools import count
from math import comb
from operator import attrgetter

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
from sgh_build.slides.whole import may_be_slide
from sgh_build.study import catalog
from sgh_build.study.loading import Study, declared_pair, declared_pool, heldout_references
from sgh_build.study.manifest.tables import CandidateRow
from sgh_build.study.manifest.value_origins import PIXEL_DIGEST, metrics_to_measure
from sgh_build.study.records.checks import TWINS, failed
from sgh_build.study.rule import ALL, MAX_FINALS, Criteria, Rule
from sgh_build.study.rule.bounds import resolve_limits
from sgh_build.study.rule.pool import Pool, PoolEntry, Value, ranked
from sgh_build.study.rule.result import Selection
from sgh_build.study.rule.selection import TooManyFinals, apply_rule

_KNOWN_CLASSES = ("single-donor", "mosaic", "bag", "procedural-layout")
# Each round reruns the rule, so a pool that is mostly unusable is opened all at once instead.
_ROUNDS_BEFORE_OPENING_ALL = 8
# After so many rounds that each found twins, the runners-up are searched too, and more of them each time.
_TWIN_ROUNDS_BEFORE_LOOKING_AHEAD = 3

MAX_MEASURED_PAIRS = 100_000
"""The most pairs of finals that a metric such as `ssim` is measured on. Each takes a step in the lock."""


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
    _refuse_too_many_pairs(study, declared)
    _refuse_too_many_finals(measurements, twins, declared)
    _measure_for_rule(measurements, candidates)
    if shipping:  # The pool holds a held-out slide as its pieces, which the report will measure.
        measurements.image_set.pieces(row for row in heldout_references(study) if may_be_slide(row.file))
    image_set, tracer = measurements.image_set, PatientTracer(measurements.checker)

    def at_hand(rows: Iterable[CandidateRow]) -> Iterable[CandidateRow]:
        return (row for row in rows if shipping or (row.file and study.path(row.file).exists()))

    pool, taken = _pool(measurements, twins, declared), dict[str, None]()
    twin_rounds = 0
    for round_number in count():
        if round_number == _ROUNDS_BEFORE_OPENING_ALL:
            image_set.open(at_hand(candidates))
        # Tracing the finals together is quicker, until so many rounds show that most will be skipped.
        patients = tracer.known if round_number < _ROUNDS_BEFORE_OPENING_ALL else tracer.traced
        pool = replace(_updated(measurements, pool, taken), patients=patients)
        excluded, pairs = len(image_set.excluded), twins.pairs
        try:
            selection = apply_rule(study.manifest.rule, pool)
            # Those before the swaps too, since swaps name the slots that the ranking gave.
            walked = [pick.id for pick in selection.before_swaps]
            swapped = [
                pick.id for pick in sorted([*selection.finals, *selection.removed], key=attrgetter("slot"))
            ]
            taken = dict.fromkeys([*walked, *swapped])
            image_set.open(at_hand(study.candidates[name] for name in swapped))
            if round_number == 0 and _takes_most_of_pool(image_set, len(walked)):
                # New references change a few of the picks. The pool stays the same, so this search is reused.
                twins.search(image_set.candidates.values())
            has_changed = len(image_set.excluded) > excluded or any(
                _finds_new_failures(measurements, twins, tracer, names)
                for names in ([walked] if walked == swapped else [walked, swapped])
            )
            if not has_changed and twins.pairs == pairs:
                break
            if twins.pairs > pairs and (twin_rounds := twin_rounds + 1) >= _TWIN_ROUNDS_BEFORE_LOOKING_AHEAD:
                ahead = _runners_up(study.manifest.rule, pool, {*walked, *twins.found}, 2**twin_rounds)
                image_set.open(at_hand(study.candidates[name] for name in ahead))
                twins.search(
                    image_set.candidates[name] for name in (*walked, *ahead) if name in image_set.candidates
                )
        except _PoolChanged:
            continue
        except BadInput as error:
            raise BadInput(*error.problems, *measurements.why_missing()) from error
    exact = replace(_searching_twins(image_set, twins, pool, swapped), patients=tracer.traced)
    return SelectionOutcome(measurements, twins, tracer, exact, selection)


def _takes_most_of_pool(image_set: ImageSet, picks: int) -> bool:
    """Whether this is a data set, whose rule keeps twins out and takes most of the images that are open."""
    study = image_set.context.study
    is_data_set = ALL in study.manifest.rule.counts.values()
    return (
        is_data_set
        and SHARED_REGIONS in study.origins.measured_pairs
        and 2 * picks > len(image_set.candidates)
    )


def _runners_up(rule: Rule, pool: Pool, known: Collection[str], factor: int) -> list[str]:
    """Return the best survivors that are not `known`, in rank order: `factor` times each category's count."""
    limits = resolve_limits(rule, pool.heldout)
    names: list[str] = []
    for category in rule.counts:
        survivors = (
            entry
            for entry in pool.candidates
            if entry.category == category
            and entry.id not in known
            and all(limit.keeps(entry) for limit in limits[category])
        )
        most = factor * rule.most_finals(category, len(pool.candidates))
        names += [entry.id for entry in ranked(survivors, rule.criteria.rank)[:most]]
    return names


def _searching_twins(image_set: ImageSet, twins: Twins, pool: Pool, finals: Sequence[str]) -> Pool:
    """Return a pool that searches a candidate for twins before it answers, also if the rule never took it."""
    if SHARED_REGIONS not in pool.sparse_pairs:
        return pool
    searched = dict.fromkeys(finals)

    def search(*names: str) -> None:
        if any(name not in searched for name in names):
            twins.search(_opened(image_set, SHARED_REGIONS, list(searched | dict.fromkeys(names))))
            searched.update(dict.fromkeys(names))

    def pair(metric: str, first: str, second: str) -> Decimal | None:
        if metric == SHARED_REGIONS:
            search(first, second)
        return pool.pair(metric, first, second)

    def twins_of(name: str) -> Mapping[str, Decimal]:
        search(name)
        return pool.sparse_pairs[SHARED_REGIONS](name)

    return replace(pool, pair=pair, sparse_pairs={SHARED_REGIONS: twins_of})


def _most_finals(rule: Rule, pool: Pool) -> list[int]:
    """Return how many finals each category would get if every candidate passed."""
    members = Counter(entry.category for entry in pool.candidates)
    return [
        members[name] if wanted == ALL else min(wanted, members[name]) for name, wanted in rule.counts.items()
    ]


def _refuse_too_many_pairs(study: Study, declared: Pool) -> None:
    """Raise `BadInput` if a constraint could need more than `MAX_MEASURED_PAIRS` pairs of finals measured."""
    rule = study.manifest.rule
    finals = _most_finals(rule, declared)
    for name, constraint in rule.criteria.constraints.items():
        if constraint.pairwise not in study.origins.measured_pairs or constraint.pairwise == SHARED_REGIONS:
            continue
        pairs = sum(comb(size, 2) for size in (finals if constraint.scope == "category" else [sum(finals)]))
        if pairs > MAX_MEASURED_PAIRS:
            raise BadInput(
                f"{study.project.manifest}: the constraint '{name}' would measure {constraint.pairwise} on "
                f"up to {pairs:,} pairs of finals, and the limit is {MAX_MEASURED_PAIRS:,}. To keep twins "
                f"out of any number of finals, write it as {{pairwise: {SHARED_REGIONS}, max: 0, scope: "
                "package}. Or give the categories lower counts."
            )


def _refuse_too_many_finals(measurements: Measurements, twins: Twins, declared: Pool) -> None:
    """Raise `BadInput` if the rule takes too many finals without its screens, which would take hours."""
    study = measurements.image_set.context.study
    rule = study.manifest.rule
    if sum(_most_finals(rule, declared)) <= MAX_FINALS:
        return
    if any(not catalog.is_screened(name) for name in study.origins.measured if name != PIXEL_DIGEST):
        rows = [study.candidates[entry.id] for entry in declared.candidates]
        _measure_for_rule(measurements, rows, with_screens=False)
    quick = Criteria(
        filters={
            name: each for name, each in rule.criteria.filters.items() if name not in rule.screen_filters
        },
        constraints={name: each for name, each in rule.criteria.constraints.items() if not each.pairwise},
        rank=rule.criteria.rank,
    )
    try:
        apply_rule(
            Rule(counts=rule.counts, criteria=quick, rejects=rule.rejects, relaxations={}),
            _pool(measurements, twins, declared),
        )
    except TooManyFinals as error:
        raise BadInput(
            f"The rule could take more than {MAX_FINALS:,} finals, which is the most that a study may have. "
            "That is counted before the screens and the pairwise constraints, which could take hours, so the "
            "candidates that they would drop still count.",
            f"Give the categories counts that add up to at most {MAX_FINALS:,}: the build says if too few "
            "pass. Or tighten a filter that needs no screen, list fewer candidates, or split the study.",
        ) from error


def _finds_new_failures(
    measurements: Measurements, twins: Twins, tracer: PatientTracer, names: Sequence[str]
) -> bool:
    """Run the slow screens on some picks, and return whether that changed a value that the rule uses."""
    image_set, study = measurements.image_set, measurements.image_set.context.study
    wants_twins = SHARED_REGIONS in study.origins.measured_pairs
    has_new_twins = wants_twins and twins.search(_opened(image_set, SHARED_REGIONS, names))
    if has_new_twins:  # The next round skips some of these. The others need not wait for it.
        picked = set(names)
        names = [name for name in names if picked.isdisjoint(twins.found.get(name, ()))]
    has_new_patients = study.manifest.selection.caps_patients and tracer.trace(names)
    has_new_counts = measurements.recount_failed_checks(
        image_set.candidates[name] for name in names if name in image_set.candidates
    )
    return has_new_twins or has_new_patients or has_new_counts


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


def _measure_for_rule(
    measurements: Measurements, candidates: list[CandidateRow], *, with_screens: bool = True
) -> None:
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
    wanted = metrics if with_screens else of_real
    measurements.take(
        [(image, wanted[image.category]) for image in image_set.candidates.values()], "Measuring candidates"
    )


def _measured(measurements: Measurements, entry: PoolEntry, image: StudyImage | None) -> PoolEntry:
    if image is None:
        return entry
    found: dict[str, Value] = {**measurements.values(image), PIXEL_DIGEST: image.pixel_sha256}
    names = measurements.image_set.context.study.origins.measured
    values = {**entry.values, **{name: found.get(name) for name in names}}
    # The class that a generator reports overrules the manifest's, unless the user made that one up.
    if image.made and image.made.provenance and values["provenance"] in _KNOWN_CLASSES:
        values["provenance"] = image.made.provenance
    return PoolEntry(entry.id, entry.category, values)


def _updated(measurements: Measurements, pool: Pool, screened: Collection[str]) -> Pool:
    """Return a pool without the candidates found unusable, and with new values for those just `screened`."""
    image_set = measurements.image_set
    candidates = [
        _measured(measurements, entry, image_set.candidates.get(entry.id)) if entry.id in screened else entry
        for entry in pool.candidates
        if entry.id not in image_set.excluded
    ]
    return replace(pool, candidates=candidates, excluded={**pool.excluded, **image_set.excluded})


def _pool(measurements: Measurements, twins: Twins, declared: Pool) -> Pool:
    image_set = measurements.image_set
    study = image_set.context.study

    def pair(metric: str, first: str, second: str) -> Decimal | None:
        if metric in study.origins.declared_pairs:
            return declared_pair(study, metric, first, second)
        if metric == SHARED_REGIONS:
            return Decimal(twins.shared_regions(first, second))
        one, other = _opened(image_set, metric, [first, second])
        return measurements.compare(metric, [(one, other)])[0]

    def twins_of(name: str) -> dict[str, Decimal]:
        return {other: Decimal(twins.shared_regions(other, name)) for other in twins.found.get(name, ())}

    def fields_of(entry: PoolEntry) -> list[PoolEntry]:
        pieces = image_set.pieces_of(entry.id) if entry.id in image_set.references else []
        return [_measured(measurements, replace(entry, id=piece.id), piece) for piece in pieces] or [entry]

    pool = replace(
        declared,
        heldout=[field for entry in declared.heldout for field in fields_of(entry)],
        pair=pair,
        sparse_pairs={SHARED_REGIONS: twins_of} if SHARED_REGIONS in study.origins.measured_pairs else {},
    )
    return _updated(measurements, pool, image_set.candidates)
