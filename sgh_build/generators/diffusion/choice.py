"""Chooses the library patch behind each token of each window."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import JsonValue
from scipy.stats import rankdata

from sgh_build.errors import BadInput
from sgh_build.generators.diffusion.geometry import TURNS, Geometry, origins, turned, windows_of
from sgh_build.generators.diffusion.library import (
    INFLAMMATION,
    LUMEN,
    WALL,
    Floats,
    Indices,
    Library,
    patch_maps,
)
from sgh_build.parts.interfaces import Details, LabelMap

_SLACK = 0.01
"""The share of a window added to both sides of an overlap, so that two windows with no lumen agree fully."""


@dataclass(frozen=True)
class Choice:
    patches: Indices
    """Windows × grid × grid, in the canvas's orientation."""
    turns: Indices
    """How each window's patches are turned."""
    details: Details = field(default_factory=dict)

    def tokens(self, library: Library) -> Floats:
        """Windows × grid² × width, each window's tokens row by row."""
        return library.tokens[self.patches.reshape(len(self.patches), -1), self.turns[:, None]]

    def tokens_by_donor(self, library: Library) -> dict[str, int]:
        counts = Counter(library.field_of(self.patches.ravel()).tolist())
        return {library.names[index]: counts[index] for index in sorted(counts)}


def single_donor(
    library: Library, geometry: Geometry, width: int, height: int, name: str | None, seed: int
) -> Choice:
    """Lay the middle of one field under the canvas."""
    needed = np.maximum(np.array([height, width]) // geometry.patch, 1)
    large = [
        one for one, field in zip(library.names, library.fields, strict=True) if all(field.shape >= needed)
    ]
    if name is not None and name not in library.names:
        raise BadInput(
            f"`donor` is {name}, which is not a training field of this category. "
            f"Name one that is, such as {library.names[0]}."
        )
    if not large or name not in (None, *large):
        raise BadInput(
            f"A single donor must be as large as the canvas, {width}×{height} px at its scale, and "
            f"{f'{name} is not' if name else 'no training field of this category is'}. "
            "Use a larger field, or set `tokens` to mosaic or bag."
        )
    donor = library.fields[library.names.index(name or large[seed % len(large)])]
    top, left = (donor.shape - needed) // 2
    rows, columns = _patches_across(geometry, width, height)
    # A canvas that was rounded up to whole windows may overhang its donor, and repeats the last patches.
    laid = donor.take(top + np.arange(rows), 0, mode="clip").take(left + np.arange(columns), 1, mode="clip")
    return _unturned(windows_of(laid, geometry.grid), {"donor_origin": _pixels(geometry, top, left)})


def bag(
    library: Library,
    geometry: Geometry,
    width: int,
    height: int,
    per: Literal["canvas", "window"],
    chance: np.random.RandomState,
) -> Choice:
    """Draw patches at random. None comes twice in a draw until the library is used up."""

    def draw(rows: int, columns: int) -> Indices:
        rounds = range(0, rows * columns, len(library.tokens))
        drawn = np.concatenate([chance.permutation(len(library.tokens)) for _ in rounds])
        return drawn[: rows * columns].reshape(rows, columns)

    rows, columns = _patches_across(geometry, width, height)
    if per == "canvas":
        patches = windows_of(draw(rows, columns), geometry.grid)
    else:
        patches = np.stack(
            [draw(geometry.grid, geometry.grid) for _ in origins(rows, columns, geometry.grid)]
        )
    return _unturned(patches, {"bag_per": per})


def mosaic(library: Library, geometry: Geometry, label_map: LabelMap, prefer_inflamed: float) -> Choice:
    """For each window of the label map, take the library window and turn that overlap it best."""
    offered = np.concatenate([windows_of(field, geometry.grid) for field in library.fields])
    if not len(offered):
        raise BadInput(
            f"A mosaic needs a training field of at least {geometry.window}×{geometry.window} px at the "
            "canvas's scale, and this category has none. Use larger fields, or set `tokens` to bag."
        )
    assert library.maps is not None
    maps = _joined(library.maps[offered])
    wanted = _joined(windows_of(patch_maps(label_map, geometry.patch), geometry.grid))
    overlaps = np.stack([_overlaps(wanted, maps, turn) for turn in range(TURNS)], axis=-1)
    inflamed = (rankdata(maps[..., INFLAMMATION].mean(axis=(1, 2))) - 1) / max(len(maps) - 1, 1)
    # Rounding lets the first of equal windows win on every machine.
    scores = np.round(overlaps + prefer_inflamed * inflamed[:, None], 5)
    best, turns = np.divmod(scores.reshape(len(wanted), -1).argmax(axis=1), TURNS)
    sources: list[JsonValue] = [
        {
            **_place(library, geometry, offered[index, 0, 0]),
            "turn": int(turn),
            "overlap": round(float(overlap[index, turn]), 3),
        }
        for index, turn, overlap in zip(best, turns, overlaps, strict=True)
    ]
    patches = np.stack([turned(offered[index], turn) for index, turn in zip(best, turns, strict=True)])
    return Choice(patches, turns, {"library_windows": len(offered) * TURNS, "window_sources": sources})


def _overlaps(wanted: Floats, maps: Floats, turn: int) -> Floats:
    """Wanted × offered: the mean of the walls' and the lumina's soft intersection over union."""
    offered = np.moveaxis(turned(np.moveaxis(maps, 0, -1), turn), -1, 0)
    scores = []
    for channel in (WALL, LUMEN):
        ours, theirs = (one[..., channel].reshape(len(one), -1) for one in (wanted, offered))
        shared = np.stack([np.minimum(one, theirs).mean(axis=1, dtype=np.float64) for one in ours])
        union = ours.mean(axis=1, dtype=np.float64)[:, None] + theirs.mean(axis=1, dtype=np.float64) - shared
        scores.append((shared + _SLACK) / (union + _SLACK))
    return np.asarray(np.mean(scores, axis=0))


def _joined(windows: Floats) -> Floats:
    """Join the maps of each window's patches into one map."""
    count, grid, _, cells, _, channels = windows.shape
    return windows.swapaxes(2, 3).reshape(count, grid * cells, grid * cells, channels)


def _patches_across(geometry: Geometry, width: int, height: int) -> tuple[int, int]:
    return geometry.covering(height) // geometry.patch, geometry.covering(width) // geometry.patch


def _unturned(patches: Indices, details: Details) -> Choice:
    return Choice(patches, np.zeros(len(patches), np.intp), details)


def _place(library: Library, geometry: Geometry, patch: Indices) -> dict[str, JsonValue]:
    index = int(library.field_of(patch))
    row, column = np.argwhere(library.fields[index] == patch)[0]
    return {"donor": library.names[index], **_pixels(geometry, row, column)}


def _pixels(geometry: Geometry, row: int, column: int) -> dict[str, JsonValue]:
    return {"x": int(column) * geometry.patch, "y": int(row) * geometry.patch}
