"""How a reference is stored, and the index through which a search reads only the references that it needs.

The index holds the looks and the sketches. The cells, which are ten times as large, stay in the descriptions.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import Mask
from sgh_build.parts.field_names import split_name
from sgh_build.parts.interfaces import Arrays, Reference
from sgh_build.screens.layout.cells import Maps
from sgh_build.screens.layout.fitting import SKETCH_UNIT, best_nearby
from sgh_build.screens.layout.grids import STEPS, Grid, ReferenceGrid
from sgh_build.screens.layout.looks import LOOKS, Numbers, find_patches, index_looks

_SWEPT_WHOLE = 2**21
"""A library of up to so many cells is swept whole: 256 references of 4096×2048 px."""
_LEAST_CELLS_COUNTED = 2**12
"""What a smaller reference counts for in that, since much of the work is the same for any size."""
_USUAL_RANK, _PATCHES_PER_RANK = 3, 4000
"""Where a donor stands on the shortlist: at least so far down, and a rank further for so many patches."""


def to_arrays(grids: Sequence[Grid], tissue: float) -> Arrays:
    """Return a reference's description. `tissue` is how many cells of tissue it holds in one piece."""
    arrays: dict[str, NDArray[Any]] = {"tissue": np.array([tissue], np.float32)}
    for grid in grids:
        arrays |= {
            f"cells-{grid.step}": grid.cells.as_array(),
            f"sketch-{grid.step}": np.rint(grid.sketch * SKETCH_UNIT).clip(-127, 127).astype(np.int8),
            f"patches-{grid.step}": np.hstack(find_patches(grid.cells), dtype=np.float32),
        }
    return arrays


def build_index(references: Sequence[Reference]) -> Arrays:
    """Index the references in the order of their names, so that no result depends on the order given.

    Returns
    -------
    Arrays
        For each name: the `named` reference's place in `references`, its `tissue` at the canvas's scale, and
        whether it is a field `of-slide`. If there are any `grids`, each one's place, step, rows, columns and
        first cell in `sketches`; its name's number among the `owners`; and its patient's among the `groups`.
        For each patch: the `numbers` of its grid, its `corners` and its looks.
    """
    named: list[int] = []
    tissue: list[float] = []
    of_slide: list[bool] = []
    grids = []
    sketches, patches = bytearray(), bytearray()  # Views would keep whole descriptions in memory.
    groups: dict[str, int] = {}
    last, cells = None, 0
    for name, _, place in sorted((each.name, each.to_canvas, place) for place, each in enumerate(references)):
        reference = references[place]
        description = reference.description
        if name != last:
            last = name
            named.append(place)
            tissue.append(0)
            of_slide.append(split_name(name)[1] is not None)
        if reference.to_canvas == 1:
            tissue[-1] = float(description["tissue"][0])
        group = groups.setdefault(reference.group, len(groups))
        for step in (step for step in STEPS if f"sketch-{step}" in description):
            sketch, own = description[f"sketch-{step}"], description[f"patches-{step}"]
            grids.append((place, step, *sketch.shape[:2], cells, len(named) - 1, group, len(own)))
            sketches += sketch.tobytes()
            patches += own.tobytes()
            cells += sketch.shape[0] * sketch.shape[1]
    table = np.array(grids, np.int64).reshape(-1, 8)
    index: dict[str, NDArray[Any]] = {
        "named": np.array(named, np.int64),
        "tissue": np.array(tissue, np.float32),
        "of-slide": np.array(of_slide, np.bool_),
        "grids": table[:, :5],
        "owners": table[:, 5],
        "groups": table[:, 6],
    }
    if not grids:
        return index
    corners, levels = np.hsplit(np.frombuffer(patches, np.float32).reshape(table[:, 7].sum(), -1), [2])
    finest = table[table[:, 1] == 1, 2:4].prod(axis=1)
    index |= {
        "swept-whole": np.array([np.maximum(finest, _LEAST_CELLS_COUNTED).sum() <= _SWEPT_WHOLE]),
        "sketches": np.frombuffer(sketches, np.int8).reshape(cells, -1),
        "numbers": np.repeat(np.arange(len(grids), dtype=np.int32), table[:, 7]),
        "corners": corners.astype(np.int32),
    }
    for look in LOOKS:
        index |= index_looks(look, levels)
    return index


class Library:
    """The references and what `build_index` made of them. Nothing is read until it is asked for."""

    def __init__(self, references: Sequence[Reference], index: Arrays) -> None:
        self.index = {name: np.asarray(array) for name, array in index.items()}
        self._references = references
        self._opened: dict[int, ReferenceGrid] = {}

    def __len__(self) -> int:
        """Return the number of grids."""
        return len(self.index["grids"])

    @property
    def swept_whole(self) -> bool:
        """Whether it is small enough for every image to be swept over every reference."""
        return bool(self.index["swept-whole"][0])

    @property
    def usual_rank(self) -> float:
        """The rank by look that four in five donors' patches reach. Look-alikes crowd a large library."""
        return max(_USUAL_RANK, 0 if self.swept_whole else len(self.index["numbers"]) / _PATCHES_PER_RANK)

    def grid(self, number: int) -> ReferenceGrid:
        if number not in self._opened:
            place, step, rows, columns, first = self.index["grids"][number].tolist()
            sketch = self.index["sketches"][first : first + rows * columns].reshape(rows, columns, -1)
            self._opened[number] = ReferenceGrid(self._references[place], step, sketch)
        return self._opened[number]

    def best_nearby(
        self, squares: Maps, numbers: Numbers, corners: Numbers, reach: int
    ) -> tuple[Maps, Numbers]:
        """Try several squares near a corner of each of some grids. `fitting.best_nearby` says how."""
        places = np.hstack([self.index["grids"][numbers, 2:], corners])
        return best_nearby(squares, self.index["sketches"], places, reach)

    def name(self, owner: int | np.integer) -> str:
        """Return the name that has this number."""
        return self._references[int(self.index["named"][owner])].name

    def owners(self, names: Iterable[str]) -> list[int]:
        """Return the numbers of those names that are references'."""
        every = range(len(self.index["named"]))
        found = ((name, bisect_left(every, name, key=self.name)) for name in names if name)
        return [owner for name, owner in found if owner in every and self.name(owner) == name]

    def without(self, name: str) -> Mask:
        """Return a mask of the grids that are not this reference's."""
        allowed = np.ones(len(self), bool)
        for owner in self.owners([name]):
            allowed[self.index["owners"] == owner] = False
        return allowed
