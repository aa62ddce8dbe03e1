"""Cheap tests that rule out nearly every place in a reference, and never one that reaches the threshold.

Give a window zero mean and unit norm. It correlates at τ or more with a place only if some positive gain and
offset of that place leave a residual of at most ε = √(1 − τ²). Cropping both only shrinks the residual, so a
crop of norm n > ε is within an angle of asin(ε / n) of the matching crop of the place.

Every place holds one crop that starts on a grid of `step` pixels. So the reference is described only on that
grid, and the window by its step² crops. A crop's *sketch* is a unit vector: its lowest cosine terms, and the
norm of all that they leave. The angle between two sketches is at most that between their crops.

1. A window's crops are alike, so one centre stands for the group, with the angle widened by their spread.
2. Points that pass are tested against each crop.
3. With the place's own crop of norm m, the correlation is at most nm·cos(angle) + √((1 − n²)(1 − m²)).

A window on the edge of tissue may have its contrast at its *rim*, outside the crop, and then the angle says
little. Such a crop takes a linear form of the third test first, with each point's highest √(1 − m²).

Sketches are rounded to whole numbers, small enough for float32 to multiply and add exactly. The limits allow
for that rounding, so no result depends on the order in which a BLAS adds.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.base.compiling import compiled
from sgh_build.instruments.pixels import Floats, Grey

Integers: TypeAlias = NDArray[np.int32]
Sketches: TypeAlias = NDArray[np.float32]

_TERMS = 46
"""Fewer make the first test cheaper, but let through too much of tissue scanned at 20×."""
RIM, REST = 0, _TERMS + 1
LENGTH = _TERMS + 2
"""A sketch holds a rim term that is 0 except at points of the grid, its terms, and the norm of the rest."""
_WIDEST_STEP = 4
MOST_CROPS = _WIDEST_STEP**2
UNIT = 2000
"""The norm of a stored sketch. Products stay below 2**24, up to which float32 holds every whole number."""
ROUNDING = UNIT * (LENGTH**0.5 + 5)
"""The most by which rounding two sketches and their rim terms can change their product."""
_WIDEST_GROUP = np.radians(60)
"""Past this angle so many points pass the first test that it is cheaper to take it crop by crop."""
_WEAK_CROP = 0.75
"""The norm below which a crop is bounded better with its rim than by its angle."""
_ALL_RIM = 3.0
"""A rim term that passes every weak crop, whatever the angle: 3·√(1 − 0.75²) − 0.75 > 1."""


class Integrals(NamedTuple):
    """Running sums of an image and of its squares. They are whole numbers, and exact."""

    sums: Floats
    squares: Floats

    @classmethod
    def of(cls, grey: Grey) -> "Integrals":
        sums, squares = cv2.integral2(grey, sdepth=cv2.CV_64F, sqdepth=cv2.CV_64F)
        return cls(np.asarray(sums, np.float64), np.asarray(squares, np.float64))

    def boxes(self, side: int, step: int = 1) -> tuple[Floats, Floats]:
        """Return, for each square on a grid, its sum and its area times its sum of squared deviations."""
        sums, squares = (_box_sums(table[::step, ::step], side // step) for table in self)
        return sums, side * side * squares - sums * sums


def _box_sums(table: Floats, side: int) -> Floats:
    rows = table[side:] - table[:-side]
    return rows[:, side:] - rows[:, :-side]


class Crops(NamedTuple):
    """Windows × step² crops, row by row of the crop's offset in its window."""

    sketches: Sketches
    norms: Floats
    """As shares of the window's norm."""
    limits: Sketches
    """The least product that each sketch has with that of a matching place."""
    interleaved: Sketches
    """Each window's limits and then each term, for MOST_CROPS side by side. Crops repeat to fill them."""


class Groups(NamedTuple):
    """Crops that take the first test together."""

    members: Integers
    """The window, its first crop, and the one after its last."""
    centres: Sketches
    limits: Integers


@dataclass(frozen=True)
class Sketcher:
    """The grid and the cosine terms for windows of one size."""

    size: int
    step: int
    side: int
    """The side of a crop, in pixels."""
    waves: Floats
    """Frequencies × blocks: the orthonormal cosine basis over a crop's blocks of step × step pixels."""
    terms: NDArray[np.int64]
    """The vertical and the horizontal frequency of each term."""

    @classmethod
    def for_windows(cls, size: int) -> "Sketcher":
        step = min(_WIDEST_STEP, max(1, size // 12))
        blocks = (size - step + 1) // step
        pairs = sorted(np.ndindex(blocks, blocks), key=lambda pair: pair[0] ** 2 + pair[1] ** 2)
        terms: NDArray[np.int64] = np.array(pairs[1 : _TERMS + 1])
        waves = np.cos(np.pi * np.outer(np.arange(terms.max() + 1), np.arange(blocks) + 0.5) / blocks)
        return cls(size, step, blocks * step, waves / np.linalg.norm(waves, axis=1, keepdims=True), terms)

    def sketch(self, integrals: Integrals) -> tuple[Sketches, Floats]:
        """Return the sketch (rows × columns × `LENGTH`) and norm of each crop on the grid; 0 if constant."""
        blocks = _box_sums(integrals.sums[:: self.step, :: self.step], 1)
        norms = np.sqrt(integrals.boxes(self.side, self.step)[1]) / self.side
        gains = np.divide(UNIT / self.step, norms, out=np.zeros_like(norms), where=norms > 0)
        sketches = np.zeros((*norms.shape, LENGTH), np.float32)
        _project(blocks, gains, self.waves, self.terms, sketches)
        return sketches, norms

    def bound(self, windows: NDArray[np.uint8], threshold: float) -> tuple[Crops, Groups]:
        """Prepare the three tests for windows × size × size grey levels."""
        sketches, norms = (np.stack(each) for each in zip(*map(self._sketch_crops, windows), strict=True))
        norms = np.minimum(norms / [[window.std() * len(window)] for window in windows], 1)
        sines = np.sqrt(1 - threshold**2) / np.maximum(norms, 1e-9)
        angles = np.where(sines < 1, np.arcsin(np.minimum(sines, 1)), np.pi)
        limits = _least_product(np.cos(angles)).astype(np.float32)
        filled = np.dstack([limits, sketches[..., RIM + 1 :]])[:, np.arange(MOST_CROPS) % self.step**2]
        crops = Crops(sketches, norms, limits, filled.transpose(0, 2, 1).reshape(len(windows), -1).copy())
        return crops, _group(sketches, norms, angles, threshold)

    def rims(self, integrals: Integrals, norms: Floats) -> tuple[Sketches, Sketches]:
        """Return the rim, √(1 − m²), of the place that puts each crop on each point, or −1 if none does.

        The second array holds each point's highest rim.
        """
        rims = np.full((*norms.shape, self.step**2), -1, np.float32)
        highest = np.zeros(norms.shape, np.float32)
        _fill_rims(self.step, self.size, integrals, norms, rims, highest)
        return rims.reshape(norms.size, -1), highest

    def _sketch_crops(self, window: Grey) -> tuple[Sketches, Floats]:
        offsets = np.ndindex(self.step, self.step)
        in_a_row = np.hstack([window[y : y + self.side, x : x + self.side] for y, x in offsets])
        sketches, norms = self.sketch(Integrals.of(in_a_row))
        apart = self.side // self.step
        return sketches[0, ::apart].copy(), norms[0, ::apart].copy()


def _group(sketches: Sketches, norms: Floats, angles: Floats, threshold: float) -> Groups:
    """Make one group for each window, or one for each crop where they differ too much to share a centre."""
    centres = sketches.sum(axis=1, dtype=np.float64)
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-9)
    cosines = np.einsum("wck,wk->wc", sketches, centres) / UNIT - ROUNDING / (2 * UNIT**2)
    widened = (angles + np.arccos(np.clip(cosines, -1, 1))).max(axis=1)
    groups: list[tuple[tuple[int, int, int], Floats, float]] = []
    for window, crops in enumerate(sketches):
        if widened[window] <= _WIDEST_GROUP:
            groups.append(((window, 0, len(crops)), UNIT * centres[window], np.cos(widened[window])))
            continue
        for crop, (sketch, norm, angle) in enumerate(zip(crops, norms[window], angles[window], strict=True)):
            if norm < _WEAK_CROP:
                centre, least = np.append(UNIT * np.sqrt(1 - norm**2), norm * sketch[1:]), threshold
            else:
                centre, least = sketch, np.cos(angle)
            groups.append(((window, crop, crop + 1), centre, least))
    members, directions, leasts = map(np.array, zip(*groups, strict=True))
    limits = _least_product(leasts).astype(np.int32)
    return Groups(members.astype(np.int32), np.rint(directions).astype(np.float32), limits)


def rim_terms(highest: Sketches, threshold: float) -> Sketches:
    """Return the first term of each point's sketch, from its highest rim.

    A rim that could reach the threshold alone might do so even where the crops are opposed.
    """
    return np.asarray(np.ceil(UNIT * np.where(highest < threshold, highest, _ALL_RIM)), np.float32)


def _least_product(cosines: Floats) -> Floats:
    """Return the least product of two rounded sketches whose true angle has this cosine."""
    return np.asarray(np.floor(UNIT**2 * cosines - ROUNDING), np.float64)


@compiled(error_model="numpy")
def _fill_rims(
    step: int, size: int, integrals: Integrals, norms: Floats, rims: Sketches, highest: Sketches
) -> None:
    sums, squares = integrals
    energies = np.empty(sums.shape[1] - size, np.float32)
    for y in range(len(sums) - size):
        for x in range(len(energies)):
            right = np.uint64(x + size)
            total = sums[y + size, right] - sums[y, right] - sums[y + size, x] + sums[y, x]
            square = squares[y + size, right] - squares[y, right] - squares[y + size, x] + squares[y, x]
            energies[x] = (size * size * square - total * total) / (size * size)
        row = (y + step - 1) // step
        for across in range(step):
            crop = (row * step - y) * step + across
            for column in range(min(across, 1), (len(energies) - 1 + across) // step + 1):
                at = np.uint64(column)
                energy = max(energies[np.uint64(column * step - across)], np.float32(1e-9))
                rim = np.sqrt(max(np.float32(1) - np.float32(norms[row, at] ** 2) / energy, np.float32(0)))
                rims[row, at, crop], highest[row, at] = rim, max(rim, highest[row, at])


@compiled(fastmath=True)
def _project(
    blocks: Floats, gains: Floats, waves: Floats, terms: NDArray[np.int64], sketches: Sketches
) -> None:
    """Apply the separable cosine terms along the rows, then down the columns."""
    rows, columns = gains.shape
    frequencies, taps = waves.shape
    across = np.zeros((len(blocks), frequencies, columns))
    for y in range(len(blocks)):
        for frequency in range(frequencies):
            for tap in range(taps):
                weight = waves[frequency, tap]
                for x in range(columns):
                    across[y, frequency, x] += weight * blocks[y, np.uint64(tap + x)]
    for y in range(rows):
        projected = np.zeros((_TERMS, columns))
        for term in range(_TERMS):
            for tap in range(taps):
                weight, line = waves[terms[term, 0], tap], across[y + tap, terms[term, 1]]
                for x in range(columns):
                    projected[term, x] += weight * line[x]
        for x in range(columns):
            left = UNIT**2 if gains[y, x] > 0 else 0.0
            for term in range(_TERMS):
                value = projected[term, x] * gains[y, x]
                sketches[y, x, 1 + term] = np.rint(value)
                left -= value * value
            sketches[y, x, REST] = np.rint(np.sqrt(max(left, 0.0)))
