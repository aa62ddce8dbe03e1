"""Brings two views that are roughly aligned closer, by their pixels."""

from typing import cast

import cv2
import numpy as np

from sgh_build.parts.interfaces import Box
from sgh_build.screens.confirmation import Grey, Mask, Plane, blur
from sgh_build.screens.regions.leads import Affine

LEAST_SIDE = 96
"""A narrower view, in pixels, is too small to tell a warp from a likeness."""
STIFFNESS = 4.0
"""The Gaussian that smooths the flow, in pixels. A freer flow would bend one nucleus into another."""
CONTRAST_SIGMA = 12.0
ROUNDS, LEAST_GAIN = 12, 1e-3
MOST_CORRECTION = 0.3
"""A larger change of scale or direction means that the fit has run away."""


def correction(first: Plane, second: Plane, box: Box) -> Affine | None:
    """The small affine map from the first view to the second that best aligns a box, if there is one."""
    x, y, width, height = box
    start = np.array([[1, 0, x], [0, 1, y]], np.float32)
    until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, ROUNDS, LEAST_GAIN
    try:
        _, fit = cv2.findTransformECC(
            first[y : y + height, x : x + width], second, start, cv2.MOTION_AFFINE, until
        )
    except cv2.error:  # OpenCV's way to say that it does not converge.
        return None
    if not np.linalg.norm(fit[:, :2] - np.eye(2)) <= MOST_CORRECTION:
        return None
    return np.asarray(fit @ np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]]), np.float64)


def bent_onto(first: Plane, second: Plane, inside: Mask) -> tuple[Plane, Mask]:
    """The second view and its mask, moved along the optical flow that best lays it on the first."""
    if min(first.shape) < LEAST_SIDE:
        return second, inside
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    still = np.zeros((*first.shape, 2), np.float32)
    flow = blur(cast(Plane, finder.calc(_evened(first), _evened(second), still)), STIFFNESS)
    flow[..., 0] += np.arange(first.shape[1])
    flow[..., 1] += np.arange(first.shape[0])[:, None]
    bent = cv2.remap(second, flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cast(Plane, bent), cv2.remap(inside.astype(np.uint8), flow, None, cv2.INTER_NEAREST) > 0


def _evened(view: Plane) -> Grey:
    """At one brightness and contrast throughout, since optical flow assumes that neither has changed."""
    detail = view - blur(view, CONTRAST_SIGMA)
    contrast = np.sqrt(blur(detail * detail, CONTRAST_SIGMA) + 1)
    return np.clip(128 + 48 * detail / contrast, 0, 255).astype(np.uint8)
