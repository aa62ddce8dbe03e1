"""Computes `SELECTION.json`, the figures that a build's reports state. Nothing here looks at a pixel."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from decimal import Decimal
from itertools import groupby, product

from sgh_build.base.files.reading import portable_stem
from sgh_build.base.project import REAL
from sgh_build.base.values import EXACT
from sgh_build.gates.evidence import licence_concern, without_source
from sgh_build.instruments import ENVELOPE
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.finals import SIGNER_METRICS, readings
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.pipeline.stages.run import BuildOutcome, compared_images, kept_out
from sgh_build.pipeline.stages.selection import SelectionOutcome
from sgh_build.protocol.history.manifests import rejects_and_swaps
from sgh_build.report.exposure import exposure_of
from sgh_build.report.finals_realism import finals_realism, label_results
from sgh_build.report.limits import caveats, variety
from sgh_build.report.listing import listed_finals
from sgh_build.report.pictures import COMPARISON_PX, CROP_PX, PictureSet
from sgh_build.report.screenings import (
    check_counts,
    screenings,
    skipped_screens,
)
from sgh_build.screens import LIKENESS
from sgh_build.study import catalog
from sgh_build.study.loading import Study
from sgh_build.study.manifest.tables import ReferenceRow
from sgh_build.study.records.build_folder import picture_path, slot_stem
from sgh_build.study.records.checks import KeptOut, kept_out_shown, slots_by_outcome
from sgh_build.study.records.provenance import MetricReading
from sgh_build.study.records.report_data import (
    BestOfClass,
    CandidateCounts,
    ClassComparison,
    Feature,
    FieldCount,
    FinalSummary,
    Licence,
    OverlaySummary,
    Quartiles,
    RankedCandidate,
    RealFields,
    RealRange,
    ReportData,
    SwapCost,
    Variety,
)
from sgh_build.study.records.step_results import detail
from sgh_build.study.rule.bounds import failed_limits, median
from sgh_build.study.rule.pool import PoolEntry, ranked

_CATEGORIES_COMPARED = 12
_CLASSES_COMPARED = 5

_Readings = Mapping[str, MetricReading]

_ALWAYS_STATED = (
    "envelope_d",
    "envelope_percentile",
    "label_margin",
    "texture_variety",
    "seam_ratio",
    "seam_null",
    "layout_iou",
    "layout_iou_ceiling",
)
"""Metrics stated for every final that has them, besides the rule's. Its provenance holds the rest."""


class _PoolSummary:
    """The pool in rank order, with the filters that each candidate fails."""

    def __init__(self, decision: SelectionOutcome) -> None:
        self._decision = decision
        manifest = decision.study.manifest
        self._members: dict[str, list[PoolEntry]] = {name: [] for name in manifest.categories}
        for entry in ranked(decision.pool.candidates, manifest.selection.rank):
            self._members[entry.category].append(entry)
        self._entries = {entry.id: entry for entry in decision.pool.candidates}
        self._slots = {pick.id: pick.slot for pick in decision.selection.finals}
        overruled = {reject.candidate for reject in manifest.rejects} | {swap.out for swap in manifest.swaps}
        overruled |= {removal.candidate for removal in manifest.removals}
        self._turned_down = overruled - self._slots.keys()
        self.ranks: dict[str, int] = {}
        self._fails: dict[str, list[str]] = {}
        for category, members in self._members.items():
            limits = decision.selection.limits_of(category)
            for place, entry in enumerate(members, 1):
                self.ranks[entry.id] = place
                self._fails[entry.id] = list(
                    dict.fromkeys(limit.filter for limit in failed_limits(entry, limits))
                )

    def counts_by(self, field: str) -> Iterator[CandidateCounts]:
        """Count the candidates by "arm" or by "provenance"."""
        for name, entries in _grouped(self._entries.values(), field):
            categories = Counter(entry.category for entry in entries)
            yield CandidateCounts(
                name=name,
                classes=sorted({str(entry.values["provenance"]) for entry in entries}),
                candidates=len(entries),
                by_category={category: categories[category] for category in self._members},
                passing=sum(not self._fails[entry.id] for entry in entries),
                finals=sum(entry.id in self._slots for entry in entries),
            )

    def swap_costs(self) -> Iterator[SwapCost]:
        for swap in self._decision.study.manifest.swaps:
            outgoing, incoming = self._ranked_candidate(swap.out), self._ranked_candidate(swap.incoming)
            pairs = {name: (value, incoming.values[name]) for name, value in outgoing.values.items()}
            changes = {
                name: None if before is None or after is None else EXACT.subtract(after, before)
                for name, (before, after) in pairs.items()
            }
            yield SwapCost(swap=swap, outgoing=outgoing, incoming=incoming, changes=changes)

    def comparisons(self, picture_set: PictureSet) -> Iterator[ClassComparison]:
        for number, category in enumerate(list(self._members)[:_CATEGORIES_COMPARED], 1):
            # A losing candidate may never have been screened, so its crop counts as real too.
            stem, real = f"{REAL}classes/category-{number}", self._real_field(category)
            classes = list(_grouped(self._members[category], "provenance"))[:_CLASSES_COMPARED]
            yield ClassComparison(
                category=category,
                reference=real.id if real else None,
                reference_split=self._decision.study.references[real.id].split if real else None,
                reference_crop=picture_set.crop(f"{stem}.real.png", real, COMPARISON_PX) if real else None,
                best=[
                    self._best(entries, picture_set, f"{stem}.class-{place}.png")
                    for place, (_, entries) in enumerate(classes, 1)
                ],
            )

    def _best(self, in_rank_order: Iterable[PoolEntry], picture_set: PictureSet, picture: str) -> BestOfClass:
        best = min(
            in_rank_order, key=lambda entry: (entry.id in self._turned_down, len(self._fails[entry.id]))
        )
        sample = self._image_of(best.id)
        return BestOfClass(
            candidate=self._ranked_candidate(best.id),
            slot=self._slots.get(best.id),
            turned_down=best.id in self._turned_down,
            crop=picture_set.crop(picture, sample, COMPARISON_PX) if sample else None,
        )

    def _image_of(self, name: str) -> StudyImage | None:
        image_set = self._decision.image_set
        if name not in image_set.candidates:
            # In an image set of its own, since a file that the rule never needed must exclude nothing.
            image_set = ImageSet(image_set.context)
            image_set.open([self._decision.study.candidates[name]])
        return image_set.candidates.get(name)

    def _real_field(self, category: str) -> StudyImage | None:
        rows = [
            row for row in self._decision.study.references.values() if row.category == category and row.file
        ]
        first = min(rows, key=lambda row: row.split != "heldout", default=None)
        return self._decision.image_set.references[first.id] if first else None

    def _ranked_candidate(self, name: str) -> RankedCandidate:
        entry = self._entries[name]
        return RankedCandidate(
            id=name,
            category=entry.category,
            arm=str(entry.values["arm"]),
            provenance=str(entry.values["provenance"]),
            rank=self.ranks[name],
            fails=self._fails[name],
            values={metric: entry.number(metric) for metric in self._decision.study.origins.metrics},
        )


def _grouped(entries: Iterable[PoolEntry], field: str) -> Iterator[tuple[str, list[PoolEntry]]]:
    """Group entries by a field's text. Each group keeps the order that it had."""

    def text(entry: PoolEntry) -> str:
        return str(entry.values[field])

    return ((name, list(group)) for name, group in groupby(sorted(entries, key=text), key=text))


def report_data_of(outcome: BuildOutcome, picture_set: PictureSet) -> ReportData:
    """Return the data of a build's report. The pictures that it names are requested from `picture_set`."""
    decision = outcome.decision
    study, pool = decision.study, _PoolSummary(decision)
    manifest, origins = study.manifest, study.origins
    heldout = {study.patient_of(row.id) for row in study.references.values() if row.split == "heldout"}
    with_heldout = {
        entry.id for entry in decision.pool.candidates if _donors_among(heldout, decision, entry.id)
    }
    listed, failing = listed_finals(outcome.provenance), kept_out(decision)
    realism = finals_realism(outcome)  # First, since it may take a sample that the report must tell of.
    report = ReportData(
        **dict(decision.selection),
        name=manifest.name,
        failed_checks=outcome.faults,
        caveats=[],
        canvas=manifest.canvas,
        categories=manifest.categories,
        declared=list(origins.unmeasured),
        measured=[*origins.measured, *origins.measured_pairs],
        missing=decision.measurements.why_missing(),
        metrics=list(origins.metrics),
        definitions=dict(_definitions(study)),
        candidates=len(decision.pool.candidates),
        by_arm=list(pool.counts_by("arm")),
        by_class=list(pool.counts_by("provenance")),
        with_heldout_donor=len(with_heldout),
        from_heldout=[final.slot for final in outcome.provenance if final.id in with_heldout],
        references=_real_fields(decision.image_set),
        bands=list(_real_ranges(outcome, listed.keys())),
        variety=list(_varieties(outcome)),
        realism=realism,
        labels=list(label_results(outcome)),
        criteria=manifest.selection,
        relaxations=manifest.relaxations,
        rejects=manifest.rejects,
        removals=manifest.removals,
        swaps=list(pool.swap_costs()),
        shipped=list(_final_summaries(outcome, listed, pool, heldout, picture_set)),
        checks=slots_by_outcome({final.slot: final.checks for final in outcome.provenance}),
        values=dict(_value_quartiles(outcome)),
        comparisons=list(pool.comparisons(picture_set)),
        screens=list(screenings(outcome, picture_set)),
        not_run=list(skipped_screens(outcome)),
        kept_out=list(_kept_out_with_pictures(decision, failing, picture_set)),
        check_counts=list(check_counts(outcome, failing)),
        exposure=exposure_of(outcome) if any(row.file for row in study.references.values()) else None,
        sources=[
            Licence(name=name, source=source, concern=licence_concern(source.licence))
            for name, source in manifest.sources.items()
        ],
        without_source=without_source(manifest),
        history=outcome.history,
        by_hand=list(rejects_and_swaps(manifest)),
    )
    # Through JSON, so that the reports say what the file says, and 0.50 in a manifest reads as 0.5 does.
    report = ReportData.model_validate_json(report.model_dump_json())
    return report.model_copy(update={"caveats": list(caveats(report, outcome.provenance))})


def _definitions(study: Study) -> Iterator[tuple[str, str]]:
    origins = study.origins
    screened = [metric.name for setup in study.setups.screens for metric in setup.part.metrics]
    stated = {*origins.measured, *origins.measured_pairs, *SIGNER_METRICS} - {*origins.declared}
    for name in sorted({*stated, *screened}):
        if found := catalog.find_metric(name):
            yield name, found[1].definition.replace("`", "")


def _donors_among(patients: Set[str], decision: SelectionOutcome, candidate: str) -> list[str]:
    """Return a candidate's donors that are of these patients, or else those of them that its row names."""
    study = decision.study
    donors = (decision.image_set.candidates.get(candidate) or study.candidates[candidate]).donors
    own = [donor for donor in donors if study.patient_of(donor) in patients]
    return own or sorted(study.patients_of(candidate, ()) & patients)


def _final_summaries(
    outcome: BuildOutcome,
    listed: Mapping[int, str],
    pool: _PoolSummary,
    heldout: Set[str],
    picture_set: PictureSet,
) -> Iterator[FinalSummary]:
    stated = (*outcome.decision.study.origins.metrics, *_ALWAYS_STATED)
    canvas = outcome.decision.study.manifest.canvas
    needs_crop = max(canvas.width, canvas.height) > CROP_PX
    for final, record in zip(outcome.finals, outcome.provenance, strict=True):
        if record.slot not in listed:
            continue
        sample = final.shipped_image(outcome.context)
        stem = picture_path(
            f"doc/{slot_stem(record.slot, outcome.decision.selection.last_slot)}", final.may_be_real
        )
        yield FinalSummary(
            **record.model_dump(
                include={"slot", "id", "category", "arm", "provenance", "donors", "patients", "checks"}
            ),
            rank=pool.ranks[record.id],
            heldout_donors=_donors_among(heldout, outcome.decision, record.id),
            values={name: record.values[name].value for name in stated if name in record.values},
            top_features=detail(record.details.get(ENVELOPE.name, {}), "top_features", list[Feature]) or [],
            overlays=[
                OverlaySummary(**overlay.model_dump(include=set(OverlaySummary.model_fields)))
                for overlay in record.overlays
            ],
            layout_inheritance=record.screens["layout"].measured.values.get("layout_inheritance"),
            link=next(iter(record.screens[LIKENESS.name].matches), None),
            file=record.image.file,
            overview=picture_set.overview(f"{stem}.png", sample),
            crop=picture_set.crop(f"{stem}.crop.png", sample, CROP_PX) if needs_crop else None,
            why_listed=listed[record.slot],
        )


def _finals_by_category(outcome: BuildOutcome) -> dict[str, dict[int, _Readings]]:
    """Return the finals' values, by category and then by slot."""
    found: dict[str, dict[int, _Readings]] = {name: {} for name in outcome.decision.study.manifest.categories}
    for final in outcome.provenance:
        found[final.category][final.slot] = final.values
    return found


def _value_quartiles(outcome: BuildOutcome) -> Iterator[tuple[str, dict[str, Quartiles]]]:
    finals = _finals_by_category(outcome)
    for metric in dict.fromkeys([*outcome.decision.study.origins.metrics, *_ALWAYS_STATED]):
        found = {name: Quartiles.of(_known_values(metric, own).values()) for name, own in finals.items()}
        if any(found.values()):
            yield metric, {name: quartiles for name, quartiles in found.items() if quartiles}


def _real_fields(image_set: ImageSet) -> RealFields:
    study = image_set.context.study
    rows = study.references.values()
    groups: dict[tuple[str, str], list[ReferenceRow]] = {}
    for row in rows:
        groups.setdefault((row.category, row.split), []).append(row)
    train, heldout = (
        {
            name: _field_count(groups.get((name, split), []), image_set, image_set.sampled.get((name, split)))
            for name in study.manifest.categories
        }
        for split in ("train", "heldout")
    )
    without_file = [row.id for row in rows if not row.file]
    return RealFields(
        total=len(rows),
        whole_slides=sum(row.id in image_set.slides for row in rows),
        train=train,
        heldout=heldout,
        patients=len({row.group for row in rows}),
        without_patient=sum(not row.patient for row in rows),
        without_file=without_file,
        assumed_scales=image_set.assumed_scales,
    )


def _field_count(
    rows: Sequence[ReferenceRow], image_set: ImageSet, sample: tuple[int, int] | None
) -> FieldCount:
    """Count some references. A whole slide counts for the pieces of it that are measured."""
    slides, patients = {row.slide.casefold() for row in rows}, {row.patient for row in rows}
    return FieldCount(
        fields=sum(len(image_set.pieces_of(row.id)) if row.id in image_set.slides else 1 for row in rows),
        slides=None if "" in slides else len(slides),
        patients=None if "" in patients else len(patients),
        sampled=sample,
    )


def _real_ranges(outcome: BuildOutcome, listed: Set[int]) -> Iterator[RealRange]:
    """Yield the held-out ranges of the rule's metrics, then of those that are measured for signers."""
    decision = outcome.decision
    categories, finals = decision.study.manifest.categories, _finals_by_category(outcome)
    heldout: dict[str, list[_Readings]] = {category: [] for category in categories}
    for entry in decision.pool.heldout:
        heldout[entry.category].append(readings(decision, entry, decision.image_set.references.get(entry.id)))
    for metric, category in product(
        dict.fromkeys([*decision.study.origins.metrics, *SIGNER_METRICS]), categories
    ):
        real = sorted(_known_values(metric, dict(enumerate(heldout[category]))).values())
        own = _known_values(metric, finals[category])
        if real:
            yield RealRange(
                category=category,
                metric=metric,
                real=real,
                median=median(real),
                finals={slot: value for slot, value in own.items() if slot in listed},
                of_finals=Quartiles.of(own.values()),
                below=[slot for slot, value in own.items() if value < real[0]],
                above=[slot for slot, value in own.items() if value > real[-1]],
            )


def _known_values(metric: str, images: Mapping[int, _Readings]) -> dict[int, Decimal]:
    found = {key: readings[metric].value for key, readings in images.items() if metric in readings}
    return {key: value for key, value in found.items() if value is not None}


def _varieties(outcome: BuildOutcome) -> Iterator[Variety]:
    decision = outcome.decision
    opened, values = decision.image_set.references, decision.measurements.values
    heldout = [
        field
        for entry in decision.pool.heldout
        if (field := opened.get(entry.id)) and field.about in decision.measurements.results
    ]
    for category in decision.study.manifest.categories:
        yield variety(
            category,
            [values(final.source) for final in outcome.finals if final.pick.category == category],
            [values(field) for field in heldout if field.category == category],
        )


def _kept_out_with_pictures(
    decision: SelectionOutcome, candidates: Sequence[KeptOut], picture_set: PictureSet
) -> Iterator[KeptOut]:
    shown = {candidate.id for candidate in kept_out_shown(candidates)}
    for candidate in candidates:
        images = compared_images(decision.image_set, candidate) if candidate.id in shown else None
        if images and candidate.match:
            name = f"{REAL}kept-out/{portable_stem(candidate.id)}.png"
            picture = picture_set.side_by_side(name, *images, candidate.match)
            yield candidate.model_copy(update={"picture": picture})
        else:
            yield candidate
