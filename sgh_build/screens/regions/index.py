"""The references' landmarks in one FAISS index, and the leads that it gives for an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import cv2
import faiss
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sgh_build.parts.interfaces import Arrays
from sgh_build.parts.turns import TURNS
from sgh_build.screens.regions.landmarks import CODE_LENGTH, SAMPLES, Landmarks, Points, scale_of

Affine: TypeAlias = NDArray[np.float64]
"""2 × 3: takes a pixel (x, y, 1) of the subject to the reference."""
Rows: TypeAlias = NDArray[np.intp]

_NEIGHBOURS = 4
_PROBES, _FEWER_PROBES, _MANY_LANDMARKS = 4, 2, 16_000
"""Lists searched for each code. In an image with many landmarks, a copy has votes to spare."""
_LEAST_SIMILARITY = 0.8
_ALWAYS_VOTING = 8
"""The best few vote however poor they are, so that a person can be shown the nearest places."""
_BITS = 4
"""For each sample of a code. FAISS scans codes of this width several times as fast as bytes."""
_TRAINING_CODES_PER_LIST = 40
_TRAINING_ROUNDS = 6
_COLUMNS = ("place", "angle", "level", "mirrored")
"""What is kept of each landmark beside its code."""

_LINK_REACH = 200
"""How far apart two votes may be and still support each other, in their levels' pixels over both images."""
_LINKS_TRIED = 8
_SAME_PLACE = 6
_SLACK_PX, _SLACK_SHARE = 3.0, 0.2
"""How far a vote may be from where another puts it. One landmark's direction and scale are rough."""
_FIT_PX, _FIT_DRIFT = 2.5, 0.5
_LOOSE_FIT_PX, _LOOSE_DRIFT = 16, 0.3
"""How far a landmark may be from the loose fit, and that fit from the rigid one."""
SEVERAL = 4
"""The votes that show a stretch. So many seldom support each other by chance."""
_STRONG = 5.0
"""The weight from which a lead is strong."""
_WEAK_LEADS = 6
"""Each may cost the decoding of a reference."""
_PIXELS_PER_LEAD, _LEAD_LIMITS = 64**2, (64, 1000)
"""Bounds the work on an image by its size. The JPEG blocks of empty glass give leads without end."""

_TURN_MATRICES = np.array(
    [
        np.diag([-1 if turn >= 4 else 1, 1]) @ np.linalg.matrix_power([[0, 1], [-1, 0]], turn % 4)
        for turn in range(TURNS)
    ]
)
"""8 × 2 × 2: what each `Match.turn` does to a step (x, y) in the reference."""
_SQUARE_ON = 0.3
"""How far a transform's terms may be from those of a flip or quarter turn for that to be tried too."""
_SAME_ALIGNMENT_PX = 0.6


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
    lists = max(1, min(math.isqrt(count // 2), count // (4 * _TRAINING_CODES_PER_LIST)))
    width = len(SAMPLES)
    index = faiss.IndexIVFPQFastScan(faiss.IndexFlatL2(width), width, lists, width, _BITS)
    for clustering in (index.cp, index.pq.cp):
        clustering.niter, clustering.min_points_per_centroid = _TRAINING_ROUNDS, 1
    every = max(1, count // (lists * _TRAINING_CODES_PER_LIST))
    sample = np.concatenate(
        [
            each["code"][-start % every :: every].copy()
            for each, start in zip(descriptions, starts, strict=False)
        ]
    )
    # Clustering needs a code for each value that a sample can take, so too few are repeated.
    index.train(np.resize(sample, (max(len(sample), 2**_BITS), width)).astype(np.float32))
    for description in descriptions:
        index.add(description["code"].astype(np.float32))
    columns = {name: np.concatenate([each[name] for each in descriptions]) for name in _COLUMNS}
    return {"index": faiss.serialize_index(index), "starts": starts, **columns}


class LandmarkIndex:
    """The index that `build_index` made, loaded for searching."""

    def __init__(self, arrays: Arrays) -> None:
        self._index = faiss.deserialize_index(arrays["index"])
        self._starts = arrays["starts"]
        self._columns = {name: arrays[name] for name in _COLUMNS}

    def votes(self, subject: Landmarks, without: Sequence[int] = ()) -> Votes:
        """Pair each landmark with those most like it, in all references but the numbered ones."""
        faiss.omp_set_num_threads(1)
        selector = self._all_but(without)  # Named, since older FAISS keeps only a pointer to it.
        settings = faiss.SearchParametersIVF()
        settings.nprobe = _FEWER_PROBES if len(subject.code) >= _MANY_LANDMARKS else _PROBES
        settings.sel = selector
        distances, labels = self._index.search(subject.code.astype(np.float32), _NEIGHBOURS, params=settings)
        similarity = 1 - distances / (2 * CODE_LENGTH**2)
        best_few = np.sort(similarity[:, 0])[-_ALWAYS_VOTING:].min(initial=_LEAST_SIMILARITY)
        alike = (labels >= 0) & (similarity >= best_few)
        asked, found = np.nonzero(alike)[0], labels[alike]
        place, angle, level, mirrored = (self._columns[name][found] for name in _COLUMNS)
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


@dataclass(frozen=True)
class Lead:
    """A place in the subject that may come from a reference."""

    reference: int
    points: NDArray[np.float32]
    """The landmarks in the subject that fit the rigid alignments, as rows of x and y."""
    transforms: tuple[Affine, ...]
    """The rigid alignments to try."""
    all_points: NDArray[np.float32]
    """Every supporting landmark. A warp or a stretch takes many out of the rigid fit."""
    loose: Affine
    """The affine map that is nearest to them all."""


def find_leads(votes: Votes, pixels: int) -> list[Lead]:
    """Return the strong leads and the best few weak ones, strongest first. `pixels` is the image's area."""
    if not len(votes.source):
        return []
    group = _group_votes(votes)
    weights = np.bincount(group, _weight(votes.similarity))
    most = int(np.clip(pixels // _PIXELS_PER_LEAD, *_LEAD_LIMITS))
    wanted = min(most, np.count_nonzero(weights >= _STRONG) + _WEAK_LEADS)
    best = np.argsort(-weights, kind="stable")[:wanted]
    return [_fit_lead(votes, np.flatnonzero(group == number)) for number in best]


def nearest_turn(transform: Affine) -> int:
    """Return the `Match.turn` that is closest to a transform's rotation and mirroring."""
    return int((_TURN_MATRICES * transform[:, :2].T).sum(axis=(1, 2)).argmax())


def _weight(similarity: NDArray[np.float32]) -> NDArray[np.float32]:
    """Weigh votes: 0 at the least similarity that votes, and more as chance becomes less likely."""
    return np.log((1.01 - _LEAST_SIMILARITY) / (1.01 - similarity))


def _group_votes(votes: Votes) -> Rows:
    """Number the votes so that those which support each other, directly or in a chain, share a number."""
    source, target = votes.source / scale_of(votes.source_level), votes.target / scale_of(votes.target_level)
    kinds = votes.reference, votes.source_level, votes.target_level, votes.mirrored
    family = np.ravel_multi_index([kind - np.intp(kind.min()) for kind in kinds], (2**31, 2**8, 2**8, 2))
    places = np.column_stack([family * 2.0 * _LINK_REACH, _xy(source), _xy(target)])
    distances, others = KDTree(places).query(places, _LINKS_TRIED + 1, distance_upper_bound=_LINK_REACH)
    near = np.isfinite(distances)
    one, other = np.nonzero(near)[0], others[near]
    step = source[other] - source[one]
    step = np.where(votes.mirrored[one], step.conj(), step)
    moved = target[other] - target[one]
    miss = np.maximum(abs(moved - votes.rotation[one] * step), abs(moved - votes.rotation[other] * step))
    linked = (abs(moved) >= _SAME_PLACE) & (miss <= _SLACK_PX + _SLACK_SHARE * abs(moved))
    links = coo_array((np.ones(linked.sum()), (one[linked], other[linked])), shape=(len(places),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def _fit_lead(votes: Votes, rows: Rows) -> Lead:
    """Fit the transforms of one group of votes."""
    source, target = all_source, all_target = _xy(votes.source[rows]), _xy(votes.target[rows])
    flip = np.array([1, -1 if votes.mirrored[rows[0]] else 1], np.float32)
    best = rows[votes.similarity[rows].argmax()]
    source_scale, target_scale = scale_of(np.array([votes.source_level[best], votes.target_level[best]]))
    factor = votes.rotation[best] * target_scale / source_scale
    if len(rows) > 2:
        fit, inliers = cv2.estimateAffinePartial2D(
            source * flip, target, ransacReprojThreshold=_FIT_PX * target_scale
        )
        # A fit that contradicts the landmarks' own directions and scales rests on coincident points.
        if fit is not None and abs(complex(*fit[:, 0]) / factor - 1) < _FIT_DRIFT:
            factor = complex(*fit[:, 0])
            source, target = source[inliers.ravel() > 0], target[inliers.ravel() > 0]
    linear = np.array([[factor.real, -factor.imag], [factor.imag, factor.real]]) * flip
    fitted = _with_shift(linear, source, target)
    transforms = [fitted]
    square_on = _TURN_MATRICES[nearest_turn(fitted)].T
    if np.abs(linear - square_on).max() <= _SQUARE_ON:
        exact = np.rint(_with_shift(square_on, source, target))
        apart = np.abs(source @ (exact - fitted)[:, :2].T + (exact - fitted)[:, 2]).max()
        transforms = [exact] if apart <= _SAME_ALIGNMENT_PX else [exact, fitted]
    loose = fitted
    if len(rows) >= SEVERAL:
        loose = _affine_fit(fitted, all_source, all_target, _LOOSE_FIT_PX * target_scale)
    return Lead(int(votes.reference[best]), source, tuple(transforms), all_source, loose)


def _affine_fit(
    rigid: Affine, source: NDArray[np.float32], target: NDArray[np.float32], slack: float
) -> Affine:
    """Return the affine fit, or the rigid one if they differ widely, as they do for points on a line."""
    fit, _ = cv2.estimateAffine2D(source, target, ransacReprojThreshold=slack)
    if fit is None or np.linalg.norm((fit - rigid)[:, :2]) > _LOOSE_DRIFT * np.linalg.norm(rigid[:, :2]):
        return rigid
    return np.asarray(fit, np.float64)


def _with_shift(
    linear: NDArray[np.float64], source: NDArray[np.float32], target: NDArray[np.float32]
) -> Affine:
    """Complete a linear map with the median shift that takes the source points to the targets."""
    return np.column_stack([linear, np.median(target - source @ linear.T, axis=0)]).astype(np.float64)


def _xy(points: Points) -> NDArray[np.float32]:
    return np.column_stack([points.real, points.imag])
