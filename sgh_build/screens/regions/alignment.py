"""Checks a lead on the pixels: lays the reference over the subject, and sees how far they agree."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import Grey, Mask, gaussian_blur, to_grey
from sgh_build.parts.interfaces import Box, Match, Rgb
from sgh_build.screens.copy_confirmation import (
    CORRECTED_THRESHOLDS,
    THRESHOLDS,
    WARPED_THRESHOLDS,
    Agreement,
    Plane,
    compare,
)
from sgh_build.screens.regions.landmarks import REMAP_SIDE
from sgh_build.screens.regions.leads import SEVERAL, Affine, Lead, nearest_turn

_LEAST_WARPED_SIDE = 96
"""A narrower view, in pixels, is too small to tell a warp from a likeness."""
_STIFFNESS = 4.0
"""The Gaussian that smooths the flow, in pixels. A freer flow would bend one nucleus into another."""
_CONTRAST_SIGMA = 12.0
_ROUNDS, _LEAST_GAIN = 12, 1e-3
_MOST_CORRECTION = 0.3
"""A larger change of scale or direction means that the fit has run away."""

_MARGIN = 112
"""How far beyond its landmarks a lead is compared: one landmark may be in the corner of a 128-px patch."""
_REFINE_FROM_SCORE = 0.25
"""The score from which an alignment is refined. Unrelated tissue seldom reaches it."""
_WARP_FROM_SCORE = 0.15
"""Below this, even several landmarks show no warp. They are then the like blocks of two JPEG files."""
_SMALL_VIEW = 88**2
"""A view of so few pixels has no room for more evidence than the first of `THRESHOLDS` asks for."""
_EXPLAINED = 0.9
"""The share of a lead's landmarks that a copy must hold for nothing to be left to find."""


def _fit_correction(first: Plane, second: Plane, box: Box) -> Affine | None:
    """Return the small affine map from the first view to the second that best aligns a box, or None."""
    x, y, width, height = box
    start = np.array([[1, 0, x], [0, 1, y]], np.float32)
    until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, _ROUNDS, _LEAST_GAIN
    try:
        _, fit = cv2.findTransformECC(
            first[y : y + height, x : x + width], second, start, cv2.MOTION_AFFINE, until
        )
    except cv2.error:  # OpenCV's way to say that it does not converge.
        return None
    if not np.linalg.norm(fit[:, :2] - np.eye(2)) <= _MOST_CORRECTION:
        return None
    return np.asarray(fit @ np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]]), np.float64)


def _warp_onto(first: Plane, second: Plane, inside: Mask) -> tuple[Plane, Mask]:
    """Warp the second view and its mask along the optical flow that best lays it on the first."""
    if min(first.shape) < _LEAST_WARPED_SIDE or max(first.shape) > REMAP_SIDE:
        return second, inside
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    still = np.zeros((*first.shape, 2), np.float32)
    flow = gaussian_blur(cast(Plane, finder.calc(_evened(first), _evened(second), still)), _STIFFNESS)
    flow[..., 0] += np.arange(first.shape[1])
    flow[..., 1] += np.arange(first.shape[0])[:, None]
    warped = cv2.remap(second, flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cast(Plane, warped), cv2.remap(inside.astype(np.uint8), flow, None, cv2.INTER_NEAREST) > 0


def _evened(view: Plane) -> Grey:
    """Even out brightness and contrast, since optical flow assumes that neither has changed."""
    detail = view - gaussian_blur(view, _CONTRAST_SIGMA)
    contrast = np.sqrt(gaussian_blur(detail * detail, _CONTRAST_SIGMA) + 1)
    return np.asarray(np.clip(128 + 48 * detail / contrast, 0, 255), np.uint8)


@dataclass(frozen=True)
class UnreadField:
    """A slide's field that is sliced like a `Grey`, and reads only that part."""

    shape: tuple[int, ...]
    crop: Callable[[Box], Rgb]

    def __getitem__(self, part: tuple[slice, slice]) -> Grey:
        rows, columns = part
        return to_grey(
            self.crop((columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start))
        )


@dataclass(frozen=True)
class ImagePair:
    """A subject and a reference, ready to be laid on one another."""

    subject: Grey
    reference: Grey | UnreadField
    name: str
    to_canvas: float


def check_lead(lead: Lead, pair: ImagePair) -> Match:
    """Return a lead's best alignment, which may be a copy. A warp is tried if no affine map explains it."""
    best = max((_compare_affine(lead.points, transform, pair) for transform in lead.transforms), key=_rank)
    if explains(best, lead) or best.score < (
        _WARP_FROM_SCORE if len(lead.all_points) >= SEVERAL else _REFINE_FROM_SCORE
    ):
        return best
    views = _AlignedViews(lead.all_points, lead.loose, pair)
    warped = compare(views.first, *_warp_onto(views.first, views.second, views.inside), WARPED_THRESHOLDS)
    # Bending flatters any two places, so its score is shown only for a copy.
    return max(best, views.match(warped), key=_rank) if warped.copy else best


def explains(match: Match, lead: Lead) -> bool:
    """Return whether a match is a copy that holds nearly all of a lead's landmarks."""
    if not match.copy:
        return False
    left, top, width, height = match.candidate_box
    x, y = lead.middle
    # A quick way out, since a mosaic asks this of every pair of its leads and matches.
    if not (left <= x <= left + width and top <= y <= top + height):
        return False
    corner, size = np.reshape(match.candidate_box, (2, 2))
    held = ((lead.all_points >= corner) & (lead.all_points < corner + size)).all(axis=1)
    return bool(held.mean() >= _EXPLAINED)


def area(box: Box) -> int:
    return box[2] * box[3]


def _rank(match: Match) -> tuple[int, float]:
    """Return a sort key that prefers the largest copy, and then the highest score."""
    return area(match.candidate_box) if match.copy else 0, match.score


def _compare_affine(points: NDArray[np.float32], transform: Affine, pair: ImagePair) -> Match:
    """Compare under an affine map. A few landmarks give a rough one, so a near miss is corrected once."""
    views = _AlignedViews(points, transform, pair)
    agreement = compare(views.first, views.second, views.inside)
    if not agreement.copy and agreement.score >= _REFINE_FROM_SCORE:
        step = _fit_correction(views.first, views.second, agreement.box)
        if step is not None:
            closer = _AlignedViews(points, views.transform_after(step), pair)
            thresholds = CORRECTED_THRESHOLDS + (THRESHOLDS[:1] if closer.first.size <= _SMALL_VIEW else ())
            corrected = compare(closer.first, closer.second, closer.inside, thresholds)
            if corrected.copy:
                return closer.match(corrected)
    return views.match(agreement)


class _AlignedViews:
    """Views of the subject and of the reference around some points, laid on one another by a transform.

    They have the size of whichever image shows the tissue smaller, since only that detail is in both.
    """

    def __init__(self, points: NDArray[np.float32], transform: Affine, pair: ImagePair) -> None:
        self._transform, self._pair = transform, pair
        zoom = min(1.0, _scale(transform))
        x, y, width, height = _box_around(points, _MARGIN / zoom, pair.subject.shape)
        size = max(1, round(width * zoom)), max(1, round(height * zoom))
        # A view's pixel is the mean of several, so its centre lies in the middle of them.
        middle = (1 / zoom - 1) / 2
        self._to_subject = np.array([[1 / zoom, 0, x + middle], [0, 1 / zoom, y + middle], [0, 0, 1]])
        self.first, _ = _view(pair.subject, self._to_subject[:2], size)
        self.second, self.inside = _view(pair.reference, transform @ self._to_subject, size)

    def transform_after(self, step: Affine) -> Affine:
        """Return the transform that includes a further step from the first view to the second."""
        in_subject = self._to_subject @ np.vstack([step, [0, 0, 1]]) @ np.linalg.inv(self._to_subject)
        return cast(Affine, self._transform @ in_subject)

    def match(self, agreement: Agreement) -> Match:
        """Convert an agreement of the two views to a match, with its box in each image."""
        pair = self._pair
        box = _box_around(_transformed(_corners(agreement.box), self._to_subject[:2]), 0, pair.subject.shape)
        on_canvas = tuple(max(1, round(side * pair.to_canvas)) for side in pair.reference.shape)
        return Match(
            reference=pair.name,
            score=round(agreement.score, 3),
            candidate_box=box,
            reference_box=_box_around(
                _transformed(_corners(box), self._transform * pair.to_canvas), 0, on_canvas
            ),
            copy=agreement.copy,
            fails=agreement.copy,
            turn=nearest_turn(self._transform),
        )


def _view(image: Grey | UnreadField, to_image: Affine, size: tuple[int, int]) -> tuple[Plane, Mask]:
    """Resample an image into a view of `size`, and say which of the view's pixels lie inside it."""
    x, y, width, height = _box_around(_transformed(_corners((0, 0, *size)), to_image), 4, image.shape)
    part = image[y : y + height, x : x + width].astype(np.float32)
    to_part = to_image - [[0, 0, x], [0, 0, y]]
    if 1.2 < (shrink := _scale(to_image)) < min(width, height):
        part = cast(Plane, cv2.resize(part, None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA))
        to_part = (to_part - [0, 0, (shrink - 1) / 2]) / shrink
    view = cv2.warpAffine(
        part, to_part, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    inside = cv2.warpAffine(
        np.ones(part.shape, np.uint8), to_part, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    )
    return cast(Plane, view), inside > 0


def _scale(transform: Affine) -> float:
    return math.sqrt(abs(transform[0, 0] * transform[1, 1] - transform[0, 1] * transform[1, 0]))


def _corners(box: Box) -> NDArray[np.float32]:
    x, y, width, height = box
    return np.array([(i, j) for i in (x, x + width - 1) for j in (y, y + height - 1)], np.float32)


def _transformed(points: NDArray[np.float32], transform: Affine) -> NDArray[np.float32]:
    return (points @ transform[:, :2].T + transform[:, 2]).astype(np.float32)


def _box_around(points: NDArray[np.float32], margin: float, shape: tuple[int, ...]) -> Box:
    """Return the box of an image's pixels within a margin of the points' bounds. It is never empty."""
    xs, ys = points.T.tolist()
    left, right = (min(max(round(x), 0), shape[1] - 1) for x in (min(xs) - margin, max(xs) + margin))
    top, bottom = (min(max(round(y), 0), shape[0] - 1) for y in (min(ys) - margin, max(ys) + margin))
    return left, top, right - left + 1, bottom - top + 1
