"""What the references say about scale: which sizes are usual, and whether a wrong scale would show.

The second is tried and not assumed. Each sampled reference is also enlarged and reduced, and must then fail.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from statistics import median

import numpy as np
from PIL import Image

from sgh_build.parts.interfaces import Reference, Rgb
from sgh_build.screens.plausibility.noise import evenness
from sgh_build.screens.plausibility.octaves import Octave, octaves
from sgh_build.screens.plausibility.size import structure_size
from sgh_build.screens.plausibility.tiles import TILE_PX, cut_tiles, mirrored, textured_cells

WRONG_BY = 4
LEAST_SIDE_PX = 192
TILES_PER_REFERENCE = 8
MOST_TILES = 256
"""The sample ends here, so that its cost does not grow with the references."""
MOST_REFERENCES = 512
ROOM_BELOW, ROOM_ABOVE = 1.2, 1.35
"""No line is nearer to the references' median than so many doublings. Soft focus reads as larger."""
OUTER_SHARE, OUTER_ROOM = 0.05, 1.3
"""Nor is it nearer than so many times the outermost references, which may have a scale of their own."""


@dataclass(frozen=True, kw_only=True)
class Yardstick:
    slides: int = 0
    """How many slides the sample is from. A reference whose slide is unknown counts as one."""
    usual: float = 0.0
    """The median `structure_size`."""
    smallest: float = 0.0
    largest: float = 0.0
    """The sizes between which an image passes."""
    caught_reduced: float = 0.0
    caught_enlarged: float = 0.0
    """The shares of the sample that fail at a scale that is wrong by `WRONG_BY`."""
    evenness: float = 1.0
    """Nine in ten of the sample's tiles have at most this."""

    def admits(self, size: float) -> bool:
        return self.smallest <= size <= self.largest


def make_yardstick(references: Sequence[Reference]) -> Yardstick:
    """From a sample of the references that are large enough and not blank. It has no slides if none is."""
    slides: set[str] = set()
    true: list[list[Octave]] = []
    reduced: list[float] = []
    enlarged: list[float] = []
    for reference in islice(_slide_by_slide(references), MOST_REFERENCES):
        rgb = reference.pixels()
        if min(rgb.shape[:2]) < LEAST_SIDE_PX or not (tiles := _tiles(rgb)):
            continue
        slides.add(reference.group)
        true += map(octaves, tiles)
        reduced += _sizes(_reduced(rgb))
        enlarged += (size for tile in tiles for size in _sizes(_enlarged(tile)))
        if len(true) >= MOST_TILES:
            break
    if not true:
        return Yardstick()
    sizes = [structure_size(tile) for tile in true]
    low, usual, high = np.quantile(sizes, (OUTER_SHARE, 0.5, 1 - OUTER_SHARE))
    smallest = usual - max(ROOM_BELOW, OUTER_ROOM * (usual - low))
    largest = usual + max(ROOM_ABOVE, OUTER_ROOM * (high - usual))
    # A reduced reference may fill only a part of a tile, and then scatters more than a whole image would.
    # So the true sizes, moved as far as reducing moved the median, are a second trial.
    moved = [size - usual + median(reduced) for size in sizes] if reduced else []
    return Yardstick(
        slides=len(slides),
        usual=usual,
        smallest=smallest,
        largest=largest,
        caught_reduced=max(_share([size < smallest for size in trial]) for trial in (reduced, moved)),
        caught_enlarged=_share([size > largest for size in enlarged]),
        evenness=float(np.quantile([evenness(tile) for tile in true], 0.9)),
    )


def _slide_by_slide(references: Sequence[Reference]) -> Iterator[Reference]:
    """One of each slide, then a second of each, and so on, in an order that their names shuffle."""
    slides: dict[str, list[Reference]] = {}
    for reference in sorted(references, key=lambda each: (zlib.crc32(each.name.encode()), each.name)):
        slides.setdefault(reference.group, []).append(reference)
    return filter(None, chain.from_iterable(zip_longest(*slides.values())))


def _tiles(rgb: Rgb) -> list[Rgb]:
    return cut_tiles(rgb, textured_cells(rgb), TILES_PER_REFERENCE)


def _sizes(rgb: Rgb) -> list[float]:
    return [structure_size(octaves(tile)) for tile in _tiles(rgb)]


def _share(outcomes: Sequence[bool]) -> float:
    return sum(outcomes) / max(len(outcomes), 1)


def _reduced(rgb: Rgb) -> Rgb:
    return mirrored(_resized(rgb, 1 / WRONG_BY))


def _enlarged(tile: Rgb) -> Rgb:
    return _resized(tile[: TILE_PX // WRONG_BY, : TILE_PX // WRONG_BY], WRONG_BY)


def _resized(rgb: Rgb, factor: float) -> Rgb:
    # Pillow resamples in integers, so the CPU cannot change a pixel.
    width, height = (round(side * factor) for side in rgb.shape[1::-1])
    return np.asarray(Image.fromarray(rgb).resize((width, height), Image.Resampling.LANCZOS))
