"""Groups votes into leads, and fits the transforms that would lay each lead on its reference."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sgh_build.parts.turns import TURNS
from sgh_build.screens.regions.index import Votes
from sgh_build.screens.regions.landmarks import Points, scale_of

Affine: TypeAlias = NDArray[np.float64]
"""2 × 3: takes a pixel (x, y, 1) of the subject to the reference."""
Rows: TypeAlias = NDArray[np.intp]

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

    @cached_property
    def middle(self) -> list[float]:
        """The median x and y of all its landmarks. A box that holds most of them holds this too."""
        return list(map(float, np.median(self.all_points, axis=0)))


def find_leads(votes: Votes, pixels: int) -> list[Lead]:
    """Return the strong leads and the best few weak ones, strongest first. `pixels` is the image's area."""
    if not len(votes.source):
        return []
    group = _group_votes(votes)
    weights = np.bincount(group, votes.weight)
    most = int(np.clip(pixels // _PIXELS_PER_LEAD, *_LEAD_LIMITS))
    wanted = min(most, np.count_nonzero(weights >= _STRONG) + _WEAK_LEADS)
    best = np.argsort(-weights, kind="stable")[:wanted]
    return [_fit_lead(votes, np.flatnonzero(group == number)) for number in best]


def nearest_turn(transform: Affine) -> int:
    """Return the `Match.turn` that is closest to a transform's rotation and mirroring."""
    return int((_TURN_MATRICES * transform[:, :2].T).sum(axis=(1, 2)).argmax())


def _group_votes(votes: Votes) -> Rows:
    """Number the votes so that those which support each other, directly or in a chain, share a number."""
    kinds = votes.reference, votes.source_level, votes.target_level, votes.mirrored
    keys = np.ravel_multi_index([kind - np.intp(kind.min()) for kind in kinds], (2**31, 2**8, 2**8, 2))
    _, family, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    # Among many references, nearly every vote is alone in its family.
    rows = np.flatnonzero(sizes[family] > 1)
    one, other = (rows[ends] for ends in _links(votes.rows(rows), family[rows]))
    links = coo_array((np.ones(len(one)), (one, other)), shape=(len(family),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def _links(votes: Votes, family: Rows) -> tuple[Rows, Rows]:
    """Return the pairs of votes that support each other. Only those of one family can."""
    source, target = votes.source / scale_of(votes.source_level), votes.target / scale_of(votes.target_level)
    places = np.column_stack([family * 2.0 * _LINK_REACH, _xy(source), _xy(target)])
    distances, others = KDTree(places).query(places, _LINKS_TRIED + 1, distance_upper_bound=_LINK_REACH)
    near = np.isfinite(distances)
    one, other = np.nonzero(near)[0], others[near]
    step = source[other] - source[one]
    step = np.where(votes.mirrored[one], step.conj(), step)
    moved = target[other] - target[one]
    miss = np.maximum(abs(moved - votes.rotation[one] * step), abs(moved - votes.rotation[other] * step))
    linked = (abs(moved) >= _SAME_PLACE) & (miss <= _SLACK_PX + _SLACK_SHARE * abs(moved))
    return one[linked], other[linked]


def _fit_lead(votes: Votes, rows: Rows) -> Lead:
    """Fit the transforms of one group of votes."""
    source, target = all_source, all_target = _xy(votes.source[rows]), _xy(votes.target[rows])
    flip = np.array([1, -1 if votes.mirrored[rows[0]] else 1], np.float32)
    best = rows[votes.weight[rows].argmax()]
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
