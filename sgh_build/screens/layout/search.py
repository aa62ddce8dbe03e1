"""Both searches of several images against the references."""

from collections.abc import Sequence
from dataclasses import dataclass

from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.layout.cells import Mask
from sgh_build.screens.layout.fits import Fit
from sgh_build.screens.layout.grids import Grid, ReferenceGrid
from sgh_build.screens.layout.shortlist import LOOKS, Shortlist
from sgh_build.screens.layout.sweep import Sweep, batches

SWEEP_SHARE = 1 - sum(look.share for look in LOOKS)
"""Of the false-alarm rate."""
CROWDING = 1.75
"""The power to which the shortlist's number of squares is raised. Among many look-alikes, a few share a
simple border, such as that of fat, and score higher than a normal variable would."""


@dataclass(frozen=True)
class Searched:
    """One image's result."""

    fits: list[Fit]
    places: int
    """How many places one in the sweep stands for."""
    squares: float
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
        places = round(sum(sweep.places for sweep in own) / SWEEP_SHARE)
        squares = sum(shortlist.squares for shortlist in shortlists) ** CROWDING
        proposals = [each for sweep in own for each in sweep.proposals(references, places)]
        proposals += [each for part in shortlists for each in part.proposals(references, index, squares)]
        results.append(Searched([proposal.scored() for proposal in proposals], places, squares))
    return results
