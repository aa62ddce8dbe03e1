"""The scale that an image file states about itself."""

import re

from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import (
    IMAGEDESCRIPTION,
    RESOLUTION_UNIT,
    X_RESOLUTION,
    Y_RESOLUTION,
    TiffImageFile,
)

from sgh_build.files.scale import UM_PER_UNIT, plausible_scale

_TIFF_UNITS = {2: "inch", 3: "centimeter"}
_TIFF_DEFAULT_UNIT = 2
_APERIO = re.compile(r"Aperio.*\|MPP = ([0-9]*\.?[0-9]+)", re.DOTALL)
_IMAGEJ_MICRONS = re.compile(r"ImageJ=.*\nunit=(?:microns?|um|µm|\\u00B5m)$", re.DOTALL | re.MULTILINE)


def stated_scale(image: ImageFile) -> float | None:
    """Micrometres per pixel, if the file states a value that a microscope could have given."""
    try:
        if isinstance(image, TiffImageFile):
            return _tiff_scale(image)
        across, down = image.info["dpi"]
        return plausible_scale(UM_PER_UNIT["inch"] / float(across), UM_PER_UNIT["inch"] / float(down))
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None  # absent, zero or nonsense: the pixels are still good


def _tiff_scale(image: TiffImageFile) -> float | None:
    tags = image.tag_v2
    description = str(tags.get(IMAGEDESCRIPTION, ""))
    if aperio := _APERIO.match(description):
        return plausible_scale(float(aperio[1]), float(aperio[1]))
    if _IMAGEJ_MICRONS.match(description):
        unit = "micron"
    else:
        unit = _TIFF_UNITS[tags.get(RESOLUTION_UNIT, _TIFF_DEFAULT_UNIT)]
    length = UM_PER_UNIT[unit]
    return plausible_scale(length / float(tags[X_RESOLUTION]), length / float(tags[Y_RESOLUTION]))
