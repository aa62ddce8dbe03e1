"""Operations on decoded pixels whose results are recorded, and so must be the same everywhere."""

import hashlib
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from sgh_build.errors import BadInput

Pixels = NDArray[np.uint8]

MAX_PIXELS = 80_000_000
"""240 MB as RGB, and nearly ten canvases of 4096×2048."""


def check_pixel_count(width: int, height: int, subject: str, *, way_out: str) -> None:
    if width * height > MAX_PIXELS:
        raise BadInput(f"{subject} {width}×{height} pixels, over the limit of {MAX_PIXELS:,}. {way_out}")


def pixel_digest(rgb: NDArray[Any]) -> str:
    """SHA-256 of the shape as text (`2048x4096x3` and a line feed), then the samples row by row."""
    digest = hashlib.sha256(("x".join(map(str, rgb.shape)) + "\n").encode())
    digest.update(np.ascontiguousarray(rgb).data)
    return digest.hexdigest()


def rescale(rgb: Pixels, from_um_per_px: float, to_um_per_px: float) -> Pixels:
    """The same tissue at another scale. Equal scales give back the array itself."""
    factor = from_um_per_px / to_um_per_px
    height, width = (max(1, round(side * factor)) for side in rgb.shape[:2])
    check_pixel_count(
        width,
        height,
        f"Taking an image from {from_um_per_px:g} to {to_um_per_px:g} µm/px would give",
        way_out="Check its um_per_px, or cut it into smaller fields.",
    )
    return resize(rgb, width, height)


def resize(rgb: Pixels, width: int, height: int) -> Pixels:
    """Lanczos resampling with antialiasing. Pillow does it in integers, so the CPU cannot change a pixel."""
    if rgb.shape[:2] == (height, width):
        return rgb
    return np.array(PIL.Image.fromarray(rgb).resize((width, height), PIL.Image.Resampling.LANCZOS))


def on_white(with_alpha: Pixels) -> Pixels:
    """Composite H×W×(C+1) with straight alpha onto white, the colour of a slide with nothing on it."""
    colour, alpha = with_alpha[..., :-1], with_alpha[..., -1:]
    if alpha.min() == 255:
        return np.ascontiguousarray(colour)
    ink = (255 - colour).astype(np.uint16) * alpha
    return np.asarray(255 - (ink + 127) // 255, np.uint8)
