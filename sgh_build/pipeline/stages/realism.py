"""Comparing sets of candidates with real tissue: the finals of a build, or the arms of a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sgh_build.base.patients import group_of
from sgh_build.instruments import ENVELOPE, REALISM, TISSUE
from sgh_build.instruments.realism import comparable_categories
from sgh_build.parts.declaration import Part
from sgh_build.parts.interfaces import Missing
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.measurements import Measurements
from sgh_build.pipeline.steps import About, ConfiguredPart
from sgh_build.pipeline.steps.measure import all_missing
from sgh_build.pipeline.steps.realism import (
    CompareWithReal,
    GroupedImages,
    VectorsOf,
    compare_sets,
    encoder_vectors,
    tissue_vectors,
)
from sgh_build.screens import EMBEDDING
from sgh_build.study.loading import Study
from sgh_build.study.manifest.tables import ReferenceRow
from sgh_build.study.records.realism import Realism
from sgh_build.study.records.step_results import MeasuredValues, detail

_HELDOUT = About("set", "of held-out references")


@dataclass(frozen=True)
class SetsRealism:
    """Some sets against the training references, and the held-out references against the same."""

    sets: dict[str, Realism]
    heldout: Realism
    encoder: str | None
    """Whose features were compared, or None for the tissue features."""


def compare_with_real(
    measurements: Measurements, sets: Mapping[str, Sequence[StudyImage]], *, use_encoder: bool
) -> SetsRealism:
    """Compare each named set of candidates, by the embedding screen's encoder or by the tissue features.

    Where the tables show that no set can be compared, nothing is measured.
    """
    context = measurements.image_set.context
    study = context.study
    encoder = str(study.setups.of(EMBEDDING).parameters.model_dump()["model"]) if use_encoder else None
    grouped = {
        About("set", f"'{name}'"): GroupedImages(
            tuple(images), tuple(_group(study, image) for image in images)
        )
        for name, images in sets.items()
    }
    train = _references(study, "train", [image.category for images in sets.values() for image in images])
    labels = [(row.category, row.group) for row in train]
    verdicts = {about: comparable_categories(own.labels, labels) for about, own in grouped.items()}
    results = {
        about: all_missing(REALISM, verdict.reason)
        for about, verdict in verdicts.items()
        if isinstance(verdict, Missing)
    }
    results[_HELDOUT] = all_missing(REALISM, "there is no set to compare it with")
    if categories := [
        name for found in verdicts.values() if not isinstance(found, Missing) for name in found
    ]:
        wanted = () if use_encoder else ENVELOPE.inputs
        real, heldout = (
            GroupedImages(tuple(images), tuple(image.group for image in images))
            for rows in (train, _references(study, "heldout", categories))
            for images in [measurements.measured_references(rows, wanted)]
        )
        compared = {about: own for about, own in grouped.items() if about not in results}
        measurements.take([(image, wanted) for own in compared.values() for image in own.images])
        source, vectors_of = _features(measurements, use_encoder=use_encoder)
        steps = [
            CompareWithReal(
                about=about, configured=context.configured(REALISM), own=own, real=real, source=source
            )
            for about, own in (compared | {_HELDOUT: heldout}).items()
        ]
        found = context.driver.resolve("Comparing with real tissue", steps, partial(compare_sets, vectors_of))
        results |= {step.about: result for step, result in zip(steps, found, strict=True)}
    return SetsRealism(
        {name: _realism(results[about]) for name, about in zip(sets, grouped, strict=True)},
        _realism(results[_HELDOUT]),
        encoder,
    )


def _references(study: Study, split: str, categories: Sequence[str]) -> list[ReferenceRow]:
    wanted = set(categories)
    return [
        row for row in study.references.values() if row.file and row.split == split and row.category in wanted
    ]


def _group(study: Study, image: StudyImage) -> str:
    """Name what related candidates share: the one patient of their donors or row, or else their seed."""
    row = study.candidates[image.id]
    patients = {study.references[donor].group for donor in image.donors if donor in study.references}
    patients |= {group_of(name, "", "") for name in row.patients}
    if len(patients) == 1:
        return patients.pop()
    seed = row.fields.get("seed")
    return f"seed {image.category} {seed}" if seed else f"image {image.id}"


def _features(measurements: Measurements, *, use_encoder: bool) -> tuple[ConfiguredPart[Part], VectorsOf]:
    context = measurements.image_set.context
    if use_encoder:
        return context.configured(EMBEDDING), partial(encoder_vectors, context.configured(EMBEDDING))
    return context.configured(TISSUE), partial(
        tissue_vectors, partial(measurements.features, metrics=ENVELOPE.inputs)
    )


def _realism(result: MeasuredValues) -> Realism:
    intervals = detail(result.details, "intervals", dict[str, tuple[float, float]]) or {}
    return Realism.model_validate(
        {
            **{metric.name: result.values.get(metric.name) for metric in REALISM.metrics},
            "images": detail(result.details, "images", int) or 0,
            "categories": detail(result.details, "categories", list[str]) or [],
            "intervals": {
                metric.name: [round(end, metric.decimals) + 0.0 for end in intervals[metric.name]]
                for metric in REALISM.metrics
                if metric.name in intervals
            },
            "missing": result.missing,
        }
    )
