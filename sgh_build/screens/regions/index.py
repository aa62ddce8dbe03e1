"""The references' landmarks in one FAISS index, held as arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import faiss
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.regions.landmarks import CODE_LENGTH, SAMPLES, Landmarks, Points

NEIGHBOURS = 4
PROBES, FEWER_PROBES, MANY_LANDMARKS = 4, 2, 16_000
"""Lists searched for each code. In an image with many landmarks, a copy has votes to spare."""
LEAST_SIMILARITY = 0.8
ALWAYS_VOTING = 8
"""The best few vote however poor they are, so that a person can be shown the nearest places."""
BITS = 4
"""For each sample of a code. FAISS scans codes of this width several times as fast as bytes."""
TRAINING_CODES_PER_LIST = 40
TRAINING_ROUNDS = 6
COLUMNS = ("place", "angle", "level", "mirrored")
"""What is kept of each landmark beside its code."""


@dataclass(frozen=True)
class Votes:
    """One row for each pair of like landmarks: one in the subject, one in a reference."""

    reference: NDArray[np.intp]
    source: Points
    """The place in the subject."""
    target: Points
    """The place in the reference."""
    source_level: NDArray[np.int8]
    target_level: NDArray[np.int8]
    mirrored: NDArray[np.bool_]
    rotation: Points
    """Turns a direction in the subject (conjugated, if mirrored) into that in the reference."""
    similarity: NDArray[np.float32]


def build_index(descriptions: Sequence[Arrays]) -> Arrays:
    """Index references, each described by the fields of its `Landmarks`. Empty if none has a landmark."""
    starts = np.cumsum([0, *(len(description["level"]) for description in descriptions)])
    count = int(starts[-1])
    if not count:
        return {}
    faiss.omp_set_num_threads(1)
    lists = max(1, min(math.isqrt(count // 2), count // (4 * TRAINING_CODES_PER_LIST)))
    width = len(SAMPLES)
    index = faiss.IndexIVFPQFastScan(faiss.IndexFlatL2(width), width, lists, width, BITS)
    for clustering in (index.cp, index.pq.cp):
        clustering.niter, clustering.min_points_per_centroid = TRAINING_ROUNDS, 1
    every = max(1, count // (lists * TRAINING_CODES_PER_LIST))
    sample = np.concatenate(
        [
            each["code"][-start % every :: every].copy()
            for each, start in zip(descriptions, starts, strict=False)
        ]
    )
    # Clustering needs a code for each value that a sample can take, so too few are repeated.
    index.train(np.resize(sample, (max(len(sample), 2**BITS), width)).astype(np.float32))
    for description in descriptions:
        index.add(description["code"].astype(np.float32))
    columns = {name: np.concatenate([each[name] for each in descriptions]) for name in COLUMNS}
    return {"index": faiss.serialize_index(index), "starts": starts, **columns}


class Index:
    """What `build_index` made, ready to be asked."""

    def __init__(self, arrays: Arrays) -> None:
        self._index = faiss.deserialize_index(arrays["index"])
        self._starts = arrays["starts"]
        self._columns = {name: arrays[name] for name in COLUMNS}

    def votes(self, subject: Landmarks, without: Sequence[int] = ()) -> Votes:
        """Pair each landmark with those most like it, in all references but the numbered ones."""
        faiss.omp_set_num_threads(1)
        selector = self._all_but(without)  # Named, since older FAISS keeps only a pointer to it.
        settings = faiss.SearchParametersIVF()
        settings.nprobe = FEWER_PROBES if len(subject.code) >= MANY_LANDMARKS else PROBES
        settings.sel = selector
        distances, labels = self._index.search(subject.code.astype(np.float32), NEIGHBOURS, params=settings)
        similarity = 1 - distances / (2 * CODE_LENGTH**2)
        best_few = np.sort(similarity[:, 0])[-ALWAYS_VOTING:].min(initial=LEAST_SIMILARITY)
        alike = (labels >= 0) & (similarity >= best_few)
        asked, found = np.nonzero(alike)[0], labels[alike]
        place, angle, level, mirrored = (self._columns[name][found] for name in COLUMNS)
        mirrored = mirrored ^ subject.mirrored[asked]
        turned = angle.astype(np.float32) - np.where(mirrored, -subject.angle[asked], subject.angle[asked])
        return Votes(
            reference=np.searchsorted(self._starts, found, side="right") - 1,
            source=subject.place[asked],
            target=place,
            source_level=subject.level[asked],
            target_level=level,
            mirrored=mirrored,
            rotation=np.exp(1j * turned),
            similarity=np.minimum(similarity[alike], 1),
        )

    def _all_but(self, references: Sequence[int]) -> faiss.IDSelector | None:
        if not references:
            return None
        labels = np.concatenate([np.arange(*self._starts[number : number + 2]) for number in references])
        return faiss.IDSelectorNot(faiss.IDSelectorBatch(labels))
