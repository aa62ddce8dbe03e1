"""From chosen candidates to the files that ship: encoded, overlaid, measured, screened and checked."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from sgh_build.base.errors import BadInput
from sgh_build.base.files.images import COLOUR_POLICY
from sgh_build.base.text import listed
from sgh_build.instruments import MIN_LABEL_PATIENTS
from sgh_build.parts.declaration import OverlayPart
from sgh_build.pipeline.checks import may_be_real, verdict
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.selection import SelectionOutcome
from sgh_build.pipeline.steps import About, ConfiguredPart
from sgh_build.pipeline.steps.encode import Draw, Encode
from sgh_build.pipeline.steps.masks import EncodeMask
from sgh_build.screens import REGIONS, WINDOWS
from sgh_build.study.loading import Study, heldout_references
from sgh_build.study.manifest import SourceType, column_sources
from sgh_build.study.records.build_folder import (
    generated_file,
    image_name,
    mask_name,
    picture_path,
    slot_stem,
)
from sgh_build.study.records.checks import (
    COPY,
    INHERITED_LAYOUT,
    TWINS,
    UNSCREENED_REFERENCES,
    Checks,
    failed,
)
from sgh_build.study.records.provenance import (
    FinalImage,
    FinalMask,
    MetricReading,
    OverlayRecord,
    Provenance,
    Recipe,
    RelaxationUsed,
    SourceImage,
)
from sgh_build.study.records.step_results import OverlaidImage, ScreenRecord, StoredImage
from sgh_build.study.rule import Swap
from sgh_build.study.rule.pool import PoolEntry
from sgh_build.study.rule.result import Concession, Pick
from sgh_build.study.shipping.encoding import Encoding
from sgh_build.study.shipping.marks import ALGORITHMIC, TRAINED, common_source_type, with_overlay

SIGNER_METRICS = (
    "pale_fraction",
    "detail",
    "seam_ratio",
    "nuclei_per_mm2",
    "ring_fraction",
    "texture_variety",
    "label_margin",
)
"""Measured on every final and held-out field, whatever the rule names, for signers to compare."""


@dataclass
class BuiltFinal:
    """A chosen candidate, filled in as it is encoded, overlaid, screened and checked."""

    pick: Pick
    about: About
    """Names the file that ships."""
    source: StudyImage
    original: StoredImage
    """Without overlays. For a final that has some, it is a plain PNG."""
    shipped: StoredImage
    encoding: Encoding
    """Of the file that ships."""
    drawn: list[tuple[ConfiguredPart[OverlayPart], OverlaidImage]] = field(default_factory=list)
    masks: dict[str, StoredImage] = field(default_factory=dict)
    screens: dict[str, ScreenRecord] = field(default_factory=dict)
    checks: Checks = field(default_factory=dict)

    @property
    def may_be_real(self) -> bool:
        return may_be_real(self.checks)

    def shipped_image(self, context: BuildContext) -> StudyImage:
        """Return the image that ships, with its overlays."""
        return replace(
            self.source,
            about=self.about,
            image=context.driver.image(self.shipped),
            pixel_sha256=self.shipped.pixel_sha256,
        )

    def faults(self) -> Iterator[str]:
        name = f"Slot {self.pick.slot} ({self.pick.id})"
        for configured, drawn in self.drawn:
            if not drawn.marks:
                yield (
                    f"{name} should carry {configured.part.name}, and none could be drawn: {drawn.summary} "
                    "Swap it out."
                )
        for check, evidence in failed(self.checks).items():
            subject = "The build" if check == UNSCREENED_REFERENCES else name
            yield f"{subject} fails the check '{check}': {evidence}."


def finish_finals(decision: SelectionOutcome) -> list[BuiltFinal]:
    """Encode, overlay, measure, screen and check the candidates that the rule chose."""
    context, image_set = decision.image_set.context, decision.image_set
    picks = decision.selection.finals
    if bare := [pick for pick in picks if pick.id not in image_set.candidates]:
        raise BadInput(
            "A build needs the files of the finals, and the tables name none for "
            f"{listed(pick.id for pick in bare)}. "
            "Add a `file` column. `select`, `diff` and `gates` run on the tables alone."
        )
    chosen = [(pick, image_set.candidates[pick.id]) for pick in picks]
    finals = list(_encoded(context, chosen, decision.selection.last_slot))
    _draw_overlays(context, finals)
    _measure_evidence(decision, finals)
    _screen(decision, finals)
    _add_masks(decision, finals)
    _check(decision, finals)
    return finals


def _screen(decision: SelectionOutcome, finals: Sequence[BuiltFinal]) -> None:
    context, checker = decision.image_set.context, decision.measurements.checker
    requests = [(final, part) for final in finals for part in checker.of_finals]
    records = checker.screen([(final.shipped_image(context), part) for final, part in requests])
    for (final, part), record in zip(requests, records, strict=True):
        final.screens[part.name] = record
    # The build folder also holds these, and must keep a copy among them out of git.
    originals = [final.source for final in finals if final.source.overlaid]
    generated = [
        candidate for candidate in decision.image_set.candidates.values() if _may_copy(context, candidate)
    ]
    for images in (originals, generated):
        parts = [part for part in checker.affordable(len(images)) if part in (REGIONS, WINDOWS)]
        checker.screen([(image, part) for image in images for part in parts])


def _add_masks(decision: SelectionOutcome, finals: Sequence[BuiltFinal]) -> None:
    """Search the references for the source of each mask that ships, and write its file."""
    context, checker = decision.image_set.context, decision.measurements.checker.masks
    canvas, patterns = context.study.manifest.canvas, context.study.manifest.package.masks
    if not patterns:
        return
    checker.search([final.source for final in finals])
    by_id, last_slot = {final.pick.id: final for final in finals}, decision.selection.last_slot
    steps = [
        EncodeMask(
            about=About(
                "final",
                final.pick.id,
                context.study.project.name_of(mask_name(final.pick.slot, last_slot, name, patterns[name])),
            ),
            name=name,
            mask=mask,
            encoding=Encoding.for_name(patterns[name], canvas, is_mask=True),
        )
        for final in finals
        for name, mask in checker.masks_of(final.source).items()
    ]
    for step, stored in zip(steps, context.driver.resolve("Writing masks", steps), strict=True):
        by_id[step.about.name].masks[step.name] = stored


def _may_copy(context: BuildContext, candidate: StudyImage) -> bool:
    """Whether its generator can have seen real tissue: in references, a model or a program."""
    generator = context.study.candidates[candidate.id].generator
    if generator is None or candidate.generator is None:
        return False
    has_models = bool(candidate.generator.models) or generator.part.needs != "nothing"
    return has_models or generator.part.reads_references


def _check(decision: SelectionOutcome, finals: Sequence[BuiltFinal]) -> None:
    study, twins, checker = decision.study, decision.twins, decision.measurements.checker
    opened = decision.image_set.candidates
    twins.check(opened[pick.id] for pick in decision.selection.before_swaps if pick.id in opened)
    twins.check(final.source for final in finals)
    slots = {final.pick.id: final.pick.slot for final in finals}
    for final in finals:
        name, arm = final.pick.id, study.candidates[final.pick.id].arm
        others = sorted((slots[other], other) for other in twins.found.get(name, ()) if other in slots)
        named = listed(f"slot {slot} ({other})" for slot, other in others)
        final.checks = checker.checks(final.shipped_image(decision.image_set.context))
        # An overlay changes the pixels, and must not hide what they were drawn on.
        if COPY not in failed(final.checks) and checker.is_copy(final.source):
            final.checks[COPY] = checker.checks(final.source)[COPY]
        final.checks[TWINS] = verdict(
            TWINS,
            study.manifest,
            arm,
            evidence=named and f"it shows the same tissue as {named}",
            unmeasurable=twins.unmeasurable.get(name, ""),
        )
        final.checks[UNSCREENED_REFERENCES] = checker.references_check(final.source)


def _about(context: BuildContext, pick: Pick, last_slot: int) -> About:
    name = image_name(pick.slot, last_slot, context.study.manifest.package.names)
    return About("final", pick.id, context.study.project.name_of(name))


def _overlays_to_draw(context: BuildContext, candidate: StudyImage) -> list[OverlayPart]:
    blocks = context.study.manifest.overlays
    return [
        setup.part
        for setup in context.study.setups.overlays
        if candidate.category in blocks[setup.part.name].categories and not candidate.overlaid
    ]


def _source_type(context: BuildContext, candidate: StudyImage) -> SourceType:
    """Return IPTC's term for how a final is made. An unknown maker is taken to be a trained model."""
    arm = context.study.manifest.arms[context.study.candidates[candidate.id].arm]
    is_drawn = candidate.made and not _may_copy(context, candidate)
    source_type = arm.source_type or (ALGORITHMIC if is_drawn else TRAINED)
    overlays = _overlays_to_draw(context, candidate)
    if overlays or candidate.overlaid:
        has_models = any(context.configured(part).record.models for part in overlays)
        return with_overlay(source_type, overlay_has_models=has_models)
    return source_type


def _encodings(context: BuildContext, candidates: Sequence[StudyImage]) -> list[Encoding]:
    canvas, package = context.study.manifest.canvas, context.study.manifest.package
    terms = [_source_type(context, candidate) for candidate in candidates]
    if package.is_blind and terms:
        terms = [common_source_type(terms)] * len(terms)
    return [Encoding.for_name(package.names, canvas, term if package.mark else None) for term in terms]


def _encoded(
    context: BuildContext, chosen: Sequence[tuple[Pick, StudyImage]], last_slot: int
) -> Iterator[BuiltFinal]:
    """Write each final's file. One that is still to be drawn on gets only its original."""
    plain = Encoding(context.study.manifest.canvas)
    encodings = _encodings(context, [candidate for _, candidate in chosen])
    abouts = {pick.id: _about(context, pick, last_slot) for pick, _ in chosen}
    steps = []
    for (pick, candidate), encoding in zip(chosen, encodings, strict=True):
        about, is_drawn_on = abouts[pick.id], bool(_overlays_to_draw(context, candidate))
        if (is_drawn_on or candidate.overlaid) and not candidate.made:
            steps.append(Encode(about=about, source=candidate, encoding=plain, role="original"))
        if not is_drawn_on:
            source = candidate.overlaid or candidate
            steps.append(Encode(about=about, source=source, encoding=encoding, role="file"))
    results = context.driver.resolve("Writing finals", steps)
    stored = {(step.about.name, step.role): result for step, result in zip(steps, results, strict=True)}
    for (pick, candidate), encoding in zip(chosen, encodings, strict=True):
        file = stored.get((pick.id, "file"))
        original = candidate.made.image if candidate.made else file
        original = stored.get((pick.id, "original"), original)
        assert original is not None
        yield BuiltFinal(
            pick, abouts[pick.id], candidate, original, shipped=file or original, encoding=encoding
        )


def _draw_overlays(context: BuildContext, finals: Sequence[BuiltFinal]) -> None:
    for setup in context.study.setups.overlays:
        carriers = [final for final in finals if setup.part in _overlays_to_draw(context, final.source)]
        steps = [
            Draw(
                about=final.about,
                configured=context.configured(setup.part),
                source=final.shipped_image(context),
                encoding=final.encoding,
            )
            for final in carriers
        ]
        results = context.driver.resolve(f"Drawing {setup.part.name}", steps)
        for final, step, drawn in zip(carriers, steps, results, strict=True):
            final.shipped = drawn.image
            final.drawn.append((step.configured, drawn))


def _measure_evidence(decision: SelectionOutcome, finals: Sequence[BuiltFinal]) -> None:
    study = decision.study
    for_signers = [name for name in SIGNER_METRICS if name != "label_margin" or _can_fit_labels(study)]
    decision.measurements.measured_references(heldout_references(study), for_signers)
    sources = column_sources(study.manifest.package.columns).values()
    metrics = (*for_signers, *(source.metric for source in sources if source.metric))
    requests = [
        (final.source, (*metrics, "layout_iou") if final.source.label_map else metrics) for final in finals
    ]
    decision.measurements.take(requests, "Measuring finals")


def _can_fit_labels(study: Study) -> bool:
    """Whether two categories have enough training patients, so that measuring those is of any use."""
    rows = [row for row in study.references.values() if row.file and row.split == "train"]
    patients = Counter(category for category, _ in {(row.category, row.group) for row in rows})
    return sum(patients[category] >= MIN_LABEL_PATIENTS for category in study.manifest.categories) > 1


def generated_name(decision: SelectionOutcome, candidate: StudyImage) -> str:
    """Return the path of a generated candidate in the build folder."""
    return generated_file(candidate.id, may_be_real=decision.measurements.checker.may_be_real(candidate))


def readings(
    decision: SelectionOutcome, entry: PoolEntry, image: StudyImage | None
) -> dict[str, MetricReading]:
    """Every value of a candidate or a held-out field. A declared metric is never shown as measured too."""
    origins = decision.study.origins
    found = {name: MetricReading(value=entry.number(name), origin="declared") for name in origins.declared}
    for part, result in decision.measurements.of(image).items() if image else ():
        for name, value in result.values.items():
            if name not in found and name not in origins.fields:
                found[name] = MetricReading(
                    value=value, origin="measured", instrument=part, missing=result.missing.get(name)
                )
    return {name: found[name] for name in origins.metrics if name in found} | found


def provenance_of(decision: SelectionOutcome, finals: Sequence[BuiltFinal]) -> list[Provenance]:
    """Gather everything on record about each final."""
    entries = {entry.id: entry for entry in decision.pool.candidates}
    concessions = {used.slot: used for used in decision.selection.concessions}
    last_swaps = {swap.slot: swap for swap in decision.study.manifest.swaps}
    return [
        _provenance(decision, final, entries[final.pick.id], concessions.get(slot), last_swaps.get(slot))
        for final in finals
        for slot in [final.pick.slot]
    ]


def _provenance(
    decision: SelectionOutcome,
    final: BuiltFinal,
    entry: PoolEntry,
    concession: Concession | None,
    swap: Swap | None,
) -> Provenance:
    manifest, pick, source = decision.study.manifest, final.pick, final.source
    row, last_slot = decision.study.candidates[pick.id], decision.selection.last_slot
    return Provenance(
        slot=pick.slot,
        category=pick.category,
        label=manifest.categories[pick.category].label,
        id=pick.id,
        arm=row.arm,
        provenance=str(entry.values["provenance"]),
        donors=list(source.donors),
        patients=sorted(decision.tracer.patients(pick.id, final.screens)),
        seeds={name: cell for name, cell in row.fields.items() if "seed" in name.casefold() and cell},
        fields=row.fields,
        notes=row.cells.get("notes", ""),
        image=FinalImage(
            file=picture_path(image_name(pick.slot, last_slot, manifest.package.names), final.may_be_real),
            file_sha256=final.shipped.file_sha256,
            pixel_sha256=final.shipped.pixel_sha256,
            source_type=final.encoding.source_type,
            **manifest.canvas.model_dump(),
        ),
        masks={
            name: FinalMask(
                file=picture_path(
                    mask_name(pick.slot, last_slot, name, pattern),
                    final.may_be_real or INHERITED_LAYOUT in failed(final.checks),
                ),
                file_sha256=mask.file_sha256,
                pixel_sha256=mask.pixel_sha256,
            )
            for name, pattern in (manifest.package.masks or {}).items()
            if (mask := final.masks.get(name))
        },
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
        details={
            part: result.details
            for part, result in decision.measurements.of(source).items()
            if result.details
        },
        overlays=list(_overlays(final, last_slot)),
        screens=final.screens,
        checks=final.checks,
        assumed_scales=decision.image_set.assumed_scales,
        swap=swap,
        relaxation=concession
        and RelaxationUsed(concession=concession, reason=manifest.relaxations[concession.relaxation].reason),
    )


def _overlays(final: BuiltFinal, last_slot: int) -> Iterator[OverlayRecord]:
    original = picture_path(
        f"overlay/{slot_stem(final.pick.slot, last_slot)}.original.png", final.may_be_real
    )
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
    for configured, drawn in final.drawn:
        yield OverlayRecord(
            name=configured.part.name,
            part=configured.record,
            original=original,
            summary=drawn.summary,
            disclosure=configured.part.disclosure,
            seed=drawn.seed,
            marks=drawn.marks,
            details=drawn.details,
        )
