"""Undoes a smooth warp between two views that are roughly aligned."""

from typing import cast

import cv2
import numpy as np

from sgh_build.screens.confirmation import Grey, Mask, Plane, blur

LEAST_SIDE = 96
"""A narrower view, in pixels, is too small to tell a warp from a likeness."""
STIFFNESS = 4.0
"""The Gaussian that smooths the flow, in pixels. A freer flow would bend one nucleus into another."""
CONTRAST_SIGMA = 12.0


def bent_onto(first: Plane, second: Plane, inside: Mask) -> tuple[Plane, Mask]:
    """The second view and its mask, moved along the optical flow that best lays it on the first."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = blur(finder.calc(_evened(first), _evened(second), None), STIFFNESS)
    flow[..., 0] += np.arange(first.shape[1])
    flow[..., 1] += np.arange(first.shape[0])[:, None]
    bent = cv2.remap(second, flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cast(Plane, bent), cv2.remap(inside.astype(np.uint8), flow, None, cv2.INTER_NEAREST) > 0


def _evened(view: Plane) -> Grey:
    """At one brightness and contrast throughout, since optical flow assumes that neither has changed."""
    detail = view - blur(view, CONTRAST_SIGMA)
    contrast = np.sqrt(blur(detail * detail, CONTRAST_SIGMA) + 1)
    return np.clip(128 + 48 * detail / contrast, 0, 255).astype(np.uint8)
