"""The references' landmarks in one FAISS index, held as arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import faiss
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.regions.landmarks import CODE_LENGTH, NO_LANDMARKS, SAMPLES, Landmarks, Points

NEIGHBOURS = 4
PROBES = 4
"""Lists searched for each code. A few true neighbours are missed, but a patch has about twenty."""
LEAST_SIMILARITY = 0.8
ALWAYS_VOTING = 8
"""The best few vote however poor they are, so that a person can be shown the nearest places."""
TRAINING_CODES_PER_LIST = 40
TRAINING_ROUNDS = 6


@dataclass(frozen=True)
class Votes:
    """One row for each pair of like landmarks: one in the subject, one in a reference."""

    reference: NDArray[np.int32]
    source: Points
    """The place in the subject."""
    target: Points
    """The place in the reference."""
    mirrored: NDArray[np.bool_]
    factor: Points
    """Turns and scales a step in the subject (conjugated, if mirrored) into the step in the reference."""
    similarity: NDArray[np.float32]


def build_index(references: Sequence[Landmarks]) -> Arrays:
    landmarks = Landmarks.join([NO_LANDMARKS, *references])
    codes = landmarks.code
    if not len(codes):
        return {}
    faiss.omp_set_num_threads(1)
    lists = max(1, min(math.isqrt(2 * len(codes)), len(codes) // (4 * TRAINING_CODES_PER_LIST)))
    index = faiss.IndexIVFScalarQuantizer(
        faiss.IndexFlatL2(len(SAMPLES)),
        len(SAMPLES),
        lists,
        faiss.ScalarQuantizer.QT_8bit_direct,
        faiss.METRIC_L2,
        False,  # The codes are stored as they are, not as residuals, so distances are exact.
    )
    index.cp.niter = TRAINING_ROUNDS
    index.cp.min_points_per_centroid = 1
    index.train(codes[:: max(1, len(codes) // (lists * TRAINING_CODES_PER_LIST))].astype(np.float32))
    for reference in references:
        index.add(reference.code.astype(np.float32))
    return {
        "index": faiss.serialize_index(index),
        "reference": np.repeat(np.arange(len(references), dtype=np.int32), [len(r.code) for r in references]),
        "place": landmarks.place,
        "frame": landmarks.frame,
        "mirrored": landmarks.mirrored,
    }


class Index:
    """What `build_index` made, ready to be asked."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        # FAISS's stubs give the C++ signature of search_preassigned, not the one that Python has.
        self._index = cast(Any, faiss.deserialize_index(arrays["index"]))
        self._index.nprobe = min(PROBES, self._index.nlist)

    def votes(self, subject: Landmarks) -> Votes:
        faiss.omp_set_num_threads(1)
        codes = subject.code.astype(np.float32)
        gaps, lists = self._index.quantizer.search(codes, self._index.nprobe)
        order = np.argsort(lists[:, 0], kind="stable")  # Like codes in a row find their lists in the cache.
        distances, labels = self._index.search_preassigned(
            codes[order], NEIGHBOURS, lists[order], gaps[order]
        )
        similarity = 1 - distances / (2 * CODE_LENGTH**2)
        best_few = np.sort(similarity[:, 0])[-ALWAYS_VOTING:].min(initial=LEAST_SIMILARITY)
        alike = (labels >= 0) & (similarity >= best_few)
        asked, found = order[np.nonzero(alike)[0]], labels[alike]
        mirrored = subject.mirrored[asked] ^ self._arrays["mirrored"][found]
        frame = subject.frame[asked]
        return Votes(
            reference=self._arrays["reference"][found],
            source=subject.place[asked],
            target=self._arrays["place"][found],
            mirrored=mirrored,
            factor=self._arrays["frame"][found] / np.where(mirrored, frame.conj(), frame),
            similarity=similarity[alike],
        )
