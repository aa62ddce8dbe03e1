"""Follows a lead on the pixels: lays the reference over the subject, and sees how far they agree."""

from dataclasses import replace
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Box, Match
from sgh_build.screens.confirmation import Agreement, Grey, Plane, blur, compare
from sgh_build.screens.regions.leads import Affine, Lead, nearest_turn

MARGIN = 112
"""How far beyond its landmarks a lead is compared: one landmark may be in the corner of a 128-px patch."""


def follow(lead: Lead, subject: Grey, reference: Grey, name: str) -> Match:
    """The lead's best alignment, and whether it is a copy."""
    tried = []
    for transform in lead.transforms:
        agreement = _agreement(lead.points, transform, subject, reference)
        tried.append(
            Match(
                reference=name,
                score=round(agreement.score, 3),
                candidate_box=agreement.box,
                reference_box=_box_around(_moved(_corners(agreement.box), transform), 0, reference),
                copy=agreement.copy,
                fails=agreement.copy,
                turn=nearest_turn(transform),
            )
        )
    return max(tried, key=lambda match: (match.copy, match.copy and area(match.candidate_box), match.score))


def area(box: Box) -> int:
    return box[2] * box[3]


def _agreement(points: NDArray[np.float32], transform: Affine, subject: Grey, reference: Grey) -> Agreement:
    """Compare at the size of whichever image shows the tissue smaller, since only that detail is in both."""
    zoom = min(1.0, _scale(transform))
    x, y, width, height = _box_around(points, MARGIN / zoom, subject)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    to_subject = np.array([[1 / zoom, 0, x], [0, 1 / zoom, y], [0, 0, 1]])
    first, _ = _view(subject, to_subject[:2], size)
    second, inside = _view(reference, transform @ to_subject, size)
    agreement = compare(first, second, inside)
    return replace(agreement, box=_box_around(_moved(_corners(agreement.box), to_subject[:2]), 0, subject))


def _view(image: Grey, to_image: Affine, size: tuple[int, int]) -> tuple[Plane, NDArray[np.bool_]]:
    """Resample an image into a view of `size`, and say which of the view's pixels lie inside it."""
    x, y, width, height = _box_around(_moved(_corners((0, 0, *size)), to_image), 4, image)
    part = image[y : y + height, x : x + width].astype(np.float32)
    if (shrink := _scale(to_image)) > 1.2:
        part = blur(part, 0.4 * shrink)
    to_part = to_image - [[0, 0, x], [0, 0, y]]
    view = cv2.warpAffine(
        part, to_part, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    inside = cv2.warpAffine(
        np.ones(part.shape, np.uint8), to_part, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    )
    return cast(Plane, view), inside > 0


def _scale(transform: Affine) -> float:
    return float(np.hypot(*transform[0, :2]))


def _corners(box: Box) -> NDArray[np.float32]:
    x, y, width, height = box
    return np.array([(i, j) for i in (x, x + width - 1) for j in (y, y + height - 1)], np.float32)


def _moved(points: NDArray[np.float32], transform: Affine) -> NDArray[np.float32]:
    return (points @ transform[:, :2].T + transform[:, 2]).astype(np.float32)


def _box_around(points: NDArray[np.float32], margin: float, image: Grey) -> Box:
    """The pixels of an image within a margin of the points' bounds. Never empty."""
    last = np.array(image.shape[::-1]) - 1
    left, top = np.clip(np.rint(points.min(axis=0) - margin), 0, last)
    right, bottom = np.clip(np.rint(points.max(axis=0) + margin), 0, last)
    return int(left), int(top), int(right - left) + 1, int(bottom - top) + 1
