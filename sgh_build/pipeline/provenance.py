"""Putting together the record of a final."""

from collections.abc import Iterator

from sgh_build.files.images import COLOUR_POLICY
from sgh_build.pipeline.deciding import Decision
from sgh_build.pipeline.finishing import Final
from sgh_build.pipeline.sample import Sample
from sgh_build.records.folder import generated_file, image_name, kept_from_git
from sgh_build.records.provenance import (
    FinalImage,
    OverlayRecord,
    Provenance,
    Reading,
    Recipe,
    RestsOn,
    SourceImage,
)
from sgh_build.rule.pool import Entry


def generated_name(decision: Decision, sample: Sample) -> str:
    return generated_file(sample.id, may_be_real=decision.measurements.checker.may_be_real(sample))


def readings(decision: Decision, entry: Entry, sample: Sample | None) -> dict[str, Reading]:
    """Every value of a candidate or a held-out field. A declared metric is never shown as measured too."""
    origins = decision.study.origins
    found = {name: Reading(value=entry.number(name), origin="declared") for name in origins.declared}
    for part, result in decision.measurements.of(sample).items() if sample else ():
        for name, value in result.values.items():
            if name not in found and name not in origins.fields:
                found[name] = Reading(
                    value=value, origin="measured", instrument=part, missing=result.missing.get(name)
                )
    return {name: found[name] for name in origins.metrics if name in found} | found


def provenance_of(decision: Decision, final: Final, entry: Entry) -> Provenance:
    manifest, pick, source = decision.study.manifest, final.pick, final.source
    row = decision.study.candidates[pick.id]
    concession = next((it for it in decision.selection.concessions if it.slot == pick.slot), None)
    return Provenance(
        slot=pick.slot,
        category=pick.category,
        label=manifest.categories[pick.category].label,
        id=pick.id,
        arm=row.arm,
        provenance=str(entry.values["provenance"]),
        donors=list(source.donors),
        seeds={name: cell for name, cell in row.fields.items() if "seed" in name.casefold() and cell},
        fields=row.fields,
        notes=row.cells.get("notes", ""),
        image=FinalImage(
            file=kept_from_git(image_name(pick.slot), final.may_be_real),
            file_sha256=final.shipped.file_sha256,
            pixel_sha256=final.shipped.pixel_sha256,
            **manifest.canvas.model_dump(),
        ),
        source=SourceImage(
            file=generated_name(decision, source) if source.made else row.file,
            file_sha256=source.made.image.file_sha256 if source.made else source.image.sha256,
            pixel_sha256=source.pixel_sha256,
            conversions=list(source.conversions),
            colour_policy=COLOUR_POLICY,
        ),
        recipe=Recipe(
            generator=source.generator, trained_on=source.made.trained_on, details=source.made.details
        )
        if source.made
        else None,
        values=readings(decision, entry, source),
        details={part: it.details for part, it in decision.measurements.of(source).items() if it.details},
        overlays=list(_overlays(final)),
        screens=final.screens,
        checks=final.checks,
        assumed_scales=decision.shelf.assumed_scales,
        swap=next((swap for swap in reversed(manifest.swaps) if swap.slot == pick.slot), None),
        relaxation=concession
        and RestsOn(concession=concession, reason=manifest.relaxations[concession.relaxation].reason),
    )


def _overlays(final: Final) -> Iterator[OverlayRecord]:
    original = kept_from_git(f"overlay/slot-{final.pick.slot:02}.original.png", final.may_be_real)
    if final.source.overlaid:
        yield OverlayRecord(
            name="overlaid",
            part=None,
            original=original,
            summary="It carries an overlay that was made elsewhere. What was drawn is not on record.",
            disclosure="Some images carry features that were drawn on them after they were generated.",
            seed=None,
            marks=[],
            details={"file": final.source.overlaid.about.file},
        )
    for tool, drawn in final.drawn:
        yield OverlayRecord(
            name=tool.part.name,
            part=tool.record,
            original=original,
            summary=drawn.summary,
            disclosure=tool.part.disclosure,
            seed=drawn.seed,
            marks=drawn.marks,
            details=drawn.details,
        )
