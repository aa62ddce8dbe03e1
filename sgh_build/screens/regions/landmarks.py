"""Spots that can be found again in a copy, with samples that turning, flipping and recolouring keep.

A landmark is a peak or a pit of the band-passed image. Faint ones count as much as strong ones, so that every
patch with any texture holds several. The band is sampled on rings around it, from the direction in which
the surroundings brighten.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Self, TypeAlias, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.base.errors import BadInput
from sgh_build.instruments.pixels import Grey, gaussian_blur
from sgh_build.screens.copy_confirmation import Plane

Points: TypeAlias = NDArray[np.complex64]
"""Positions or directions, as x + iy."""

OCTAVE = 4
"""Levels from one scale to twice that. A code survives the 9% by which a copy's scale can lie between two."""
_SHRINK = 2
"""Landmarks are found at half size, where JPEG and blur change little. The lengths below are at that size."""
_FINE_SIGMA, _COARSE_SIGMA = 1.1, 2.2
_DIRECTION_RING = (4 * np.exp(2j * np.pi * np.arange(8) / 8)).astype(np.complex64)
_PEAK_SIDE = 5
_RINGS = ((2.5, 6), (5, 10), (7.5, 14), (10, 18))
"""Radius and number of samples."""
_REACH = round(_RINGS[-1][0])
_OFFSETS = np.concatenate([r * np.exp(2j * np.pi * np.arange(n) / n) for r, n in _RINGS]).astype(np.complex64)
_MIRRORED_OFFSETS = np.abs(_OFFSETS[:, None] - _OFFSETS.conj()).argmin(axis=1)
_PROFILES = np.linalg.qr(np.cos(np.pi / 2 * (_OFFSETS.real[:, None] / _REACH + 1) * np.arange(11)))[0]
"""An orthonormal basis of the samples that change only along the landmark's direction."""
_MOST_STRAIGHT = 0.93
"""The share of a landmark's variance that such samples may explain. One in 5,000 in tissue has more."""
_FAINTEST = 0.1
"""Grey levels of the band below which a peak is rounding noise."""
_NORM = 200
"""A landmark's samples are scaled to this norm, at which each fits a byte."""
REMAP_SIDE = 32_000
"""OpenCV's remap takes no side of 2**15 or more."""
_LONGEST_SIDE = 55_000
"""In the pixels of the image as it is given. No level of it is then too long for remap."""


@dataclass(frozen=True)
class Landmarks:
    """One row for each landmark. Points are x + iy, in the pixels of the image as it was given."""

    place: Points
    angle: NDArray[np.float32]
    """Its direction, in radians."""
    level: NDArray[np.int8]
    mirrored: NDArray[np.bool_]
    samples: NDArray[np.int8]

    @classmethod
    def join(cls, groups: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(group, field.name) for group in groups]) for field in fields(cls))
        )


_NO_LANDMARKS = Landmarks(
    np.empty(0, np.complex64),
    np.empty(0, np.float32),
    np.empty(0, np.int8),
    np.empty(0, np.bool_),
    np.empty((0, len(_OFFSETS)), np.int8),
)


def scale_of(level: NDArray[np.int8]) -> NDArray[np.float32]:
    """Return how many of an image's pixels make one pixel at each level."""
    return np.exp2(level / OCTAVE).astype(np.float32)


def find_landmarks(grey: Grey, levels: Iterable[int], spacing: Callable[[int, int], int]) -> Landmarks:
    """Find the landmarks of a grey image at rising levels, each the strongest in a square.

    `spacing` takes a level and the image's area there, and gives the square's side. Both are at half size.
    """
    if max(grey.shape) > _LONGEST_SIDE:
        raise BadInput(
            f"The `regions` screen takes no side over {_LONGEST_SIDE:,} px. Cut the image into fields."
        )
    plane = grey.astype(np.float32)
    shrunk: dict[int, Plane] = {}
    found = [_NO_LANDMARKS]
    for level in levels:
        step = _SHRINK * 2 ** (level / OCTAVE)
        if min(grey.shape) / step <= 2 * _REACH + 2:
            break
        larger, factor = (shrunk[level - OCTAVE], 0.5) if level - OCTAVE in shrunk else (plane, 1 / step)
        shrunk[level] = cast(Plane, cv2.resize(larger, None, None, factor, factor, cv2.INTER_AREA))
        found.append(_at_level(shrunk[level], level, step, spacing(level, shrunk[level].size)))
    return Landmarks.join(found)


def _at_level(small: Plane, level: int, step: float, spacing: int) -> Landmarks:
    coarse = gaussian_blur(small, _COARSE_SIGMA)
    band = gaussian_blur(small, _FINE_SIGMA) - coarse
    peaks = _peaks(band, spacing)
    if not len(peaks):
        return _NO_LANDMARKS
    angle = _angle(coarse, peaks)
    samples, mirrored = _normalised(_sample(band, peaks[:, None] + np.exp(1j * angle)[:, None] * _OFFSETS))
    place = ((peaks + (0.5 + 0.5j)) * step - (0.5 + 0.5j)).astype(np.complex64)
    kept = np.flatnonzero(~_on_straight_edge(samples))
    return Landmarks(
        place[kept], angle[kept], np.full(len(kept), level, np.int8), mirrored[kept], samples[kept]
    )


def _on_straight_edge(samples: NDArray[np.int8]) -> NDArray[np.bool_]:
    """Return which landmarks show only a straight edge. Each would vote for every such edge anywhere."""
    return np.asarray(np.square(samples @ _PROFILES).sum(axis=1) > _MOST_STRAIGHT * _NORM**2)


def _peaks(band: Plane, spacing: int) -> Points:
    """Return the strongest peak or pit in each square of `spacing` pixels, to a fraction of a pixel."""
    strength = np.abs(band)
    highest = cv2.dilate(strength, np.ones((_PEAK_SIDE, _PEAK_SIDE), np.uint8))
    is_peak = ((strength == highest) & (strength >= _FAINTEST))[_REACH:-_REACH, _REACH:-_REACH]
    y, x = (axis + _REACH for axis in np.divmod(np.flatnonzero(is_peak), is_peak.shape[1]))
    width = band.shape[1]
    kept = _strongest_of_each(y // spacing * (width // spacing + 1) + x // spacing, strength[y, x])
    y, x = y[kept], x[kept]
    around = strength.take(np.add.outer([-1, -width, 0, 1, width], y * width + x))
    across, down = _vertex(around[:2], around[2], around[3:])
    return cast(Points, (x + across + 1j * (y + down)).astype(np.complex64))


def _strongest_of_each(square: NDArray[np.intp], strength: Plane) -> NDArray[np.intp]:
    """Return the index of the strongest peak in each square, or of the first among equals."""
    highest = np.zeros(square.max(initial=0) + 1, np.float32)
    np.maximum.at(highest, square, strength)
    rows = np.flatnonzero(strength == highest[square])
    return rows[np.unique(square[rows], return_index=True)[1]]


def _vertex(before: Plane, peak: Plane, after: Plane) -> Plane:
    """Return where the parabola through three samples peaks, relative to the middle one."""
    return cast(Plane, (after - before) / (2 * np.maximum(2 * peak - before - after, 1e-6)))


def _angle(coarse: Plane, peaks: Points) -> NDArray[np.float32]:
    """Return the direction, in radians, in which the surroundings of each peak brighten."""
    slope = (_sample(coarse, peaks[:, None] + _DIRECTION_RING) * _DIRECTION_RING).sum(axis=1)
    return np.asarray(np.angle(slope), np.float32)


def _sample(plane: Plane, points: Points) -> Plane:
    pairs = points.view(np.float32).reshape(*points.shape, 2)
    return np.concatenate(
        [
            cv2.remap(plane, pairs[start : start + REMAP_SIDE], None, cv2.INTER_LINEAR)
            for start in range(0, len(pairs), REMAP_SIDE)
        ]
    )


def _normalised(samples: Plane) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
    """Normalise the samples, and mirror those of one handedness so that a flipped copy has the same ones."""
    mirrored = (samples * _OFFSETS.imag).sum(axis=1) < 0
    samples[mirrored] = samples[mirrored].take(_MIRRORED_OFFSETS, axis=1)
    samples -= samples.mean(axis=1, keepdims=True)
    samples *= _NORM / np.maximum(np.linalg.norm(samples, axis=1, keepdims=True), 1e-6)
    return np.rint(samples).clip(-127, 127).astype(np.int8), mirrored
