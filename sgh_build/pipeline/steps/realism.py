"""The step that compares a set of images with the training references."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.errors import SghError
from sgh_build.instruments import REALISM
from sgh_build.instruments.feature_scales import feature_scales, has_features, standard_scores
from sgh_build.instruments.realism import Figure, Labels, RealTissue
from sgh_build.parts.declaration import Part
from sgh_build.parts.interfaces import Features, Missing
from sgh_build.parts.models import same_magnification
from sgh_build.pipeline.driver import Driver, attempt
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.steps import ConfiguredPart, PartStep, content_key
from sgh_build.pipeline.steps.measure import all_missing, recorded
from sgh_build.pipeline.steps.prepare import PreparingPart, ReferenceLibrary, describe_libraries
from sgh_build.study.records.step_results import MeasuredValues

_GRID = 4096
"""Vectors are rounded to multiples of 1 over this. Their distances are then exact, on every machine."""
_END_DECIMALS = 4


@dataclass(frozen=True)
class GroupedImages:
    """Some images, each with the group of those that it is related to."""

    images: tuple[StudyImage, ...]
    groups: tuple[str, ...]

    @cached_property
    def labels(self) -> Labels:
        return [(image.category, group) for image, group in zip(self.images, self.groups, strict=True)]

    @cached_property
    def key(self) -> str:
        return content_key([image.image.content for image in self.images], self.labels)


@dataclass(frozen=True, kw_only=True)
class CompareWithReal(PartStep[MeasuredValues, Part]):
    """One set against the training references. `compare_sets` carries it out, together with others."""

    own: GroupedImages
    real: GroupedImages
    source: ConfiguredPart[Part]
    """The part that gives the images' features."""

    kind = "realism"
    gives = (MeasuredValues,)

    def inputs(self) -> object:
        return [self.own.key, self.real.key, self.source.content]


@dataclass(frozen=True)
class Vectors:
    """The vectors of those of some images that have one."""

    rows: NDArray[np.float64]
    labels: Labels
    tile_px: int = 1
    """The usual side of the tiles that an encoder saw."""


VectorsOf = Callable[[Driver, Sequence[GroupedImages]], list[Vectors]]
"""Gives the vectors of the training references, which come first, and of some sets."""


def tissue_vectors(
    features_of: Callable[[StudyImage], Features], driver: Driver, sets: Sequence[GroupedImages]
) -> list[Vectors]:
    """Return the tissue features as standard scores, by their spread in the first set."""
    usable = [
        [
            (features, label)
            for image, label in zip(each.images, each.labels, strict=True)
            if has_features(features := features_of(image))
        ]
        for each in sets
    ]
    real = [features for features, _ in usable[0]]
    scales = feature_scales(real) if len(real) > 2 else []
    return [
        Vectors(standard_scores(scales, [features for features, _ in pairs]), [label for _, label in pairs])
        for pairs in usable
    ]


def encoder_vectors(
    screen: ConfiguredPart[PreparingPart], driver: Driver, sets: Sequence[GroupedImages]
) -> list[Vectors]:
    """Return each image's mean over the tiles that the embedding screen describes."""
    found = []
    libraries = describe_libraries(driver, [(screen, ReferenceLibrary(each.images)) for each in sets])
    for each, library in zip(sets, libraries, strict=True):
        rows, labels, sides = [], [], []
        for image, label in zip(library.open(driver.store), each.labels, strict=True):
            tiles = image.description
            if len(tiles["boxes"]):
                mean = tiles["vectors"].mean(axis=0, dtype=np.float64)
                rows.append(mean * np.sqrt(len(mean)))  # The kernel expects entries of about 1.
                labels.append(label)
                sides.append(int(tiles["boxes"][0, 2]))
        found.append(Vectors(np.array(rows), labels, median_low(sides or [1])))
    return found


def compare_sets(
    vectors_of: VectorsOf, driver: Driver, title: str, steps: Sequence[CompareWithReal]
) -> Iterator[tuple[str, MeasuredValues | SghError]]:
    """The `Work`, given `vectors_of`, for `CompareWithReal` steps that share their references."""
    vectors = attempt(vectors_of, driver, [steps[0].real, *(step.own for step in steps)])
    if isinstance(vectors, SghError):
        yield from ((step.key, vectors) for step in steps)
        return
    real, *sets = vectors
    tissue = RealTissue(_on_grid(real), real.labels)
    for step, own in zip(steps, sets, strict=True):
        if own.labels and real.labels and not same_magnification(own.tile_px, real.tile_px):
            reason = (
                f"the encoder sees tiles of {own.tile_px} px in the set, and of {real.tile_px} px in the "
                "references: set the embedding screen's `tile_px` to the smaller"
            )
            yield step.key, all_missing(REALISM, reason)
        else:
            yield step.key, _recorded(tissue, own)


def _on_grid(vectors: Vectors) -> NDArray[np.float64]:
    return np.round(vectors.rows * _GRID) / _GRID


def _recorded(tissue: RealTissue, own: Vectors) -> MeasuredValues:
    categories, figures = tissue.compare(_on_grid(own), own.labels)
    return recorded(
        REALISM,
        {name: figure if isinstance(figure, Missing) else figure.value for name, figure in figures.items()},
        {
            "images": sum(category in categories for category, _ in own.labels),
            "categories": [*categories],
            "intervals": {
                name: [round(figure.low, _END_DECIMALS), round(figure.high, _END_DECIMALS)]
                for name, figure in figures.items()
                if isinstance(figure, Figure)
            },
        },
    )
