"""The patients' tiles in one array, the score of a tile for each patient, and the threshold on that score."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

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

_PATIENTS_SAMPLED = 1024
_CALIBRATION_TILES = 2048
_TILES_OF_A_PATIENT = 64
_DISTANCES_AT_ONCE = 2**22

Patient = Sequence[tuple[int, Tiles]]
"""The tiles of each of a patient's references, with that reference's number."""


def whitening(patients: Sequence[Patient]) -> Floats:
    """Return the matrix after which one patient's cells vary alike in every direction.

    What differs within a slide then counts for little, and what a slide keeps throughout counts for much.
    """
    sample = [
        np.concatenate([tiles.features for _, tiles in patients[number]])
        for number in spread(len(patients), _PATIENTS_SAMPLED)
    ]
    within = sum((np.cov(cells.T, bias=True) for cells in sample), np.zeros((FEATURES, FEATURES)))
    within /= len(sample)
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
    """Tiles of one size, patient after patient.

    Attributes
    ----------
    mapping : array
        What `whitening` returned.
    vectors, squares : array
        Each tile's whitened features, and their squared length. In 32 bits, a distance worked out from
        these would differ between processors by more than the metric's last decimal.
    references, boxes : array
        Each tile's reference, by number, and its place there.
    starts : array
        The first tile of each patient, and lastly the number of tiles.
    """

    mapping: Floats
    vectors: Floats
    squares: Floats
    references: Integers
    boxes: Integers
    starts: Integers

    @classmethod
    def of(cls, patients: Sequence[Patient], mapping: Floats) -> Self:
        """Index some patients, each of whom has a tile."""
        entries = [entry for patient in patients for entry in patient]
        vectors = np.concatenate([tiles.features @ mapping for _, tiles in entries])
        return cls(
            mapping=mapping,
            vectors=vectors,
            squares=np.einsum("ij,ij->i", vectors, vectors),
            references=np.concatenate([np.full(len(tiles.boxes), number) for number, tiles in entries]),
            boxes=np.concatenate([tiles.boxes for _, tiles in entries]),
            starts=np.cumsum([0, *(sum(len(tiles.boxes) for _, tiles in patient) for patient in patients)]),
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str) -> Self:
        return cls(**{field.name: np.asarray(arrays[f"{prefix}{field.name}"]) for field in fields(cls)})

    def as_arrays(self, prefix: str) -> Arrays:
        return {f"{prefix}{field.name}": getattr(self, field.name) for field in fields(self)}

    @property
    def patients(self) -> int:
        return len(self.starts) - 1

    def scores(self, features: Floats) -> Floats:
        """Return each tile's score for each patient."""
        blocks = self._distances(features @ self.mapping)
        return np.concatenate([self._scores(self._least_by_patient(block)) for block in blocks])

    def nearest_tile(self, features: Floats, patient: int) -> int:
        """Return the number of a patient's tile that is nearest to one tile's features."""
        first, end = self.starts[patient : patient + 2]
        own = replace(self, vectors=self.vectors[first:end], squares=self.squares[first:end])
        [distances] = own._distances(features[None] @ self.mapping)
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
        rows = (row for block in self._distances(self.vectors[[tile for _, tile in sample]]) for row in block)
        as_stranger, as_own = [], []
        for (patient, tile), distances in zip(sample, rows, strict=True):
            own = slice(*self.starts[patient : patient + 2])
            distances[own][self._overlapping(tile, own)] = np.inf
            least = self._least_by_patient(distances[None])
            if np.isfinite(least[0, patient]):
                scores = self._scores(least)[0]
                as_own.append(scores[patient] if scores.argmax() == patient else -np.inf)
            least[0, patient] = np.inf
            as_stranger.append(self._scores(least).max())
        # A further stranger's tile is as likely to have any rank among these.
        rank = min(len(sample), math.ceil((1 - STRANGERS_LINKED) * (len(sample) + 1)))
        threshold = float(sorted(as_stranger)[rank - 1])
        return Calibration(threshold, len(sample), len(as_own), sum(score > threshold for score in as_own))

    def _distances(self, vectors: Floats) -> Iterator[Floats]:
        """Yield the squared distances from some vectors to every tile, a few rows at a time."""
        step = max(1, _DISTANCES_AT_ONCE // len(self.vectors))
        for start in range(0, len(vectors), step):
            block = vectors[start : start + step]
            distances = (-2 * block) @ self.vectors.T
            distances += self.squares
            distances += np.square(block).sum(axis=1, keepdims=True)
            yield distances

    def _least_by_patient(self, distances: Floats) -> Floats:
        return np.minimum.reduceat(distances, self.starts[:-1], axis=1)

    def _scores(self, least: Floats) -> Floats:
        """High where a patient's nearest tile is near, and those of the next few patients are far."""
        log_distances = np.log1p(np.maximum(least, 0)) / 2
        # The same number of rivals must remain when the calibration leaves a patient out.
        rivals = min(_RIVALS, self.patients - 2)
        nearest = np.sort(np.partition(log_distances, rivals, axis=1)[:, : rivals + 1], axis=1)
        scores: Floats = _RIVALS_WEIGHT * nearest[:, 1:].mean(axis=1, keepdims=True) - log_distances
        return scores

    def _overlapping(self, tile: int, among: slice) -> Integers:
        corners, sizes = self.boxes[among, :2], self.boxes[among, 2:]
        corner, size = self.boxes[tile, :2], self.boxes[tile, 2:]
        overlap = ((corners < corner + size) & (corner < corners + sizes)).all(axis=1)
        return np.flatnonzero(overlap & (self.references[among] == self.references[tile]))
