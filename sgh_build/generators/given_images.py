"""Reads the pictures and label maps that a user or their program supplies, and holds them to the canvas."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.errors import BadInput
from sgh_build.base.files.images import read_image, read_label_map
from sgh_build.parts.interfaces import LabelMap, Rgb, Tissue


def given_picture(path: Path, width: int, height: int) -> Rgb:
    """Return a picture of exactly this size, or raise `BadInput`."""
    return _on_canvas(read_image(path).rgb, path, width, height)


def given_label_map(path: Path, width: int, height: int) -> LabelMap:
    """Return a label map of exactly this size in which every value is a `Tissue`, or raise `BadInput`."""
    label_map = _on_canvas(read_label_map(path), path, width, height)
    if (highest := label_map.max()) > max(Tissue):
        meanings = ", ".join(f"{tissue.value} {tissue.name.lower().replace('_', ' ')}" for tissue in Tissue)
        raise BadInput(f"{path}: it has the value {highest}, which names no tissue. Use {meanings}.")
    return label_map


def _on_canvas(pixels: NDArray[np.uint8], path: Path, width: int, height: int) -> NDArray[np.uint8]:
    if pixels.shape[:2] != (height, width):
        raise BadInput(
            f"{path}: it is {pixels.shape[1]}×{pixels.shape[0]} px, but the canvas is {width}×{height}. "
            "Make it at the canvas's size."
        )
    return pixels
