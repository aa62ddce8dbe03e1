"""Stain densities relative to the field's own darkest pixels, so that fading changes none of them.

Fading toward white multiplies each channel's distance from white, its *ink*, by one factor. Dividing by the
ink of the darkest pixels removes that factor before any logarithm or threshold sees it.

Planes are 16-bit integers, because OpenCV blurs those to the same bits on every CPU.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import Floats, gaussian_blur
from sgh_build.instruments.segmentation.view import VIEW_UM
from sgh_build.parts.interfaces import Rgb

Fixed: TypeAlias = NDArray[np.uint16]
"""A plane in fixed point, in which `UNIT` stands for 1."""

UNIT = 8192
_DARKEST_SHARE = 0.01
_DARKEST_INK = 0.89
"""Where the darkest pixels are put, on a scale from white at 0 to black at 1."""
_FAINTEST_INK = 60
"""In 8-bit levels. A field with nothing darker is not stretched further, which would make nuclei of noise."""
_MIN_TRANSMISSION = 0.05

_BLOT_UM = 16
"""No nucleus fills a square this wide. What does so in dark ink is a pen mark, a fold or a black border."""
_BLOT_INK, _FAINTEST_BLOT = 0.7, 100
"""How dark in red: as a share of the darkest pixels' ink, and in 8-bit levels."""
_MAX_BLOT_SHARE = 0.9

_STAINED_DENSITY = 0.25
_PINKEST_SHARES = (0.05, 0.25)
_EOSIN_RATIO_RANGE = (0.25, 0.8)
"""Red over green density of a field's pinkest tissue. Blood lies below the range, and pure nuclei above."""
_EOSIN_REMOVED = 1.1
_MOST_NUCLEAR_REMOVED = 0.8
"""Where nuclei and cytoplasm have nearly one hue, removing all the eosin would remove the nuclei too."""
_LOWEST_NUCLEAR_RATIO = 0.6
"""Darkest pixels that are pinker than this are not nuclei."""

_GRAIN_UM = 0.35
_DETAIL_UM = (0.5, 1.0)
_USUAL_SHARPNESS = 0.74
"""The detail that the first of those blurs removes, over what the second then removes, in the median scan."""
_SHARPENING = 2.0
"""How strongly a field is drawn toward that. More would also even out what differs between tissues."""
_NUCLEAR_PERCENTILE = 99.5
_FAINTEST_NUCLEI = 0.4
"""A field with less haematoxylin than this has few or no nuclei, and is not stretched further."""
_TOE, _GAMMA = 0.2, 0.55
"""The curve that lets a pale nucleus have nearly as strong an edge as a dark one."""
ZERO = 2.0
"""Added to a signed plane so that it fits in unsigned integers."""


@dataclass(frozen=True)
class Stains:
    """A view's haematoxylin, and the scale of its stains."""

    haematoxylin: Fixed
    """Shaped as the view. Divided by `UNIT`, less `ZERO`, it is about 0 in glass and 1 in dark nuclei."""
    darkest_ink: float
    """The green ink of the darkest pixels, in 8-bit levels."""

    def density(self) -> Floats:
        """Return the relative optical density of each of the 256 levels."""
        return _density(self.darkest_ink)


def separate(view: Rgb) -> Stains:
    """Separate the haematoxylin from a view: height × width × 3, uint8, at `VIEW_UM` µm/px."""
    red, green, _ = cv2.split(view)
    clean = _clear_of_blots(red[::2, ::2])
    darkest_ink = max(255 - darkest_level(green[::2, ::2][clean]), _FAINTEST_INK)
    density = _density(darkest_ink)
    sample = density[view[::4, ::4][clean[::2, ::2]]]
    eosin = _eosin_in_red(sample[:, 0], sample[:, 1])
    grainy = cv2.subtract(cv2.LUT(red, fixed(density + ZERO)), cv2.LUT(green, fixed(eosin * density)))
    plane = _refocused(gaussian_blur(np.asarray(grainy), _GRAIN_UM / VIEW_UM))
    nuclear = float(np.percentile(plane[::2, ::2][clean], _NUCLEAR_PERCENTILE)) / UNIT - ZERO
    return Stains(_curved(plane, max(nuclear, _FAINTEST_NUCLEI)), darkest_ink)


def fixed(values: Any) -> Fixed:
    """Convert values from 0 to 8 to fixed point."""
    return np.asarray(np.clip(np.rint(values * UNIT), 0, 65535), np.uint16)


def ramp(values: Any, low: float, high: float) -> Floats:
    """Map values linearly to 0 at `low` and 1 at `high`, and clip them there.

    Unlike a threshold, a ramp turns a small change into a small change.
    """
    return np.asarray(np.minimum(np.maximum((values - low) / (high - low), 0.0), 1.0))


def darkest_level(levels: NDArray[Any]) -> float:
    """Return the mean of the darkest 1% of uint8 levels. It follows fading more finely than a percentile."""
    wanted = _DARKEST_SHARE * levels.size
    below = np.cumsum(np.bincount(levels.ravel(), minlength=256))
    return float(np.maximum(wanted - below, 0).sum() / wanted)


def _clear_of_blots(red: NDArray[Any]) -> NDArray[np.bool_]:
    """Return the pixels, at 1 µm/px, that may set the stains' scale. A blot would make nuclei look faint."""
    dark = red <= 255 - max(_BLOT_INK * (255 - darkest_level(red)), _FAINTEST_BLOT)
    square = np.ones((_BLOT_UM + 1, _BLOT_UM + 1), np.uint8)
    # The second dilation takes in the blot's ragged rim.
    clean = cv2.dilate(cv2.erode(dark.view(np.uint8), square), square, iterations=2) == 0
    return np.asarray(clean | (np.count_nonzero(~clean) > _MAX_BLOT_SHARE * clean.size))


def _density(darkest_ink: float) -> Floats:
    ink = (255 - np.arange(256)) * _DARKEST_INK / darkest_ink
    # Rounded, since the last bit of a logarithm depends on the CPU.
    return np.asarray(np.round(-np.log(np.maximum(1 - ink, _MIN_TRANSMISSION)), 6))


def _eosin_in_red(red: Floats, green: Floats) -> float:
    """Return how much of the green density to take from the red, so that haematoxylin alone is left."""
    stained = green > _STAINED_DENSITY
    if not stained.any():
        return 0.0
    red, green = red[stained], green[stained]
    ratios = red / green
    pinkest = np.clip(_mean_between(ratios, *_PINKEST_SHARES), *_EOSIN_RATIO_RANGE)
    nuclear = max(_mean_between(ratios[red >= np.percentile(red, 98)], 0.25, 0.75), _LOWEST_NUCLEAR_RATIO)
    return float(min(_EOSIN_REMOVED * pinkest, _MOST_NUCLEAR_REMOVED * nuclear))


def _mean_between(values: Floats, low: float, high: float) -> float:
    """Return the mean of the values between two quantiles, which is smoother than either quantile."""
    return round(float(np.sort(values)[int(low * len(values)) : int(high * len(values)) + 1].mean()), 6)


def _refocused(plane: Fixed) -> Fixed:
    """Sharpen a soft plane or soften a crisp one, since a steeper edge makes a surer nucleus."""
    soft = gaussian_blur(plane, _DETAIL_UM[0] / VIEW_UM)
    softer = gaussian_blur(soft, _DETAIL_UM[1] / VIEW_UM)
    fine, coarse = (int(cv2.absdiff(*pair)[::2, ::2].sum()) + 1 for pair in ((plane, soft), (soft, softer)))
    amount = min(max(_SHARPENING * (_USUAL_SHARPNESS * coarse / fine - 1), -1), 1)
    # In whole 256ths, since OpenCV's weighted sum rounds by the CPU.
    change = np.subtract(plane, soft, dtype=np.int32) * round(256 * amount) >> 8
    return np.asarray(np.clip(plane + change, 0, 65535), np.uint16)


def _curved(plane: Fixed, nuclear: float) -> Fixed:
    """Take the level `nuclear` of a plane to 1, along the curve of `_TOE` and `_GAMMA`."""
    lowest = plane.min()
    level = (np.arange(int(lowest), int(plane.max()) + 1) / UNIT - ZERO) / nuclear
    bent = np.maximum(level + _TOE, 0) ** _GAMMA - _TOE**_GAMMA
    table = fixed(bent / ((1 + _TOE) ** _GAMMA - _TOE**_GAMMA) + ZERO)
    return np.asarray(table.take(plane - lowest), np.uint16)
