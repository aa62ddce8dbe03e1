"""Whether images show the same tissue as a rejected one."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import cv2
import numpy as np

from sgh_build.base.files.png import resize
from sgh_build.instruments.pixels import Grey, to_grey
from sgh_build.parts.interfaces import Arrays, Reference, Rgb, Screen, Screened, Subject
from sgh_build.parts.turns import TURNS, turned
from sgh_build.screens import REGIONS
from sgh_build.screens.copy_confirmation import detailed_share

_INVISIBLE_LEVELS = 2
"""A mean difference, or a spread, of so few levels out of 255 cannot be seen."""
_MIN_SCREENED_SHARE = 0.8
_THUMBNAIL_PX = 128
_MIN_CORRELATION = 0.8
GROUP_SIZE = 16
"""For an `ImageGroup`. In a larger one, the leads to other images crowd out that to a small shared patch."""
_SUSPECT_SCORE = 0.3
"""Unrelated tissue seldom reaches it, and no copy is confirmed under 0.55."""


class Resemblance:
    """Compares images with one rejected image, one by one."""

    def __init__(self, rejected: Rgb, um_per_px: float) -> None:
        self.rejected = rejected
        self._screen = REGIONS.create(REGIONS.parameters(), um_per_px)
        self._references = [_reference(self._screen, "rejected", rejected)]
        self._prepared = dict(self._screen.prepare(self._references))

    def is_twin(self, rgb: Rgb) -> bool:
        """Return whether an image is nearly identical, or the copy screen calls it a copy.

        An image that is too small or flat for that screen to search is compared at a low resolution instead.
        """
        if _look_alike(rgb, self.rejected):
            return True
        [screened] = self._screen.search([Subject(lambda: rgb)], self._references, self._prepared)
        if any(match.copy for match in screened.matches):
            return True
        return screened.screened_share < _MIN_SCREENED_SHARE and _thumbnails_match(rgb, self.rejected)


class ImageGroup:
    """Some images, by pixel digest, with one index that spares comparing each with every rejected image."""

    def __init__(self, images: Mapping[str, Rgb], um_per_px: float) -> None:
        self._images = images
        self._screen = REGIONS.create(REGIONS.parameters(), um_per_px)

    def twins(self, pixels: str, resemblance: Resemblance, among: Collection[str]) -> set[str]:
        """Return those `among` its images that are twins of the rejected image with the digest `pixels`."""
        others, copies = set(among) - {pixels}, set()
        if len(others) > 1:
            subject = Subject(lambda: resemblance.rejected, itself=pixels)
            [screened] = self._screen.search([subject], self._references, self._prepared)
            copies = others & {match.reference for match in screened.matches}
            others &= self._suspects(resemblance.rejected, screened) - copies
        return copies | {name for name in others if resemblance.is_twin(self._images[name])}

    def _suspects(self, rejected: Rgb, screened: Screened) -> set[str]:
        """Return the images that are worth comparing, given the search for a rejected image among them."""
        if screened.matches:  # A search names only a few images for each place, so they may hide more.
            return set(self._images)
        unsearched = self._with_little_detail if screened.screened_share else self._images
        return {
            *(match.reference for match in screened.nearest if match.score >= _SUSPECT_SCORE),
            *(name for name, rgb in self._images.items() if _look_alike(rgb, rejected)),
            *(name for name in unsearched if _thumbnails_match(self._images[name], rejected)),
        }

    @cached_property
    def _references(self) -> list[Reference]:
        return [_reference(self._screen, name, rgb) for name, rgb in self._images.items()]

    @cached_property
    def _prepared(self) -> Arrays:
        return dict(self._screen.prepare(self._references))

    @cached_property
    def _with_little_detail(self) -> list[str]:
        shares = {name: detailed_share(to_grey(rgb)) for name, rgb in self._images.items()}
        return [name for name, share in shares.items() if share < _MIN_SCREENED_SHARE]


def _reference(screen: Screen, name: str, rgb: Rgb) -> Reference:
    return Reference(name, "", lambda: rgb, screen.describe(rgb))


def _look_alike(first: Rgb, second: Rgb) -> bool:
    """Whether two images differ too little for anyone to see."""
    return (
        first.shape == second.shape and cv2.norm(first, second, cv2.NORM_L1) <= _INVISIBLE_LEVELS * first.size
    )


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
