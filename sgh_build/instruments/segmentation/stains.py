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

from sgh_build.instruments.segmentation.view import VIEW_UM
from sgh_build.parts.interfaces import Rgb

Fixed: TypeAlias = NDArray[np.uint16]
"""A plane in fixed point, `UNIT` to 1."""
Floats: TypeAlias = NDArray[np.float64]

UNIT = 8192
DARKEST_SHARE = 0.01
DARKEST_INK = 0.89
"""Where the darkest pixels are put, on a scale from white at 0 to black at 1."""
FAINTEST_INK = 60
"""In 8-bit levels. A field with nothing darker is not stretched further, which would make nuclei of noise."""
MIN_TRANSMISSION = 0.05

BLOT_UM = 16
"""No nucleus fills a square this wide. What does so in dark ink is a pen mark, a fold or a black border."""
BLOT_INK, FAINTEST_BLOT = 0.7, 100
"""How dark in red: as a share of the darkest pixels' ink, and in 8-bit levels."""
MAX_BLOT_SHARE = 0.9

STAINED_DENSITY = 0.25
PINKEST_SHARES = (0.05, 0.25)
EOSIN_RATIO_RANGE = (0.25, 0.8)
"""Red over green density of a field's pinkest tissue. Blood lies below the range, and pure nuclei above."""
EOSIN_REMOVED = 1.1
MOST_NUCLEAR_REMOVED = 0.8
"""Where nuclei and cytoplasm have nearly one hue, removing all the eosin would remove the nuclei too."""
LOWEST_NUCLEAR_RATIO = 0.6
"""Darkest pixels that are pinker than this are not nuclei."""

GRAIN_UM = 0.35
DETAIL_UM = (0.5, 1.0)
USUAL_SHARPNESS = 0.74
"""The detail that the first of those blurs removes, over what the second then removes, in the median scan."""
SHARPENING = 2.0
"""How strongly a field is drawn toward that. More would also even out what differs between tissues."""
NUCLEAR_PERCENTILE = 99.5
FAINTEST_NUCLEI = 0.4
"""A field with less haematoxylin than this has few or no nuclei, and is not stretched further."""
TOE, GAMMA = 0.2, 0.55
"""The curve that lets a pale nucleus have nearly as strong an edge as a dark one."""
ZERO = 2.0
"""Added to a signed plane so that it fits in unsigned integers."""


@dataclass(frozen=True)
class Stains:
    haematoxylin: Fixed
    """Less `ZERO`: about 0 in cytoplasm and glass, and 1 in the darkest nuclei."""
    darkest_ink: float
    """The green ink of the darkest pixels, in 8-bit levels."""

    def density(self) -> Floats:
        """The relative optical density of each 8-bit level."""
        return _density(self.darkest_ink)


def separate(view: Rgb) -> Stains:
    red, green, _ = cv2.split(view)
    clean = _clear_of_blots(red[::2, ::2])
    darkest_ink = max(255 - darkest_level(green[::2, ::2][clean]), FAINTEST_INK)
    density = _density(darkest_ink)
    sample = density[view[::4, ::4][clean[::2, ::2]]]
    eosin = _eosin_in_red(sample[:, 0], sample[:, 1])
    grainy = cv2.subtract(cv2.LUT(red, fixed(density + ZERO)), cv2.LUT(green, fixed(eosin * density)))
    plane = _refocused(blurred(grainy, GRAIN_UM / VIEW_UM))
    nuclear = float(np.percentile(plane[::2, ::2][clean], NUCLEAR_PERCENTILE)) / UNIT - ZERO
    return Stains(_curve(max(nuclear, FAINTEST_NUCLEI)).take(plane), darkest_ink)


def fixed(values: Any) -> Fixed:
    return np.asarray(np.clip(np.rint(values * UNIT), 0, 65535), np.uint16)


def blurred(plane: NDArray[Any], sigma_px: float) -> NDArray[Any]:
    side = 2 * round(3 * sigma_px) + 1
    return cv2.GaussianBlur(plane, (side, side), sigma_px)


def ramp(values: Any, low: float, high: float) -> Floats:
    """0 up to `low` and 1 from `high`. Unlike a threshold, it turns a small change into a small change."""
    return np.asarray(np.minimum(np.maximum((values - low) / (high - low), 0.0), 1.0))


def darkest_level(levels: NDArray[Any]) -> float:
    """The mean of the darkest pixels, which follows fading more finely than a percentile's whole levels."""
    wanted = DARKEST_SHARE * levels.size
    below = np.cumsum(np.bincount(levels.ravel(), minlength=256))
    return float(np.maximum(wanted - below, 0).sum() / wanted)


def _clear_of_blots(red: NDArray[Any]) -> NDArray[np.bool_]:
    """The pixels, at 1 µm, that may set the scale of the stains. Beside a blot, nuclei would look faint."""
    dark = red <= 255 - max(BLOT_INK * (255 - darkest_level(red)), FAINTEST_BLOT)
    square = np.ones((BLOT_UM + 1, BLOT_UM + 1), np.uint8)
    # The second dilation takes in the blot's ragged rim.
    clean = cv2.dilate(cv2.erode(dark.view(np.uint8), square), square, iterations=2) == 0
    return np.asarray(clean | (np.count_nonzero(~clean) > MAX_BLOT_SHARE * clean.size))


def _density(darkest_ink: float) -> Floats:
    ink = (255 - np.arange(256)) * DARKEST_INK / darkest_ink
    # Rounded, since the last bit of a logarithm depends on the CPU.
    return np.asarray(np.round(-np.log(np.maximum(1 - ink, MIN_TRANSMISSION)), 6))


def _eosin_in_red(red: Floats, green: Floats) -> float:
    """How much of the green density to take from the red, so that haematoxylin alone is left."""
    stained = green > STAINED_DENSITY
    if not stained.any():
        return 0.0
    red, green = red[stained], green[stained]
    ratios = red / green
    pinkest = np.clip(_mean_between(ratios, *PINKEST_SHARES), *EOSIN_RATIO_RANGE)
    nuclear = max(_mean_between(ratios[red >= np.percentile(red, 98)], 0.25, 0.75), LOWEST_NUCLEAR_RATIO)
    return float(min(EOSIN_REMOVED * pinkest, MOST_NUCLEAR_REMOVED * nuclear))


def _mean_between(values: Floats, low: float, high: float) -> float:
    """Of the values between two quantiles. It does not jump from one 8-bit level to the next as they do."""
    return round(float(np.sort(values)[int(low * len(values)) : int(high * len(values)) + 1].mean()), 6)


def _refocused(plane: Fixed) -> Fixed:
    """A soft plane sharpened or a crisp one softened, since a steeper edge makes a surer nucleus."""
    soft = blurred(plane, DETAIL_UM[0] / VIEW_UM)
    softer = blurred(soft, DETAIL_UM[1] / VIEW_UM)
    fine, coarse = (int(cv2.absdiff(*pair)[::2, ::2].sum()) + 1 for pair in ((plane, soft), (soft, softer)))
    amount = min(max(SHARPENING * (USUAL_SHARPNESS * coarse / fine - 1), -1), 1)
    # In whole 256ths, since OpenCV's weighted sum rounds by the CPU.
    change = np.subtract(plane, soft, dtype=np.int32) * round(256 * amount) >> 8
    return np.asarray(np.clip(plane + change, 0, 65535), np.uint16)


def _curve(nuclear: float) -> Fixed:
    level = (np.arange(65536) / UNIT - ZERO) / nuclear
    bent = np.maximum(level + TOE, 0) ** GAMMA - TOE**GAMMA
    return fixed(bent / ((1 + TOE) ** GAMMA - TOE**GAMMA) + ZERO)
