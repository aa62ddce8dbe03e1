"""The patients' tiles in one array, the score of a tile for each patient, and the threshold on that score."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import groupby, islice
from typing import NamedTuple, Self

import numpy as np

from sgh_build.base.statistics import spread
from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.likeness.cells import FEATURES, Floats, Integers, Tiles

STRANGERS_LINKED = 0.01
"""The share of other patients' tiles that may pass the threshold."""
LEAST_PATIENTS = 5

_RIVALS = 4
_RIVALS_WEIGHT = 0.5
"""At 0 only the distance to the patient would count, and at 1 only how much further the rivals are."""
_SHRINKAGE = 0.1
_LEAST_VARIANCE = 1e-3

_MOST_TILES = 100_000
"""Beyond this, the slides that have the most tiles keep a sample, so that a search takes no longer."""
_FEWEST_KEPT = 2
"""Of each slide, even where that makes more than `_MOST_TILES`."""
_PATIENTS_SAMPLED = 1024
_CALIBRATION_TILES = 2048
_TILES_OF_A_PATIENT = 64
_DISTANCES_AT_ONCE = 2**22
_STEPS_IN_A_UNIT = 1024
"""Whitened features are rounded to these. Distances are then exact, in whatever order they are summed."""


class _Slide(NamedTuple):
    patient: str
    tiles: Tiles
    references: Integers
    """Each tile's reference, by number."""


class Sample:
    """Tiles of one size, gathered slide after slide in bounded memory.

    Each slide is sampled on its own, since a patient's small slide may be stained unlike the large ones.

    Attributes
    ----------
    slides : list
        Each slide's tiles, or an evenly spaced sample of them.
    added, held : int
        How many tiles were added, and how many of them are kept.
    """

    def __init__(self) -> None:
        self.slides: list[_Slide] = []
        self.added = self.held = 0

    def add(self, patient: str, tables: Mapping[int, Floats]) -> None:
        """Add a slide from each reference's `Tiles.table`, by number. Add a patient's slides in a row."""
        if tiles := Tiles(np.concatenate(list(tables.values()))):
            self.slides.append(
                _Slide(patient, tiles, np.repeat(list(tables), list(map(len, tables.values()))))
            )
            self.added += len(tiles)
            self.held += len(tiles)
            if self.held > 2 * max(_MOST_TILES, _FEWEST_KEPT * len(self.slides)):
                self.thin()

    def thin(self) -> None:
        """Keep `_MOST_TILES`, taking from the slides that have the most."""
        counts = np.array([len(slide.tiles) for slide in self.slides], int)
        quotas = range(counts.max(initial=0) + 1)
        too_many = bisect_right(quotas, _MOST_TILES, key=lambda quota: np.minimum(counts, quota).sum())
        quota = max(too_many - 1, _FEWEST_KEPT)
        for place in np.flatnonzero(counts > quota):
            (patient, tiles, references), kept = self.slides[place], spread(counts[place], quota)
            self.slides[place] = _Slide(patient, Tiles(tiles.table[kept]), references[kept])
        self.held = int(np.minimum(counts, quota).sum())

    def by_patient(self) -> list[list[Tiles]]:
        """Return the tiles of each patient's slides."""
        return [
            [slide.tiles for slide in own] for _, own in groupby(self.slides, lambda slide: slide.patient)
        ]

    def whitening(self) -> Floats:
        """Return the matrix after which one patient's tiles vary alike in every direction.

        What differs within a slide then counts for little, and what it keeps throughout counts for much.
        """
        patients, within = self.by_patient(), np.zeros((FEATURES, FEATURES))
        sampled = spread(len(patients), _PATIENTS_SAMPLED)
        for patient in sampled:
            within += np.cov(np.concatenate([tiles.features for tiles in patients[patient]]).T, bias=True)
        within /= len(sampled)
        within += np.diag(_SHRINKAGE * np.diag(within) + _LEAST_VARIANCE)
        return np.linalg.inv(np.linalg.cholesky(within)).T


@dataclass(frozen=True)
class Calibration:
    """What the references say of the score.

    Attributes
    ----------
    threshold : float
        The score that `STRANGERS_LINKED` of the tiles pass when their own patient is left out.
    tiles : int
        How many tiles that rests on.
    own_tried, own_linked : int
        How many of them have other tissue of their patient to be linked to, and how many are linked to it.
    """

    threshold: float
    tiles: int
    own_tried: int
    own_linked: int

    @classmethod
    def from_array(cls, array: Floats) -> Self:
        return cls(float(array[0]), *map(int, array[1:]))


@dataclass(frozen=True)
class TileIndex:
    """The tiles of a `Sample`, whitened, patient after patient.

    Attributes
    ----------
    mapping : array
        What `Sample.whitening` returned.
    vectors : array
        Each tile's whitened features, and lastly their squared length. In 32 bits, a distance worked out from
        these would differ between processors by more than the metric's last decimal.
    references, boxes : array
        Each tile's reference, by number, and its place there.
    starts : array
        The first tile of each patient, and lastly the number of tiles.
    """

    mapping: Floats
    vectors: Floats
    references: Integers
    boxes: Integers
    starts: Integers

    @classmethod
    def of(cls, sample: Sample, mapping: Floats) -> Self:
        tiles = Tiles(np.concatenate([slide.tiles.table for slide in sample.slides]))
        vectors = _whitened(tiles.features, mapping)
        vectors = np.column_stack([vectors, np.einsum("ij,ij->i", vectors, vectors)])
        references = np.concatenate([slide.references for slide in sample.slides])
        starts = np.cumsum([0, *(sum(map(len, own)) for own in sample.by_patient())])
        return cls(mapping, vectors, references, tiles.boxes, starts)

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str) -> Self:
        return cls(**{field.name: np.asarray(arrays[f"{prefix}{field.name}"]) for field in fields(cls)})

    def as_arrays(self, prefix: str) -> Arrays:
        return {f"{prefix}{field.name}": getattr(self, field.name) for field in fields(self)}

    @property
    def patients(self) -> int:
        return len(self.starts) - 1

    def scores(self, images: Sequence[Floats]) -> Iterator[Floats]:
        """Yield tiles × patients scores for each image's features. One pass over the index serves several.

        A score is high where a patient's nearest tile is near, and those of the next few patients are far.
        """
        vectors = np.concatenate([_whitened(features, self.mapping) for features in images])
        rows = (self._least_by_patient(*each) for each in zip(vectors, self._distances(vectors), strict=True))
        for features in images:
            yield np.array(
                [self._rivalry(least) - _log_distance(least) for least in islice(rows, len(features))]
            )

    def nearest_tile(self, features: Floats, patient: int) -> int:
        """Return the number of a patient's tile that is nearest to one tile's features."""
        first, end = self.starts[patient : patient + 2]
        own = replace(self, vectors=self.vectors[first:end])
        [distances] = own._distances(_whitened(features[None], self.mapping))
        return int(first + distances.argmin())

    def calibration(self) -> Calibration:
        """Score a sample of each patient's tiles as a stranger's, and as more tissue of that patient."""
        patients = spread(self.patients, _PATIENTS_SAMPLED)
        each = min(_TILES_OF_A_PATIENT, _CALIBRATION_TILES // len(patients))
        sample = [
            (patient, self.starts[patient] + offset)
            for patient in patients
            for offset in spread(self.starts[patient + 1] - self.starts[patient], each)
        ]
        vectors = self.vectors[[tile for _, tile in sample], :-1]
        as_stranger, as_own = [], []
        for (patient, tile), vector, distances in zip(sample, vectors, self._distances(vectors), strict=True):
            distances[self._overlapping(tile, patient)] = np.inf
            least = self._least_by_patient(vector, distances)
            if np.isfinite(least[patient]):
                as_own.append(self._best_score(least) if least.argmin() == patient else -np.inf)
            least[patient] = np.inf
            as_stranger.append(self._best_score(least))
        # A further stranger's tile is as likely to have any rank among these.
        rank = min(len(sample), math.ceil((1 - STRANGERS_LINKED) * (len(sample) + 1)))
        threshold = float(sorted(as_stranger)[rank - 1])
        return Calibration(threshold, len(sample), len(as_own), sum(score > threshold for score in as_own))

    def _distances(self, vectors: Floats) -> Iterator[Floats]:
        """Yield each vector's squared distance to every tile, less its own squared length."""
        step = max(1, _DISTANCES_AT_ONCE // len(self.vectors))
        for start in range(0, len(vectors), step):
            block = vectors[start : start + step]
            yield from np.column_stack([-2 * block, np.ones(len(block))]) @ self.vectors.T

    def _least_by_patient(self, vector: Floats, distances: Floats) -> Floats:
        """Return the squared distance to each patient's nearest tile, from what `_distances` gave."""
        least: Floats = np.minimum.reduceat(distances, self.starts[:-1]) + vector @ vector
        return least

    def _rivalry(self, least: Floats) -> float:
        """Return the part of every score that says how far the next few patients are."""
        # The same number of rivals must remain when the calibration leaves a patient out.
        rivals = min(_RIVALS, self.patients - 2)
        nearest = np.sort(np.partition(least, rivals)[: rivals + 1])
        return _RIVALS_WEIGHT * float(_log_distance(nearest[1:]).mean())

    def _best_score(self, least: Floats) -> float:
        return self._rivalry(least) - float(_log_distance(least.min()))

    def _overlapping(self, tile: int, patient: int) -> Integers:
        """Return the numbers of the patient's tiles that overlap one of them."""
        first, end = self.starts[patient : patient + 2]
        same: Integers = first + np.flatnonzero(self.references[first:end] == self.references[tile])
        corners, sizes = self.boxes[same, :2], self.boxes[same, 2:]
        corner, size = self.boxes[tile, :2], self.boxes[tile, 2:]
        return same[((corners < corner + size) & (corner < corners + sizes)).all(axis=1)]


def _whitened(features: Floats, mapping: Floats) -> Floats:
    vectors: Floats = features @ (mapping * _STEPS_IN_A_UNIT)
    np.rint(vectors, out=vectors)
    vectors /= _STEPS_IN_A_UNIT
    return vectors


def _log_distance(squared: Floats) -> Floats:
    return np.log1p(np.maximum(squared, 0)) / 2
