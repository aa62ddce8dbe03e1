"""Finding the real field that a mask was drawn from.

The outlines of a mask lie where its field's stain changes. So both are reduced to their fine contrast, and
correlated at every shift, flip and quarter turn. A score is the highest correlation in standard deviations of
all shifts, which for unrelated pictures is nearly normal.

That takes Fourier transforms for every pair. Where there are too many, only a shortlist is compared: the
references of the mask's own size whose contrast agrees best in sign, without a shift. It can find a source,
but finding none there says nothing of the other shifts.
"""

from collections.abc import Iterator, Sequence
from math import prod, sqrt
from typing import Any, NamedTuple

import cv2
import numpy as np
import scipy  # It loads `fft`, which is slow to import, on first use.
from numpy.typing import NDArray

from sgh_build.parts.declaration import Metric, Parameters, ScreenPart
from sgh_build.parts.interfaces import Arrays, Prepares, Reference, Rgb
from sgh_build.parts.turns import TURNS, turned

THRESHOLD = 8.0
"""Among 6,000 pairs of a mask and another patient's field, the highest score was 6.4."""
MEASURABLE_FROM = 10.0
"""A mask that scores less against its own image could as well miss a real field that it was drawn from."""

TOO_MANY = "there are too many masks and references to search at every shift"
TOO_SMALL = "over a fifth of the references are too small"

FIT, TRACE = "mask_fit", "mask_trace"

MASKS = ScreenPart(
    name="masks",
    version=3,
    check="inherited-layout",
    summary="Finds the real field that a mask was drawn from.",
    implementation="sgh_build.screens.masks:MaskIndex",
    metrics=tuple(
        Metric(
            name=name,
            title=title,
            family="layout",
            unit="standard deviations",
            definition=f"How well the outlines of a mask follow {target}.",
            decimals=1,
            tolerance=0.2,
        )
        for name, title, target in (
            (FIT, "Fit of a mask to its image", "its own image"),
            (TRACE, "Fit of a mask to a real field", "the reference that fits them best"),
        )
    ),
    covers="A mask's outlines, against every place in every reference, in all eight flips and quarter turns. "
    "Where nothing was found, it gives no value if there are too many pairs for that, or if the references "
    "are too small.",
    cannot_show="A mask that was rescaled, warped or turned by another angle, or that is loosely drawn.",
)

_CELL_SIDES = (4, 8, 16, 32, 64)
"""In pixels. A mask is compared on the finest grid that has at most `_MOST_CELLS` on a side."""
_MOST_CELLS, _FEWEST_CELLS = 128, 8
_CLASSES_COMPARED, _MOST_CLASSES_BY_AREA = 3, 16
_MOST_EDGES = 0.5
_STEPS_IN_A_UNIT = 32  # Contrast is stored in a byte.
_CELLS_IN_A_BATCH = 1 << 20
_CELLS_COMPARED = 1 << 33
"""For all of a study's masks together. It takes about half an hour of one core."""
_SHORTLIST = 16
_LEAST_CONTRAST = 0.3
"""The share of a mask's usual contrast under which a cell's sign does not count."""

Plane = NDArray[np.float32]


class Trace(NamedTuple):
    """The reference that a mask fits best."""

    score: float
    place: int
    """Among the references that were prepared."""
    is_complete: bool
    """Whether every reference was compared, and not only a shortlist."""
    overlap: float
    """The share of the mask that four in five references are large enough to lie under."""

    def why_inconclusive(self, own_fit: float) -> str:
        """Return why a source could have been missed, given the mask's `fit` to its own image, or ""."""
        if not self.is_complete:
            return TOO_MANY
        # A score grows as the root of the area that matches.
        return TOO_SMALL if own_fit * sqrt(self.overlap) < MEASURABLE_FROM <= own_fit else ""


class MaskIndex(Prepares):
    """Prepares the references for `trace`."""

    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        """The grids are in pixels, so neither argument is needed."""

    def describe(self, rgb: Rgb) -> Arrays:
        sides = (side for side in _CELL_SIDES if min(rgb.shape[:2]) >= side * _FEWEST_CELLS)
        return {str(side): _stain_contrast(rgb, side) for side in sides}

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        """List the references by the side of a cell and their number of cells, and index their signs."""
        places: dict[str, list[int]] = {}
        signs: dict[str, bytearray] = {}
        for place, reference in enumerate(references):
            own_side = True  # The first grid that is coarse enough is that of a mask of the same size.
            for side in (side for side in _CELL_SIDES if str(side) in reference.description):
                plane = reference.description[str(side)]
                places.setdefault(group := _group(side, plane.shape), []).append(place)
                if own_side and max(plane.shape) <= _MOST_CELLS:
                    own_side = False
                    signs.setdefault(group, bytearray()).extend(_bits(plane > 0).tobytes())
                    places.setdefault(f"signed {group}", []).append(place)
        return {name: np.array(own) for name, own in places.items()} | {
            f"signs {group}": np.frombuffer(bits, np.uint64).reshape(len(places[f"signed {group}"]), -1)
            for group, bits in signs.items()
        }


def cells_for_each(masks: int) -> int:
    """Return how many cells each of so many masks may be compared with. It changes only as they double."""
    return _CELLS_COMPARED >> masks.bit_length()


def fit(mask: NDArray[Any], rgb: Rgb) -> float | None:
    """Return the score of an H×W mask against one image, or None if either is too small or the mask blank."""
    side = _cell_side(mask)
    outlines = _outlines(mask, side)
    if not outlines or min(rgb.shape[:2]) < side * _FEWEST_CELLS:
        return None
    return float(_scores(outlines, _stain_contrast(rgb, side)[None])[0])


def trace(
    mask: NDArray[Any], references: Sequence[Reference], prepared: Arrays, most_cells: int
) -> Trace | None:
    """Return the reference that an H×W mask fits best, or None if it is too small or blank, or they all are.

    Beyond `most_cells` cells of references only a shortlist is compared. If that is empty, the score is 0.
    """
    side = _cell_side(mask)
    outlines = _outlines(mask, side)
    groups = {name: prepared[name] for name in prepared if name.startswith(f"{side} ")}
    if not outlines or not groups:
        return None
    cells = {name: max(prod(_shape(name)), outlines[0].size) for name in groups}
    is_complete = sum(cells[name] * len(places) for name, places in groups.items()) <= most_cells
    found = []
    for name, places in (groups if is_complete else _shortlist(outlines, side, prepared)).items():
        step = max(1, _CELLS_IN_A_BATCH // cells[name])
        for batch in (places[start : start + step].tolist() for start in range(0, len(places), step)):
            scores = _scores(
                outlines, np.stack([references[place].description[str(side)] for place in batch])
            )
            found.append((float(scores.max()), batch[scores.argmax()]))
    score, place = max(found, default=(0, 0))
    return Trace(score, place, is_complete, _overlap(outlines[0], groups, len(references)))


def _group(side: int, shape: Sequence[int]) -> str:
    return f"{side} {shape[0]} {shape[1]}"


def _shape(group: str) -> list[int]:
    return [int(cells) for cells in group.split()[1:]]


def _overlap(outline: Plane, groups: Arrays, references: int) -> float:
    """Return `Trace.overlap`. The references that are in no group are too small to be compared at all."""
    shares = np.zeros(references)
    for name, places in groups.items():
        shares[places] = prod(map(min, sorted(_shape(name)), sorted(outline.shape))) / outline.size
    return float(np.sort(shares)[references // 5])


def _shortlist(outlines: Sequence[Plane], side: int, prepared: Arrays) -> Arrays:
    """Return by group the places of the references that agree best with a mask, in any flip or turn."""
    from sgh_build.screens.mask_signs import agreements  # Every build imports this module, and few need that.

    views, chosen = [turned(outline, turn) for outline in outlines for turn in range(TURNS)], {}
    for shape in {view.shape for view in views}:
        if f"signs {(group := _group(side, shape))}" in prepared:
            own = [view for view in views if view.shape == shape]
            signs = np.array([_bits(view > 0) for view in own])
            counted = np.array([_bits(abs(view) > _LEAST_CONTRAST * view.std()) for view in own])
            best = agreements(signs, counted, np.asarray(prepared[f"signs {group}"]))
            chosen[group] = prepared[f"signed {group}"][np.argsort(-best, kind="stable")[:_SHORTLIST]]
    return chosen


def _bits(flags: NDArray[np.bool_]) -> NDArray[np.uint64]:
    packed = np.packbits(flags).tobytes()
    return np.frombuffer(packed + bytes(-len(packed) % 8), np.uint64)


def forms(mask: NDArray[Any]) -> Iterator[NDArray[np.uint8]]:
    """Yield where a mask's classes meet, in each flip and turn. Renumbering the classes changes nothing."""
    for turn in range(TURNS):
        view = turned(mask, turn)
        yield np.packbits(np.stack([view[1:, 1:] != view[:-1, 1:], view[1:, 1:] != view[1:, :-1]]), axis=-1)


def is_picture(mask: NDArray[Any]) -> bool:
    """Return whether most pixels differ from their neighbour, as in a grey photograph and in no mask."""
    return bool(np.count_nonzero(mask[:, 1:] != mask[:, :-1]) > _MOST_EDGES * mask.size)


def _cell_side(mask: NDArray[Any]) -> int:
    return next((side for side in _CELL_SIDES if max(mask.shape) <= side * _MOST_CELLS), _CELL_SIDES[-1])


def _outlines(mask: NDArray[Any], side: int) -> list[Plane]:
    """Return the contrast of the largest classes. The last adds nothing, since the others outline it."""
    if min(mask.shape) < side * _FEWEST_CELLS:
        return []
    areas = np.bincount(mask.ravel())
    largest = np.argsort(-areas, kind="stable")[: min(np.count_nonzero(areas) - 1, _CLASSES_COMPARED)]
    planes = [mask == value for value in largest]
    if np.count_nonzero(areas) > _MOST_CLASSES_BY_AREA:
        # Single objects, or shades of a picture, are too small to be compared one by one.
        planes = [planes[0], mask]
    return [_contrast(plane.astype(np.float32), side) for plane in planes]


def _stain_contrast(rgb: Rgb, side: int) -> NDArray[np.int8]:
    # Haematoxylin absorbs red most.
    contrast = _contrast(rgb[..., 0].astype(np.float32), side)
    return np.asarray(np.clip(np.rint(contrast * _STEPS_IN_A_UNIT), -127, 127), np.int8)


def _contrast(plane: Plane, side: int) -> Plane:
    """Return each cell's difference from its neighbours, evened out so that no one place decides."""
    rows, columns = plane.shape[0] // side, plane.shape[1] // side
    cells = cv2.resize(plane[: rows * side, : columns * side], (columns, rows), interpolation=cv2.INTER_AREA)
    detail = cells - cv2.GaussianBlur(cells, (0, 0), 1)
    strength = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 3))
    # The last term keeps a flat plane's rounding errors from being taken for contrast.
    return np.asarray(detail / (strength + 0.3 * strength.mean() + 1e-3), np.float32)


def _scores(outlines: Sequence[Plane], stack: NDArray[np.int8]) -> NDArray[np.float32]:
    """Return the best score against each of N×H×W planes. Shifts wrap around, so a part can match too."""
    best = np.zeros(len(stack), np.float32)
    views = [turned(outline, turn) for outline in outlines for turn in range(TURNS)]
    for size in {view.shape for view in views}:
        shape = [
            scipy.fft.next_fast_len(max(sides), real=True)
            for sides in zip(size, stack.shape[1:], strict=True)
        ]
        spectra = [_spectra(view, shape) for view in views if view.shape == size]
        fields = _spectra(stack.astype(np.float32), shape)
        for spectrum in spectra:
            sums, squares = (
                scipy.fft.irfft2(field * own.conj(), shape)
                for field, own in zip(fields, spectrum, strict=True)
            )
            # Each sum is weighed by its own terms, so that a few strong places cannot make a peak.
            floor = 0.01 * squares.mean((1, 2), keepdims=True) + 1e-3
            surface = sums / np.sqrt(np.maximum(squares, floor))
            best = np.maximum(best, np.abs(surface).max((1, 2)) / (surface.std((1, 2)) + 1e-3))
    return best


def _spectra(planes: Plane, shape: Sequence[int]) -> tuple[NDArray[np.complex64], NDArray[np.complex64]]:
    """Return the Fourier transforms of some planes and of their squares."""
    return scipy.fft.rfft2(planes, shape), scipy.fft.rfft2(planes * planes, shape)
