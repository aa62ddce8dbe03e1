"""The library of tokens from the training fields, and the choice among them for each window.

A *token* is the encoder's vector for one patch of a real field. Its length is called the width.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue
from scipy.stats import rankdata

from sgh_build.base.errors import BadInput
from sgh_build.generators.diffusion.geometry import Geometry, origins, squares, windows_of
from sgh_build.parts.interfaces import Arrays, Details, LabelMap, Reference, Rgb, Tissue
from sgh_build.parts.turns import TURNS, turned

Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.intp]

_CELLS = 8
"""Map cells along a patch's side. For PixCell at 0.25 µm/px a cell is 8 µm, which resolves a gland's wall."""
_WALL, LUMEN, _INFLAMMATION = range(3)
_MAPPED = (
    (Tissue.EPITHELIUM, Tissue.EPITHELIAL_NUCLEUS, Tissue.VACUOLE),
    (Tissue.LUMEN, Tissue.BACKGROUND),  # a lumen that a field's edge cuts open is segmented as background
    (Tissue.STROMAL_NUCLEUS,),
)

_SLACK = 0.01
"""The share of a window added to both sides of an overlap, so that two windows with no lumen agree fully."""


def label_shares(label_map: LabelMap, groups: Sequence[Sequence[Tissue]], height: int, width: int) -> Floats:
    """Return the share of each cell of a coarser grid in each group of labels: height × width × groups."""
    masks = (np.isin(label_map, group).astype(np.float32) for group in groups)
    coarse = [cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA) for mask in masks]
    return np.stack(coarse, axis=-1, dtype=np.float32)


def patch_maps(label_map: LabelMap, patch: int) -> Floats:
    """Map the walls, lumina and stromal nuclei of each whole patch: rows × columns × CELLS × CELLS × 3."""
    rows, columns = label_map.shape[0] // patch, label_map.shape[1] // patch
    if not rows * columns:
        return np.zeros((rows, columns, _CELLS, _CELLS, len(_MAPPED)), np.float32)
    whole = label_map[: rows * patch, : columns * patch]
    return squares(label_shares(whole, _MAPPED, rows * _CELLS, columns * _CELLS), _CELLS)


def patch_tokens(rgb: Rgb, patch: int, turns: int, embed: Callable[[Sequence[Rgb]], Floats]) -> Floats:
    """Embed each whole patch in each turn, since turning changes a token: rows × columns × turns × width."""
    patches = squares(rgb, patch)
    images = [turned(one, turn) for row in patches for one in row for turn in range(turns)]
    tokens = embed(images)
    return tokens.reshape(*patches.shape[:2], turns, tokens.shape[-1])


def window_tokens(rgb: Rgb, geometry: Geometry, embed: Callable[[Sequence[Rgb]], Floats]) -> Floats:
    """Return the tokens of each whole window of an image, unturned: windows × grid² × width."""
    windows = windows_of(patch_tokens(rgb, geometry.patch, 1, embed), geometry.grid)
    return windows.reshape(len(windows), geometry.grid**2, -1)


def by_name(references: Sequence[Reference]) -> list[Reference]:
    """Sort a library's fields, so that the order of a table's rows changes no image."""
    return sorted(references, key=lambda reference: reference.name)


def gather(references: Sequence[Reference]) -> Arrays:
    """Join the fields' descriptions into one run of patches."""
    descriptions = [reference.description for reference in by_name(references)]
    joined: dict[str, NDArray[Any]] = {
        key: np.concatenate([one[key].reshape(-1, *one[key].shape[2:]) for one in descriptions])
        for key in descriptions[0]
    }
    return {**joined, "shapes": np.array([one["tokens"].shape[:2] for one in descriptions])}


@dataclass(frozen=True)
class TokenLibrary:
    """One category's patches, numbered field by field and row by row."""

    names: tuple[str, ...]
    fields: tuple[Indices, ...]
    """For each field, rows × columns of patch numbers."""
    tokens: Floats
    """Patches × turns × width."""
    maps: Floats | None
    """Patches × CELLS × CELLS × 3. Only a mosaic needs them."""

    @classmethod
    def of(cls, references: Sequence[Reference], gathered: Arrays) -> "TokenLibrary":
        shapes = gathered["shapes"]
        ends = np.cumsum(shapes.prod(axis=1))
        runs = np.split(np.arange(ends[-1]), ends[:-1])
        fields = tuple(run.reshape(shape) for run, shape in zip(runs, shapes, strict=True))
        names = tuple(reference.name for reference in by_name(references))
        return cls(names, fields, gathered["tokens"], gathered.get("maps"))

    def field_of(self, patches: Indices) -> Indices:
        """Return the index of the field that holds each patch."""
        return np.searchsorted(np.cumsum([field.size for field in self.fields]), patches, side="right")


@dataclass(frozen=True)
class TokenChoice:
    """The patches of the library whose tokens condition each window."""

    patches: Indices
    """Windows × grid × grid, in the canvas's orientation."""
    turns: Indices
    """How each window's patches are turned."""
    details: Details = field(default_factory=dict)

    def tokens(self, library: TokenLibrary) -> Floats:
        """Return windows × grid² × width, with each window's tokens row by row."""
        return library.tokens[self.patches.reshape(len(self.patches), -1), self.turns[:, None]]

    def tokens_by_donor(self, library: TokenLibrary) -> dict[str, int]:
        counts = Counter(library.field_of(self.patches.ravel()).tolist())
        return {library.names[index]: counts[index] for index in sorted(counts)}


def single_donor(
    library: TokenLibrary, geometry: Geometry, width: int, height: int, name: str | None, seed: int
) -> TokenChoice:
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
    library: TokenLibrary,
    geometry: Geometry,
    width: int,
    height: int,
    per: Literal["canvas", "window"],
    random: np.random.RandomState,
) -> TokenChoice:
    """Draw patches at random. None comes twice in a draw until the library is used up."""

    def draw(rows: int, columns: int) -> Indices:
        rounds = range(0, rows * columns, len(library.tokens))
        drawn = np.concatenate([random.permutation(len(library.tokens)) for _ in rounds])
        return drawn[: rows * columns].reshape(rows, columns)

    rows, columns = _patches_across(geometry, width, height)
    if per == "canvas":
        patches = windows_of(draw(rows, columns), geometry.grid)
    else:
        patches = np.stack(
            [draw(geometry.grid, geometry.grid) for _ in origins(rows, columns, geometry.grid)]
        )
    return _unturned(patches, {"bag_per": per})


def mosaic(
    library: TokenLibrary, geometry: Geometry, label_map: LabelMap, prefer_inflamed: float
) -> TokenChoice:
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
    inflamed = (rankdata(maps[..., _INFLAMMATION].mean(axis=(1, 2))) - 1) / max(len(maps) - 1, 1)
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
    return TokenChoice(patches, turns, {"library_windows": len(offered) * TURNS, "window_sources": sources})


def _overlaps(wanted: Floats, maps: Floats, turn: int) -> Floats:
    """Return the mean of the walls' and the lumina's soft intersection over union: wanted × offered."""
    offered = np.moveaxis(turned(np.moveaxis(maps, 0, -1), turn), -1, 0)
    scores = []
    for channel in (_WALL, LUMEN):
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


def _unturned(patches: Indices, details: Details) -> TokenChoice:
    return TokenChoice(patches, np.zeros(len(patches), np.intp), details)


def _place(library: TokenLibrary, geometry: Geometry, patch: Indices) -> dict[str, JsonValue]:
    index = int(library.field_of(patch))
    row, column = np.argwhere(library.fields[index] == patch)[0]
    return {"donor": library.names[index], **_pixels(geometry, row, column)}


def _pixels(geometry: Geometry, row: int, column: int) -> dict[str, JsonValue]:
    return {"x": int(column) * geometry.patch, "y": int(row) * geometry.patch}
