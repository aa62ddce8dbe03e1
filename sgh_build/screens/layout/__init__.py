"""The `layout` screen: finds a real field's arrangement of tissue, redrawn with new pixels.

`cells` and `grids` describe an image as a grid of cells, and `library` and `looks` index the references.
`search` and `shortlist` propose places where an image may lie on a reference, `agreement` scores them, and
`threshold` says which scores are findings.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from sgh_build.instruments.pixels import Mask
from sgh_build.parts.interfaces import (
    Arrays,
    Box,
    Details,
    Match,
    Missing,
    Reference,
    Rgb,
    Screen,
    Screened,
    Subject,
)
from sgh_build.screens import LayoutParameters
from sgh_build.screens.layout.cells import Cell, Region
from sgh_build.screens.layout.grids import MIN_CELLS, Grid, ScoredPlacement, make_grids
from sgh_build.screens.layout.library import Library, build_index, to_arrays
from sgh_build.screens.layout.search import SearchResult, score_places
from sgh_build.screens.layout.threshold import SearchPower, count_tissue, estimate_spread, score_threshold
from sgh_build.screens.unsearched import first_not_searched

_NEAREST = 3
_REPEAT_SHARE = 0.5
"""A window or outline repeats a finding when this share of it is already traced to the same reference."""


class LayoutScreen(Screen):
    def __init__(self, parameters: LayoutParameters, um_per_px: float) -> None:
        self._cell_px = parameters.cell_px
        self._false_alarm_rate = parameters.false_alarm_rate

    def describe(self, rgb: Rgb) -> Arrays:
        grids = make_grids(rgb, self._cell_px)
        return to_arrays(grids, count_tissue(grids, self._cell_px))

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        index = build_index(references)
        return {**index, "spread": np.array([estimate_spread(Library(references, index))])}

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        library = Library(references, prepared)
        images = [make_grids(subject.pixels(), self._cell_px) for subject in subjects]
        results = score_places(images, [library.without(subject.itself) for subject in subjects], library)
        return [
            self._judge(subject, image, searched, library)
            if searched.places
            else self._unsearched(image, library)
            for subject, image, searched in zip(subjects, images, results, strict=True)
        ]

    def _unsearched(self, image: Sequence[Grid], library: Library) -> Screened:
        """Return the result for an image that could be laid on no reference."""
        culprit = "every reference" if image else "the image"
        reason = f"{culprit} is flat or has a side under {MIN_CELLS * self._cell_px} px"
        details: Details = {"references": {}, "places": 0, **_named(library.index["tissue"] == 0, library)}
        return Screened({"layout_inheritance": Missing(reason)}, (), 0.0, details=details)

    def _judge(
        self, subject: Subject, image: Sequence[Grid], searched: SearchResult, library: Library
    ) -> Screened:
        """Judge the scored places of one image."""
        spread = float(library.index["spread"][0])
        threshold_for = partial(score_threshold, false_alarm_rate=self._false_alarm_rate, spread=spread)
        threshold, screenable = threshold_for(searched.places), image[0].cells.screenable
        # A place on the shortlist has a lower threshold. It is credited the difference, so one serves all.
        fits = [
            replace(fit, score=round(fit.score + threshold - threshold_for(fit.places), 2))
            for fit in searched.fits
        ]
        fits.sort(key=lambda fit: -fit.score)
        matches, traced = self._trace([fit for fit in fits if fit.score >= threshold], image[0].cells.shape)
        power = SearchPower.of(searched, library, threshold_for)
        too_small = library.index["tissue"] < power.needed
        too_small[library.owners(traced)] = False
        shortfall = ""
        if not matches:
            held = count_tissue(image, self._cell_px)
            shortfall = power.shortfall(held, too_small, library.owners(subject.donors), library)
        inherited = _share(np.any([*traced.values()], axis=0) & screenable)
        return Screened(
            values={"layout_inheritance": Missing(shortfall) if shortfall else inherited},
            matches=tuple(matches),
            screened_share=0.0 if shortfall else _share(screenable),
            nearest=self._nearest([fit for fit in fits if fit.reference not in traced]),
            details={
                "references": {name: _share(mask & screenable) for name, mask in traced.items()},
                "places": searched.places,
                **_named(too_small, library),
                "line": threshold,
                "spread": spread,
            },
        )

    def _trace(self, fits: Sequence[ScoredPlacement], shape: Cell) -> tuple[list[Match], dict[str, Mask]]:
        """Return the findings, and the cells that trace to each reference. The best fit must come first."""
        matches = []
        traced: dict[str, Mask] = {}
        for fit in fits:
            known = traced.setdefault(fit.reference, np.zeros(shape, bool))
            if known[_on_image(fit, fit.cover(), shape)].mean() < _REPEAT_SHARE:
                outline = fit.outline()
                cells = _on_image(fit, outline, shape)
                if known[cells].mean() < _REPEAT_SHARE:
                    matches.append(self._match(fit, outline, fails=True))
                    known |= cells
        return matches, traced

    def _nearest(self, fits: Sequence[ScoredPlacement]) -> tuple[Match, ...]:
        best: dict[str, ScoredPlacement] = {}
        for fit in fits:
            best.setdefault(fit.reference, fit)
        return tuple(self._match(fit, fit.cover(), fails=False) for fit in list(best.values())[:_NEAREST])

    def _match(self, fit: ScoredPlacement, mask: Mask, *, fails: bool) -> Match:
        placement = fit.placement
        return Match(
            reference=fit.reference,
            score=fit.score,
            candidate_box=_box(
                _bounds(placement.orientation.undo(mask)), placement.image.step * self._cell_px
            ),
            reference_box=_box(
                placement.beneath(_bounds(mask)),
                placement.target.step * self._cell_px * placement.target.reference.to_canvas,
            ),
            copy=False,
            fails=fails,
            turn=placement.orientation.turn,
        )


def _named(unsearched: Mask, library: Library) -> Details:
    """Return the details that name the references that a mask marks."""
    owners = np.flatnonzero(unsearched)
    return first_not_searched(map(library.name, owners), len(owners))


def _on_image(fit: ScoredPlacement, mask: Mask, shape: Cell) -> Mask:
    """Bring a mask of a fit's view to the image's orientation and finest cells."""
    step = fit.placement.image.step
    fine = fit.placement.orientation.undo(mask).repeat(step, axis=0).repeat(step, axis=1)
    return np.pad(
        fine, [(0, side - filled) for side, filled in zip(shape, fine.shape, strict=True)], mode="edge"
    )


def _bounds(mask: Mask) -> Region:
    region: Region = ndimage.find_objects(mask.astype(np.uint8))[0]
    return region


def _box(region: Region, cell_px: float) -> Box:
    (top, bottom), (left, right) = ((int(part.start * cell_px), int(part.stop * cell_px)) for part in region)
    return left, top, right - left, bottom - top


def _share(mask: Mask) -> float:
    return round(float(mask.mean()), 3)
