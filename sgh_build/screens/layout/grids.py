"""An image at each size of cell that is searched, and how that is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sgh_build.parts.interfaces import Arrays, Reference, Rgb
from sgh_build.screens.layout.agreement import arrangements
from sgh_build.screens.layout.cells import Cells, Maps, View
from sgh_build.screens.layout.features import describe

MIN_CELLS = 6
"""The shortest side that holds an arrangement."""
STEPS = {1: MIN_CELLS, 2: 12}
"""Each size of cell, in the finest cells, with the shortest side that is searched at it.

Larger cells find a likeness that is too broad for a window of small ones. Each size is compared with each, so
an arrangement is also found at half and at twice its size.
"""
LEVELS, GRAINS, SKETCHED = 25, 3, 7
"""How many channels of each kind a cell has."""


@dataclass(frozen=True, eq=False)
class Grid:
    """An image at one size of cell."""

    step: int
    cells: Cells
    sketch: Maps
    """The arrangement of the cells' essentials, by which places are proposed."""
    _views: dict[View, "Grid"] = field(default_factory=dict, init=False)

    def seen(self, view: View) -> "Grid":
        if view not in self._views:
            self._views[view] = Grid(self.step, view.of(self.cells), view.of_sketch(self.sketch))
        return self._views[view]


@dataclass(frozen=True, eq=False)
class ReferenceGrid(Grid):
    reference: Reference

    @property
    def finest_on_canvas(self) -> bool:
        return self.step == 1 and self.reference.to_canvas == 1


def grids(rgb: Rgb, cell_px: int) -> list[Grid]:
    """The finest comes first. An image that is flat, or too small, has none."""
    steps = [step for step, shortest in STEPS.items() if min(rgb.shape[:2]) >= shortest * step * cell_px]
    found = []
    for step in steps:
        cells = describe(rgb, step * cell_px)
        if not cells.textured.any():
            break
        found.append(sketched(step, cells))
    return found


def sketched(step: int, cells: Cells) -> Grid:
    return Grid(step, cells, arrangements(cells.essentials())[0])


def stored(grids: Sequence[Grid]) -> Arrays:
    """One array for each grid, because each array is a file to open."""
    return {
        str(grid.step): np.dstack(
            [
                grid.cells.levels,
                grid.cells.grain.reshape(*grid.cells.shape, -1),
                grid.sketch,
                grid.cells.textured,
            ]
        )
        for grid in grids
    }


def packed(references: Sequence[Reference]) -> Arrays:
    """All the references' grids in one array, which every worker then maps from one file."""
    grids = [
        (number, int(step), np.array(reference.description[step]))
        for number, reference in enumerate(_in_order(references))
        for step in sorted(reference.description)
    ]
    if not grids:
        return {}
    return {
        "cells": np.concatenate([maps.reshape(-1, maps.shape[-1]) for _, _, maps in grids]),
        "grids": np.array([(number, step, *maps.shape[:2]) for number, step, maps in grids]),
    }


def restored(references: Sequence[Reference], arrays: Arrays) -> list[ReferenceGrid]:
    """The grids of the references, as views of what `packed` made."""
    if not arrays:
        return []
    in_order, every_cell, start, found = _in_order(references), arrays["cells"], 0, []
    for number, step, rows, columns in arrays["grids"].tolist():
        maps = every_cell[start : (start := start + rows * columns)].reshape(rows, columns, -1)
        levels, grain, sketch, textured = np.split(maps, np.cumsum([LEVELS, 2 * GRAINS, SKETCHED]), axis=-1)
        cells = Cells(levels, grain.reshape(rows, columns, 2, GRAINS), textured[..., 0] > 0)
        found.append(ReferenceGrid(step, cells, sketch, in_order[number]))
    return found


def _in_order(references: Sequence[Reference]) -> list[Reference]:
    """So that no result depends on the order in which they are given."""
    return sorted(references, key=lambda reference: (reference.name, reference.to_canvas))
