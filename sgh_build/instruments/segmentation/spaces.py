"""Finds the pale spaces of a field: glass, lumina and vacuoles."""

import numpy as np

from sgh_build.instruments.segmentation.masks import Mask, grown, opened
from sgh_build.instruments.segmentation.stains import UNIT, Floats, Stains, blurred, fixed, ramp
from sgh_build.instruments.segmentation.view import MAP_UM, VIEW_UM, resampled
from sgh_build.parts.interfaces import Rgb

SMOOTHING_UM = 1.0
GLASS_PERCENTILE = 1
DARKEST_GLASS = 0.15
"""As a share of the darkest ink. A field whose palest pixels are darker than this shows no glass."""
PADDING_RIM_UM = 5.0
"""Pure white is padding or an unscanned area. Neither it nor its blurred rim shows the slide's own glass."""
TISSUE_INK = 0.12
"""Pixels this far beyond the glass set the tissue's typical ink."""
PALE_RANGE = (0.42, 0.28)
"""From tissue to pale, as a share of the way from the glass to the typical tissue."""
THINNEST_SPACE_UM = 2.0
"""A radius. Narrower clefts belong to the tissue around them."""


def paleness(view: Rgb, stains: Stains) -> Floats:
    """On the map, from 0 in tissue to 1 in a space, judged against the field's own glass and tissue."""
    levels = fixed((255 - np.arange(256)) / stains.darkest_ink)
    green = resampled(np.ascontiguousarray(view[..., 1]), VIEW_UM, MAP_UM)
    ink = blurred(levels.take(green), SMOOTHING_UM / MAP_UM)
    sample = ink[::2, ::2] / UNIT
    scanned = np.where(grown(ink == 0, PADDING_RIM_UM)[::2, ::2], DARKEST_GLASS, sample)
    glass = min(float(np.percentile(scanned, GLASS_PERCENTILE)), DARKEST_GLASS)
    tissue = sample[sample > glass + TISSUE_INK]
    if not tissue.size:
        return np.ones(ink.shape)
    return ramp((ink / UNIT - glass) / (np.median(tissue) - glass), *PALE_RANGE)


def find_spaces(pale: Floats) -> Mask:
    return opened(pale > 0.5, THINNEST_SPACE_UM)
