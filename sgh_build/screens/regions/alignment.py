"""Follows a lead on the pixels: lays the reference over the subject, and sees how far they agree."""

from dataclasses import dataclass, replace
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Box, Match
from sgh_build.screens.confirmation import BENT_LINES, Agreement, Grey, Mask, Plane, compare
from sgh_build.screens.regions.bending import LEAST_SIDE, bent_onto
from sgh_build.screens.regions.leads import Affine, Lead, nearest_turn

MARGIN = 112
"""How far beyond its landmarks a lead is compared: one landmark may be in the corner of a 128-px patch."""
EXPLAINED = 0.9
"""The share of a lead's landmarks that a copy must hold for nothing to be left to find."""


@dataclass(frozen=True)
class Pair:
    """A subject and a reference, ready to be laid on one another."""

    subject: Grey
    reference: Grey
    name: str
    to_canvas: float


def follow(lead: Lead, pair: Pair) -> Match:
    """The lead's best alignment, and whether it is a copy. A warp is tried where no rigid one explains it."""
    best = max((_match(_rigid(lead.points, each, pair), each, pair) for each in lead.transforms), key=_merit)
    if lead.loose is None or explains(best, lead):
        return best
    bent = _match(_bent(lead.all_points, lead.loose, pair), lead.loose, pair)
    # Bending flatters any two places, so its score is shown only for a copy.
    return max(best, bent, key=_merit) if bent.copy else best


def explains(match: Match, lead: Lead) -> bool:
    """Whether a match is a copy that holds nearly all of a lead's landmarks."""
    corner, size = np.reshape(match.candidate_box, (2, 2))
    held = ((lead.all_points >= corner) & (lead.all_points < corner + size)).all(axis=1)
    return match.copy and bool(held.mean() >= EXPLAINED)


def area(box: Box) -> int:
    return box[2] * box[3]


def _merit(match: Match) -> tuple[int, float]:
    return area(match.candidate_box) if match.copy else 0, match.score


def _match(agreement: Agreement, transform: Affine, pair: Pair) -> Match:
    on_canvas = tuple(max(1, round(side * pair.to_canvas)) for side in pair.reference.shape)
    corners = _moved(_corners(agreement.box), transform * pair.to_canvas)
    return Match(
        reference=pair.name,
        score=round(agreement.score, 3),
        candidate_box=agreement.box,
        reference_box=_box_around(corners, 0, on_canvas),
        copy=agreement.copy,
        fails=agreement.copy,
        turn=nearest_turn(transform),
    )


def _rigid(points: NDArray[np.float32], transform: Affine, pair: Pair) -> Agreement:
    first, second, inside, to_subject = _views(points, transform, pair)
    return _in_subject(compare(first, second, inside), to_subject, pair)


def _bent(points: NDArray[np.float32], transform: Affine, pair: Pair) -> Agreement:
    first, second, inside, to_subject = _views(points, transform, pair)
    if min(first.shape) >= LEAST_SIDE:
        second, inside = bent_onto(first, second, inside)
    return _in_subject(compare(first, second, inside, BENT_LINES), to_subject, pair)


def _in_subject(agreement: Agreement, to_subject: Affine, pair: Pair) -> Agreement:
    return replace(
        agreement, box=_box_around(_moved(_corners(agreement.box), to_subject), 0, pair.subject.shape)
    )


def _views(points: NDArray[np.float32], transform: Affine, pair: Pair) -> tuple[Plane, Plane, Mask, Affine]:
    """Both images around some points, where the reference reaches, and the map back to the subject.

    The views have the size of whichever image shows the tissue smaller, since only that detail is in both.
    """
    zoom = min(1.0, _scale(transform))
    x, y, width, height = _box_around(points, MARGIN / zoom, pair.subject.shape)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    # A view's pixel is the mean of several, so its centre lies in the middle of them.
    middle = (1 / zoom - 1) / 2
    to_subject = np.array([[1 / zoom, 0, x + middle], [0, 1 / zoom, y + middle], [0, 0, 1]])
    first, _ = _view(pair.subject, to_subject[:2], size)
    second, inside = _view(pair.reference, transform @ to_subject, size)
    return first, second, inside, to_subject[:2]


def _view(image: Grey, to_image: Affine, size: tuple[int, int]) -> tuple[Plane, Mask]:
    """Resample an image into a view of `size`, and say which of the view's pixels lie inside it."""
    x, y, width, height = _box_around(_moved(_corners((0, 0, *size)), to_image), 4, image.shape)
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
    return float(np.sqrt(abs(np.linalg.det(transform[:, :2]))))


def _corners(box: Box) -> NDArray[np.float32]:
    x, y, width, height = box
    return np.array([(i, j) for i in (x, x + width - 1) for j in (y, y + height - 1)], np.float32)


def _moved(points: NDArray[np.float32], transform: Affine) -> NDArray[np.float32]:
    return (points @ transform[:, :2].T + transform[:, 2]).astype(np.float32)


def _box_around(points: NDArray[np.float32], margin: float, shape: tuple[int, ...]) -> Box:
    """The pixels of an image within a margin of the points' bounds. Never empty."""
    last = np.array(shape[::-1]) - 1
    left, top = np.clip(np.rint(points.min(axis=0) - margin), 0, last)
    right, bottom = np.clip(np.rint(points.max(axis=0) + margin), 0, last)
    return int(left), int(top), int(right - left) + 1, int(bottom - top) + 1
