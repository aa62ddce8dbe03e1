"""One search of several images against the references, at one size of cell."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sgh_build.screens.layout.cells import Cells
from sgh_build.screens.layout.proposals import WINDOW, Windows, blocks
from sgh_build.screens.layout.tracing import Fit, scored


@dataclass(frozen=True)
class Pass:
    """One image's result."""

    step: int
    """How many of the finest cells lie along the side of one of this pass's."""
    places: int
    fits: list[Fit]


def run_pass(
    images: Sequence[Cells],
    references: Mapping[str, Cells],
    step: int,
    compares: Callable[[int, str], bool] = lambda index, name: True,
) -> list[Pass]:
    """Search each image in the references that `compares` allows it.

    An image that fits in a window needs no pass with larger cells.
    """
    pooled = {name: references[name].pooled(step) for name in sorted(references)}
    searches = {
        index: Windows(cells)
        for index, image in enumerate(images)
        if (step == 1 or max(image.shape) > WINDOW) and (cells := image.pooled(step)).usable
    }
    for name, reference in pooled.items():
        asking = [windows for index, windows in searches.items() if compares(index, name)]
        for block in blocks(reference) if asking and reference.usable else ():
            for windows in asking:
                windows.compare(name, block)
    passes = [Pass(step, 0, []) for _ in images]
    for index, windows in searches.items():
        passes[index] = Pass(step, windows.places, scored(windows.proposals(), windows.cells, pooled))
    return passes
