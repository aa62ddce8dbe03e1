"""What the generator keeps of the training fields: a token and a coarse tissue map for each patch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.generators.diffusion.geometry import Geometry, squares, turned, windows_of
from sgh_build.parts.interfaces import Arrays, LabelMap, Reference, Rgb, Tissue

Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.intp]

CELLS = 8
"""Map cells along a patch's side. For PixCell at 0.25 µm/px a cell is 8 µm, which resolves a gland's wall."""
WALL, LUMEN, INFLAMMATION = range(3)
_MAPPED = (
    (Tissue.EPITHELIUM, Tissue.EPITHELIAL_NUCLEUS, Tissue.VACUOLE),
    (Tissue.LUMEN, Tissue.BACKGROUND),  # a lumen that a field's edge cuts open is segmented as background
    (Tissue.STROMAL_NUCLEUS,),
)


def shares(label_map: LabelMap, groups: Sequence[Sequence[Tissue]], height: int, width: int) -> Floats:
    """Height × width × groups: how much of each cell of a coarser grid belongs to each group of labels."""
    masks = (np.isin(label_map, group).astype(np.float32) for group in groups)
    coarse = [cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA) for mask in masks]
    return np.stack(coarse, axis=-1, dtype=np.float32)


def patch_maps(label_map: LabelMap, patch: int) -> Floats:
    """Rows × columns × CELLS × CELLS × 3: the walls, lumina and stromal nuclei of each whole patch."""
    rows, columns = label_map.shape[0] // patch, label_map.shape[1] // patch
    if not rows * columns:
        return np.zeros((rows, columns, CELLS, CELLS, len(_MAPPED)), np.float32)
    whole = label_map[: rows * patch, : columns * patch]
    return squares(shares(whole, _MAPPED, rows * CELLS, columns * CELLS), CELLS)


def patch_tokens(rgb: Rgb, patch: int, turns: int, embed: Callable[[Sequence[Rgb]], Floats]) -> Floats:
    """Rows × columns × turns × width. A turned patch has another token, so each turn is embedded."""
    patches = squares(rgb, patch)
    images = [turned(one, turn) for row in patches for one in row for turn in range(turns)]
    tokens = embed(images)
    return tokens.reshape(*patches.shape[:2], turns, tokens.shape[-1])


def window_tokens(rgb: Rgb, geometry: Geometry, embed: Callable[[Sequence[Rgb]], Floats]) -> Floats:
    """Windows × grid² × width: the tokens of each whole window of an image, as it lies."""
    windows = windows_of(patch_tokens(rgb, geometry.patch, 1, embed), geometry.grid)
    return windows.reshape(len(windows), geometry.grid**2, -1)


def by_name(references: Sequence[Reference]) -> list[Reference]:
    """The order of a library's fields, so that the order of a table's rows changes no image."""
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
class Library:
    """One category's patches, numbered field by field and row by row."""

    names: tuple[str, ...]
    fields: tuple[Indices, ...]
    """For each field, rows × columns of patch numbers."""
    tokens: Floats
    """Patches × turns × width."""
    maps: Floats | None
    """Patches × CELLS × CELLS × 3. Only a mosaic needs them."""

    @classmethod
    def of(cls, references: Sequence[Reference], gathered: Arrays) -> "Library":
        shapes = gathered["shapes"]
        ends = np.cumsum(shapes.prod(axis=1))
        runs = np.split(np.arange(ends[-1]), ends[:-1])
        fields = tuple(run.reshape(shape) for run, shape in zip(runs, shapes, strict=True))
        names = tuple(reference.name for reference in by_name(references))
        return cls(names, fields, gathered["tokens"], gathered.get("maps"))

    def field_of(self, patches: Indices) -> Indices:
        return np.searchsorted(np.cumsum([field.size for field in self.fields]), patches, side="right")
