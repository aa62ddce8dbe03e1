"""Both searches of several images against the references. Each has half of the false-alarm rate."""

from collections.abc import Sequence
from dataclasses import dataclass

from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.layout.cells import Mask
from sgh_build.screens.layout.fits import Fit
from sgh_build.screens.layout.grids import Grid, ReferenceGrid
from sgh_build.screens.layout.shortlist import Shortlist
from sgh_build.screens.layout.sweep import Sweep, batches

SEARCHES = 2


@dataclass(frozen=True)
class Searched:
    """One image's result."""

    fits: list[Fit]
    places: int
    """How many places one in the sweep stands for."""
    squares: int
    """How many parts of the image one on the shortlist stands for."""


def search(
    images: Sequence[Sequence[Grid]],
    allowed: Sequence[Mask],
    references: Sequence[ReferenceGrid],
    index: Arrays,
) -> list[Searched]:
    """Search each image's grids in the references that its mask allows."""
    asked = [(image if mask.any() else [], mask) for image, mask in zip(images, allowed, strict=True)]
    sweeps = [[Sweep(grid, mask) for grid in image] for image, mask in asked]
    for batch in batches(references) if any(sweeps) else ():
        for own in sweeps:
            for sweep in own:
                sweep.compare(batch)
    results = []
    for (image, mask), own in zip(asked, sweeps, strict=True):
        shortlists = [Shortlist(grid, mask) for grid in image]
        places = SEARCHES * sum(sweep.places for sweep in own)
        squares = SEARCHES * sum(shortlist.squares for shortlist in shortlists)
        proposals = [each for sweep in own for each in sweep.proposals(references, places)]
        proposals += [each for part in shortlists for each in part.proposals(references, index, squares)]
        results.append(Searched([proposal.scored() for proposal in proposals], places, squares))
    return results
