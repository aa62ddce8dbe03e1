"""Whether images show the same tissue as a rejected one."""

from collections.abc import Iterator

import cv2
import numpy as np

from sgh_build.base.files.png import resize
from sgh_build.parts.interfaces import Reference, Rgb, Subject
from sgh_build.screens import REGIONS
from sgh_build.screens.copy_confirmation import Grey, to_grey

_UNSEEN_LEVELS = 2
"""A mean difference, or a spread, of so few levels out of 255 cannot be seen."""
_LEAST_SEARCHED = 0.8
_OUTLINE_PX = 128
_OUTLINE_CORRELATION = 0.8


class Resemblance:
    """Holds images against one rejected image. No verdict depends on which others are asked about."""

    def __init__(self, rejected: Rgb, um_per_px: float) -> None:
        self._rejected = rejected
        self._screen = REGIONS.create(REGIONS.parameters(), um_per_px)
        self._references = [Reference("rejected", "", lambda: rejected, self._screen.describe(rejected))]
        self._prepared = self._screen.prepare(self._references)

    def is_twin(self, rgb: Rgb) -> bool:
        """By the copy screen's standard, or by outline where the image is too small or flat for that."""
        if rgb.shape == self._rejected.shape and cv2.absdiff(rgb, self._rejected).mean() <= _UNSEEN_LEVELS:
            return True
        [screened] = self._screen.search([Subject(lambda: rgb)], self._references, self._prepared)
        if any(match.copy for match in screened.matches):
            return True
        return screened.screened_share < _LEAST_SEARCHED and _share_an_outline(rgb, self._rejected)


def _share_an_outline(first: Rgb, second: Rgb) -> bool:
    """Whether the middle of one is found in the other, in any flip or quarter turn, at a low resolution."""
    one, other = _outline(first), _outline(second)
    if max(one.std(), other.std()) <= _UNSEEN_LEVELS:
        return True
    margin = len(one) // 6
    # A middle with nothing in it would match anywhere.
    middle = one[margin : len(one) - margin, margin : len(one) - margin]
    sought = middle if middle.std() > _UNSEEN_LEVELS else one
    return bool(sought.std()) and any(
        cv2.matchTemplate(other, view, cv2.TM_CCOEFF_NORMED).max() >= _OUTLINE_CORRELATION
        for view in _views(sought)
    )


def _outline(rgb: Rgb) -> Grey:
    return to_grey(resize(rgb, _OUTLINE_PX, _OUTLINE_PX))


def _views(grey: Grey) -> Iterator[Grey]:
    for side in (grey, grey.T):
        yield from (np.ascontiguousarray(np.rot90(side, turns)) for turns in range(4))
