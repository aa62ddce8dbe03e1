"""The files and the lock that a study gives. `build` writes these, and `verify` compares them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.reading import portable_stem
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.project import REAL
from sgh_build.commands.build.package_shape import card_draft, check_shape, size_faults
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.library_versions import versions
from sgh_build.pipeline.stages.finals import generated_name, readings
from sgh_build.pipeline.stages.measurements import instruments_for, parts_for
from sgh_build.pipeline.stages.run import BuildOutcome, Files, finish_stages
from sgh_build.pipeline.stages.selection import SelectionOutcome, decide
from sgh_build.report import REPORT, WORDING
from sgh_build.report.card_figures import card_figures
from sgh_build.report.tables import check_tables
from sgh_build.report.writing import report_files
from sgh_build.study.manifest.value_origins import PIXEL_DIGEST
from sgh_build.study.records.build_folder import LABEL_MAPS, POOL_TABLE, provenance_name, slot_stem
from sgh_build.study.records.history import History
from sgh_build.study.records.lock import Inputs, Lock, OutsidePart, record_bytes
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.report_data import Fits, ReportData
from sgh_build.study.records.step_results import StoredImage
from sgh_build.study.rule.bounds import failed_limits
from sgh_build.study.rule.pool import PoolEntry


@dataclass(frozen=True)
class BuildContents:
    """The lock and every file of a build, before any is written."""

    lock: Lock
    data: Files
    """Images, provenance and tables."""
    report: ReportData
    reports: Files

    @property
    def files(self) -> Files:
        return self.data | self.reports


def choose_finals(context: BuildContext) -> SelectionOutcome:
    """Apply the rule of a study that is to be built."""
    check_shape(context.study)
    return decide(context, shipping=True)


def contents_of(decision: SelectionOutcome, history: History | None) -> BuildContents:
    """Run the remaining stages, and return the lock and the files that follow from them."""
    context, outcome = decision.image_set.context, finish_stages(decision, history)
    data = _images(outcome) | _records(outcome) | check_tables(outcome)
    context.configured(REPORT)
    report, reports = report_files(outcome)
    if any(name.startswith(REAL) for name in data | reports):
        data = {f"{REAL}.gitignore": b"*\n"} | data
    lock = Lock(
        versions=library_versions(context),
        outside_parts=_outside_parts(context),
        wording=WORDING,
        manifest=context.study.manifest,
        history=history,
        inputs=Inputs(tables=context.study.table_digests, files=dict(sorted(context.input_files.items()))),
        selection=outcome.decision.selection,
        finals=outcome.provenance,
        faults=outcome.faults,
        kept_out=report.kept_out,
        exposure=report.exposure,
        card=card_figures(outcome, report)
        if context.study.manifest.package.card and outcome.finals
        else None,
        known_copies=_known_copies(outcome),
        limits=report.caveats,
        outputs={},
        steps=dict(sorted(context.driver.results.items())),
    )
    if not lock.faults:
        lock = lock.model_copy(update={"faults": size_faults(lock, _sizes(data, context))})
    reports |= card_draft(lock)
    outputs = {
        name: content.file_sha256 if isinstance(content, StoredImage) else digest_bytes(content)
        for name, content in sorted((data | reports).items())
    }
    return BuildContents(lock.model_copy(update={"outputs": outputs}), data, report, reports)


def library_versions(context: BuildContext) -> dict[str, str]:
    """Return the versions of sgh-build, its core libraries, and those of the parts that have been set up."""
    parts = context.configured_parts.values()
    return versions(name for configured in parts for name in configured.part.libraries)


def _sizes(files: Files, context: BuildContext) -> dict[str, int]:
    """Return the bytes of each image. An audit reports a missing one, and it counts as empty here."""
    paths = {
        name: context.driver.image(file).path for name, file in files.items() if isinstance(file, StoredImage)
    }
    return {name: path.stat().st_size if path.exists() else 0 for name, path in paths.items()}


def _outside_parts(context: BuildContext) -> dict[str, OutsidePart]:
    """Return the outside parts that ran, and those without which the manifest cannot be read."""
    setups, origins = context.study.setups, context.study.origins
    measured = [name for name in origins.measured if name != PIXEL_DIGEST]
    parts = [
        *(configured.part for configured in context.configured_parts.values()),
        *(setup.part for setup in setups.named.values()),
        *(point.setup.part for grid in setups.grids.values() for point in grid[:1]),
        *parts_for((*measured, *origins.measured_pairs)),
        *instruments_for(measured),
    ]
    return {
        part.name: OutsidePart(
            distribution=part.distribution.name,
            version=part.distribution.version,
            metrics=[metric.name for metric in part.metrics],
        )
        for part in sorted(parts, key=lambda part: part.name)
        if part.distribution
    }


def _known_copies(outcome: BuildOutcome) -> dict[str, str]:
    """Return the known copies among this study's images. Another manifest's must not change this lock."""
    candidates = (image.pixel_sha256 for image in outcome.decision.image_set.candidates.values())
    digests = {*candidates, *(final.shipped.pixel_sha256 for final in outcome.finals)}
    known = outcome.context.known_copies.references
    return {digest: known[digest] for digest in sorted(digests & known.keys())}


def _images(outcome: BuildOutcome) -> Files:
    files: Files = {}
    for image in outcome.decision.image_set.candidates.values():
        if image.made:
            files[generated_name(outcome.decision, image)] = image.made.image
            if image.made.label_map:
                files[f"{LABEL_MAPS}{portable_stem(image.id)}.png"] = image.made.label_map
    for final, record in zip(outcome.finals, outcome.provenance, strict=True):
        files[record.image.file] = final.shipped
        files |= {record.masks[name].file: mask for name, mask in final.masks.items()}
        files |= {overlay.original: final.original for overlay in record.overlays}
    return files


def _records(outcome: BuildOutcome) -> Files:
    files: Files = {
        "metadata.csv": _metadata_table(outcome.provenance),
        POOL_TABLE: _pool_table(outcome.decision),
        "selection/heldout.csv": _heldout_table(outcome.decision),
    }
    last_slot = outcome.decision.selection.last_slot
    for record in outcome.provenance:
        files[provenance_name(record.slot, last_slot)] = record_bytes(record)
        files |= {
            f"overlay/{slot_stem(record.slot, last_slot)}.{overlay.name}.json": record_bytes(overlay)
            for overlay in record.overlays
        }
    if fitted := sorted(outcome.decision.measurements.fits.items()):
        fits = {
            part: {category: fit.fit for (own, category), fit in fitted if own == part}
            for (part, _), _ in fitted
        }
        files["selection/fits.json"] = record_bytes(Fits(fits=fits))
    return files


def _metadata_table(finals: Sequence[Provenance]) -> bytes:
    named = {"slot", "category", "label", "id", "arm", "provenance"}
    return _table(
        [
            {"file": final.image.file} | final.model_dump(include=named) | final.image.model_dump()
            for final in finals
        ]
    )


def _pool_table(decision: SelectionOutcome) -> bytes:
    """Every candidate with its own columns, its values and what became of it."""
    return _table(list(_pool_rows(decision)))


def _heldout_table(decision: SelectionOutcome) -> bytes:
    """The real fields that bounds and bands come from."""
    row_of, images = decision.study.row_of, decision.image_set.references
    return _table(
        [
            {"id": entry.id, "category": entry.category, "slide": row_of(entry.id).slide}
            | ({"patient": patient} if (patient := row_of(entry.id).patient) else {})
            | {
                name: reading.value
                for name, reading in readings(decision, entry, images.get(entry.id)).items()
            }
            for entry in decision.pool.heldout
        ],
        ("id", "category", "slide"),
    )


def _pool_rows(decision: SelectionOutcome) -> Iterator[Mapping[str, object]]:
    selection, entries = decision.selection, {entry.id: entry for entry in decision.pool.candidates}
    slots = {pick.id: pick.slot for pick in selection.finals}
    outcomes = (
        {skip.id: f"skipped: {skip.by}" for skip in selection.skipped}
        | {swap.out: "swapped out" for swap in decision.study.manifest.swaps}
        | {pick.id: "removed" for pick in selection.removed}
        | {name: f"excluded: {why}" for name, why in selection.excluded.items()}
        | dict.fromkeys(slots, "final")
    )
    limits = {name: selection.limits_of(name) for name in selection.funnel}
    for row in decision.study.candidates.values():
        entry, image = (
            entries.get(row.id, PoolEntry(row.id, row.category, {})),
            decision.image_set.candidates.get(row.id),
        )
        failed = dict.fromkeys(limit.filter for limit in failed_limits(entry, limits[row.category]))
        own = {
            "id": row.id,
            "category": row.category,
            "arm": row.arm,
            "provenance": entry.values.get("provenance"),
            "slot": slots.get(row.id),
            "outcome": outcomes.get(row.id, f"fails: {', '.join(failed)}" if failed else "not needed"),
            "failed_filters": "|".join(failed) if row.id in entries else "",
            "file": generated_name(decision, image) if image and image.made else row.file,
            "pixel_sha256": image and image.pixel_sha256,
            "donors": "|".join(image.donors if image else row.donors),
        }
        values = (
            {name: reading.value for name, reading in readings(decision, entry, image).items()}
            if row.id in entries
            else {}
        )
        # A user's column keeps its cells where its name is also one of ours.
        fields = {
            f"{name} (table)" if name in own or (name in values and name not in row.declared) else name: cell
            for name, cell in row.fields.items()
        }
        yield own | fields | values


def _table(rows: Sequence[Mapping[str, object]], first: Sequence[str] = ()) -> bytes:
    return table_bytes(list(dict.fromkeys([*first, *(column for row in rows for column in row)])), rows)
