"""The references' landmarks in FAISS's inverted lists, and the votes that they give for an image.

The index is a few segments, each of which is built in memory and then searched where it lies on disk. A
landmark's label in FAISS holds its reference, place and direction, so nothing else is kept of it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, Self, TypeAlias, cast

import faiss
import numpy as np
from numpy.typing import NDArray

from sgh_build.base.errors import BadInput
from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.regions.codes import BITS, LIST_BITS, Codes, encode, likely_lists, list_of
from sgh_build.screens.regions.landmarks import OCTAVE, Landmarks, Points

Labels: TypeAlias = NDArray[np.int64]

REFERENCE_LEVELS = (0, OCTAVE, 2 * OCTAVE)
NEIGHBOURS = 4
"""The votes that a landmark can give."""

_STEPS_PER_PIXEL, _ANGLES = 4, 256
_LABEL_FIELDS = (100_000_000 * _STEPS_PER_PIXEL**2, _ANGLES, len(REFERENCE_LEVELS), 2)
"""The values that a landmark's place, angle, level and handedness can take. No image has so many pixels."""
_LABELS_PER_REFERENCE = math.prod(_LABEL_FIELDS)
_MOST_REFERENCES = 2**63 // _LABELS_PER_REFERENCE

_SEGMENT_LANDMARKS = 6_000_000
"""Building a segment takes about 90 bytes for each."""
_LANDMARKS_PER_LIST = 180
"""At least. Reaching a list costs about as much as comparing so many codes, so shorter ones gain little."""
_PROBES, _PROBES_AT_OTHER_LEVELS = 8, 4
"""Lists searched for each landmark. A rescaled copy is a large one, and has votes to spare."""
_FEWEST_PROBES = 4
"""In each segment, at the image's own scale, where a small patch may lie."""
_PROBES_PER_LEVEL = 768
"""A level with few landmarks needs the vote of each, and so searches more lists for them."""
_MANY_LANDMARKS = 16_000
"""An image with so many gets half the probes."""
_MOST_SPARE = 64
"""Bounds the memory. A landmark with more look-alikes in its own image gives no vote."""
_LEAST_SIMILARITY = 0.82
_RARITY_WEIGHT = 0.06
"""A level with few landmarks gives few votes by chance, so each weighs more."""
_ALWAYS_VOTING = 8
"""The best few vote however poor they are, so that a person can be shown the nearest places."""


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
    weight: NDArray[np.float64]
    """About 0 at the least similarity that votes, and more as chance becomes less likely."""

    def rows(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})


def index_entries(landmarks: Landmarks, shape: tuple[int, ...]) -> Arrays:
    """Return what `build_index` needs of one reference, from its landmarks and its height and width."""
    x, y = np.rint(_STEPS_PER_PIXEL * np.array([landmarks.place.real, landmarks.place.imag])).astype(np.int64)
    fields = (
        y * _STEPS_PER_PIXEL * shape[1] + x,
        np.rint(landmarks.angle * _ANGLES / math.tau).astype(np.int64) % _ANGLES,
        landmarks.level // OCTAVE,
        landmarks.mirrored,
    )
    return {
        "codes": encode(landmarks.samples),
        "labels": np.ravel_multi_index(fields, _LABEL_FIELDS),
        "shape": np.array(shape),
    }


def build_index(references: Iterable[Arrays]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Index references, each given by its `index_entries`, and yield the named arrays one at a time."""
    segment, names, widths = _GrowingSegment(), _segment_names(), []
    for number, entries in enumerate(references):
        if number == _MOST_REFERENCES:
            raise BadInput(f"The `regions` screen can search at most {_MOST_REFERENCES:,} references.")
        widths.append(int(entries["shape"][1]))
        segment.add(entries["codes"], entries["labels"] + number * _LABELS_PER_REFERENCE)
        if len(segment) >= _SEGMENT_LANDMARKS:
            yield next(names), segment.finish()
    if len(segment):
        yield next(names), segment.finish()
    yield "widths", np.array(widths, np.int64)


def _segment_names() -> Iterator[str]:
    return (f"segment_{number}" for number in count())


class _GrowingSegment:
    """Gathers landmarks. A `bytearray` grows in place, where joining arrays would need twice the memory."""

    def __init__(self) -> None:
        self._codes, self._labels = bytearray(), bytearray()

    def __len__(self) -> int:
        return len(self._codes) * 8 // BITS

    def add(self, codes: Codes, labels: Labels) -> None:
        self._codes += codes.tobytes()
        self._labels += labels.tobytes()

    def finish(self) -> NDArray[np.uint8]:
        """Return the bytes of a FAISS index of the landmarks, and start again without any."""
        index = self._index()
        self._codes, self._labels = bytearray(), bytearray()
        written = bytearray()

        def write(data: bytes) -> int:
            written.extend(data)
            return len(data)

        faiss.write_index_binary(index, faiss.PyCallbackIOWriter(write))  # type: ignore[attr-defined]
        return np.frombuffer(written, np.uint8)

    def _index(self) -> faiss.IndexBinaryIVF:
        codes = np.frombuffer(self._codes, np.uint8).reshape(len(self), -1)
        labels = np.frombuffer(self._labels, np.int64)
        bits = int(np.clip(math.log2(len(self) / _LANDMARKS_PER_LIST), 1, LIST_BITS))
        lists = list_of(codes, bits)
        ends = np.bincount(lists).cumsum()
        # The quantiser stays empty, since the codes' own bits choose the lists.
        index = faiss.IndexBinaryIVF(faiss.IndexBinaryFlat(BITS), BITS, 2**bits)
        index.is_trained, index.ntotal = True, len(self)
        for number, rows in enumerate(np.split(np.argsort(lists, kind="stable"), ends[:-1])):
            own_labels, own_codes = labels.take(rows), codes.take(rows, axis=0)
            index.invlists.add_entries(
                number, len(rows), faiss.swig_ptr(own_labels), faiss.swig_ptr(own_codes)
            )
        return index


class LandmarkIndex:
    """The arrays that `build_index` made, opened for searching. The codes are not copied."""

    def __init__(self, arrays: Arrays) -> None:
        self._widths = arrays["widths"]
        # Kept, since FAISS holds only pointers into them.
        self._stored = [arrays[name] for name in takewhile(arrays.__contains__, _segment_names())]
        self._segments = [_open_segment(stored) for stored in self._stored]

    def votes(self, subject: Landmarks, without: NDArray[np.intp]) -> Votes:
        """Pair each landmark with those most like it, in all references but the numbered ones."""
        _, level, counts = np.unique(subject.level, return_inverse=True, return_counts=True)
        at_level = counts[level]
        probes = _probes(subject.level, at_level, len(self._segments))
        distances, labels = self._nearest_others(subject.samples, probes, without)
        similarity = np.cos(np.pi / BITS * np.arange(BITS + 1))[distances]
        best_few = np.sort(similarity[:, 0])[-_ALWAYS_VOTING:].min(initial=_LEAST_SIMILARITY)
        alike = (labels >= 0) & (similarity >= best_few)
        asked = np.nonzero(alike)[0]
        reference, label = np.divmod(labels[alike], _LABELS_PER_REFERENCE)
        place, angle, octave, handedness = np.unravel_index(label, _LABEL_FIELDS)
        y, x = np.divmod(place, _STEPS_PER_PIXEL * self._widths[reference])
        mirrored = subject.mirrored[asked] != handedness
        turned = angle * math.tau / _ANGLES - np.where(mirrored, -subject.angle[asked], subject.angle[asked])
        rarity = np.log(counts.max(initial=1) / at_level[asked])
        return Votes(
            reference=reference,
            source=subject.place[asked],
            target=((x + 1j * y) / _STEPS_PER_PIXEL).astype(np.complex64),
            source_level=subject.level[asked],
            target_level=np.asarray(octave * OCTAVE, np.int8),
            mirrored=mirrored,
            rotation=np.exp(1j * turned.astype(np.float32)),
            weight=np.log((1.01 - _LEAST_SIMILARITY) / (1.01 - similarity[alike])) + _RARITY_WEIGHT * rarity,
        )

    def _nearest_others(
        self, samples: NDArray[np.int8], probes: NDArray[np.int64], without: NDArray[np.intp], spare: int = 1
    ) -> tuple[Labels, Labels]:
        """Return the distances and labels of each landmark's `NEIGHBOURS` outside some references.

        FAISS cannot leave labels out of a binary search. So this asks for some to `spare`, and for more where
        an image that repeats itself has used those up on codes that are near enough to vote.
        """
        if not len(without):
            return self._nearest(samples, probes, NEIGHBOURS)
        distances, labels = self._nearest(samples, probes, NEIGHBOURS + spare)
        own = np.isin(labels // _LABELS_PER_REFERENCE, without)
        could_vote = np.cos(np.pi / BITS * distances[:, -1].clip(0, BITS)) >= _LEAST_SIMILARITY
        crowded = np.flatnonzero((own.sum(axis=1) > spare) & could_vote)
        distances[own], labels[own] = BITS, -1
        others = np.argsort(own, axis=1, kind="stable")[:, :NEIGHBOURS]
        distances, labels = (np.take_along_axis(each, others, axis=1) for each in (distances, labels))
        if len(crowded) and spare < _MOST_SPARE:
            distances[crowded], labels[crowded] = self._nearest_others(
                samples[crowded], probes[crowded], without, 8 * spare
            )
        return distances, labels

    def _nearest(
        self, samples: NDArray[np.int8], probes: NDArray[np.int64], count: int
    ) -> tuple[Labels, Labels]:
        """Return the Hamming distances and labels of each landmark's nearest codes. A label of -1 is none."""
        faiss.omp_set_num_threads(1)
        codes = encode(samples)
        lists = {
            size: likely_lists(samples, size.bit_length() - 1) for size in {s.nlist for s in self._segments}
        }
        found = [(np.full((len(codes), count), BITS), np.full((len(codes), count), -1))]
        for segment in self._segments:
            likely = lists[segment.nlist]
            segment.nprobe = likely.shape[1]
            probed = np.where(np.arange(segment.nprobe) < probes[:, None], likely, -1)
            found.append(segment.search_preassigned(codes, count, probed, np.zeros(probed.shape, np.int32)))
        distances, labels = (np.hstack(each) for each in zip(*found, strict=True))
        best = np.argsort(distances, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(distances, best, axis=1), np.take_along_axis(labels, best, axis=1)


def _open_segment(stored: NDArray[np.uint8]) -> faiss.IndexBinaryIVF:
    reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(stored), stored.size)  # type: ignore[attr-defined]
    return cast(faiss.IndexBinaryIVF, faiss.read_index_binary(reader))


def _probes(level: NDArray[np.int8], at_level: NDArray[np.intp], segments: int) -> NDArray[np.int64]:
    """Return how many lists of each segment to search for each landmark.

    `at_level` counts the landmarks at each one's level. The segments share the probes out, so that the time
    hardly grows with the first few of them.
    """
    usual = np.where(level == 0, _PROBES, _PROBES_AT_OTHER_LEVELS)
    if len(level) >= _MANY_LANDMARKS:
        usual //= 2
    wanted = np.maximum(usual, _PROBES_PER_LEVEL // at_level)
    return np.asarray(np.maximum(wanted // max(segments, 1), np.where(level == 0, _FEWEST_PROBES, 1)))
