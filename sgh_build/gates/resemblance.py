"""Whether images show the same tissue as a rejected one."""

from collections.abc import Iterator

import cv2
import numpy as np

from sgh_build.base.files.png import resize
from sgh_build.instruments.pixels import Grey, to_grey
from sgh_build.parts.interfaces import Reference, Rgb, Subject
from sgh_build.parts.turns import TURNS, turned
from sgh_build.screens import REGIONS

_INVISIBLE_LEVELS = 2
"""A mean difference, or a spread, of so few levels out of 255 cannot be seen."""
_MIN_SCREENED_SHARE = 0.8
_THUMBNAIL_PX = 128
_MIN_CORRELATION = 0.8


class Resemblance:
    """Compares images with one rejected image. Each verdict depends on that pair alone."""

    def __init__(self, rejected: Rgb, um_per_px: float) -> None:
        self._rejected = rejected
        self._screen = REGIONS.create(REGIONS.parameters(), um_per_px)
        self._references = [Reference("rejected", "", lambda: rejected, self._screen.describe(rejected))]
        self._prepared = dict(self._screen.prepare(self._references))

    def is_twin(self, rgb: Rgb) -> bool:
        """Return whether an image is nearly identical, or the copy screen calls it a copy.

        An image that is too small or flat for that screen to search is compared at a low resolution instead.
        """
        if rgb.shape == self._rejected.shape and cv2.absdiff(rgb, self._rejected).mean() <= _INVISIBLE_LEVELS:
            return True
        [screened] = self._screen.search([Subject(lambda: rgb)], self._references, self._prepared)
        if any(match.copy for match in screened.matches):
            return True
        return screened.screened_share < _MIN_SCREENED_SHARE and _thumbnails_match(rgb, self._rejected)


def _thumbnails_match(first: Rgb, second: Rgb) -> bool:
    """Whether the middle of one is found in the other, in any flip or quarter turn, at a low resolution."""
    one, other = _thumbnail(first), _thumbnail(second)
    if max(one.std(), other.std()) <= _INVISIBLE_LEVELS:
        return True
    margin = len(one) // 6
    # A middle with nothing in it would match anywhere.
    middle = one[margin : len(one) - margin, margin : len(one) - margin]
    sought = middle if middle.std() > _INVISIBLE_LEVELS else one
    return bool(sought.std()) and any(
        cv2.matchTemplate(other, view, cv2.TM_CCOEFF_NORMED).max() >= _MIN_CORRELATION
        for view in _flips_and_turns(sought)
    )


def _thumbnail(rgb: Rgb) -> Grey:
    return to_grey(resize(rgb, _THUMBNAIL_PX, _THUMBNAIL_PX))


def _flips_and_turns(grey: Grey) -> Iterator[Grey]:
    return (np.ascontiguousarray(turned(grey, turn)) for turn in range(TURNS))
