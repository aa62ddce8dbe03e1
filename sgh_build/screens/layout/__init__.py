"""The `layout` screen: a real field's arrangement, redrawn with new pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import JsonValue
from scipy import ndimage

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
from sgh_build.screens.layout.cells import Cell, Mask, Region
from sgh_build.screens.layout.grids import MIN_CELLS, Grid, ScoredPlacement, grids, packed, restored, stored
from sgh_build.screens.layout.search import SearchResult, search
from sgh_build.screens.layout.shortlist import STAINED, build_index
from sgh_build.screens.layout.threshold import USUAL_RANK, Power, line, spread_among, tissue, tissue_by_name

NEAREST = 3
KNOWN = 0.5
"""A window or outline repeats a finding when this share of it is already traced to the same reference."""


class LayoutScreen(Screen):
    def __init__(self, parameters: LayoutParameters, um_per_px: float) -> None:
        self._cell_px = parameters.cell_px
        self._false_alarm_rate = parameters.false_alarm_rate

    def describe(self, rgb: Rgb) -> Arrays:
        return stored(grids(rgb, self._cell_px))

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        arrays = packed(references)
        described = restored(references, arrays)
        if not described:
            return {}
        index = build_index(described)
        return {**arrays, **index, "spread": np.array([spread_among(described, index)])}

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        described = restored(references, prepared)
        images = [grids(subject.pixels(), self._cell_px) for subject in subjects]
        allowed = [np.array([each.reference.name != own.itself for each in described]) for own in subjects]
        results = search(images, allowed, described, prepared)
        held = tissue_by_name(references, described, self._cell_px)
        return [
            self._report(subject, image, searched, held, prepared)
            if searched.places
            else self._unsearched(image, held)
            for subject, image, searched in zip(subjects, images, results, strict=True)
        ]

    def _unsearched(self, image: Sequence[Grid], held: Mapping[str, float]) -> Screened:
        culprit = "every reference" if image else "the image"
        reason = f"{culprit} is flat or has a side under {MIN_CELLS * self._cell_px} px"
        empty: list[JsonValue] = [name for name, amount in held.items() if not amount]
        details: Details = {"references": {}, "places": 0, "not_searched": empty}
        return Screened({"layout_inheritance": Missing(reason)}, (), 0.0, details=details)

    def _report(
        self,
        subject: Subject,
        image: Sequence[Grid],
        searched: SearchResult,
        held: Mapping[str, float],
        prepared: Arrays,
    ) -> Screened:
        spread = float(prepared["spread"][0])
        line_for = partial(line, false_alarm_rate=self._false_alarm_rate, spread=spread)
        least, screenable = line_for(searched.places), image[0].cells.screenable
        # A place on the shortlist has a lower line. It is credited the difference, so one line serves all.
        fits = [
            replace(fit, score=round(fit.score + least - line_for(fit.places), 2)) for fit in searched.fits
        ]
        fits.sort(key=lambda fit: -fit.score)
        matches, traced = self._trace([fit for fit in fits if fit.score >= least], image[0].cells.shape)
        among_tiles = searched.squares == 1 and len(prepared["numbers"]) < 2 * len(held)
        power = Power(line_for(searched.squares * STAINED.places_at(USUAL_RANK)), among_tiles)
        doubt = "" if matches else power.doubt(tissue(image, self._cell_px), held, subject.donors)
        inherited = _share(np.any([*traced.values()], axis=0) & screenable)
        return Screened(
            values={"layout_inheritance": Missing(doubt) if doubt else inherited},
            matches=tuple(matches),
            screened_share=0.0 if doubt else _share(screenable),
            nearest=self._nearest([fit for fit in fits if fit.reference not in traced]),
            details={
                "references": {name: _share(mask & screenable) for name, mask in traced.items()},
                "places": searched.places,
                "not_searched": [name for name in power.too_small(held) if name not in traced],
                "line": least,
                "spread": spread,
            },
        )

    def _trace(self, fits: Sequence[ScoredPlacement], shape: Cell) -> tuple[list[Match], dict[str, Mask]]:
        """The findings, and the cells that trace to each reference. The best fit must come first."""
        matches = []
        traced: dict[str, Mask] = {}
        for fit in fits:
            known = traced.setdefault(fit.reference, np.zeros(shape, bool))
            if known[_on_image(fit, fit.cover(), shape)].mean() < KNOWN:
                outline = fit.outline()
                cells = _on_image(fit, outline, shape)
                if known[cells].mean() < KNOWN:
                    matches.append(self._match(fit, outline, fails=True))
                    known |= cells
        return matches, traced

    def _nearest(self, fits: Sequence[ScoredPlacement]) -> tuple[Match, ...]:
        best: dict[str, ScoredPlacement] = {}
        for fit in fits:
            best.setdefault(fit.reference, fit)
        return tuple(self._match(fit, fit.cover(), fails=False) for fit in list(best.values())[:NEAREST])

    def _match(self, fit: ScoredPlacement, mask: Mask, *, fails: bool) -> Match:
        laid = fit.laid
        return Match(
            reference=fit.reference,
            score=fit.score,
            candidate_box=_box(_bounds(laid.view.undo(mask)), laid.image.step * self._cell_px),
            reference_box=_box(
                laid.beneath(_bounds(mask)), laid.on.step * self._cell_px * laid.on.reference.to_canvas
            ),
            copy=False,
            fails=fails,
            turn=laid.view.turn,
        )


def _on_image(fit: ScoredPlacement, mask: Mask, shape: Cell) -> Mask:
    """Bring a mask of a fit's view to the image's orientation and finest cells."""
    step = fit.laid.image.step
    fine = fit.laid.view.undo(mask).repeat(step, axis=0).repeat(step, axis=1)
    return np.pad(fine, [(0, side - held) for side, held in zip(shape, fine.shape, strict=True)], mode="edge")


def _bounds(mask: Mask) -> Region:
    region: Region = ndimage.find_objects(mask.astype(np.uint8))[0]
    return region


def _box(region: Region, cell_px: float) -> Box:
    (top, bottom), (left, right) = ((int(part.start * cell_px), int(part.stop * cell_px)) for part in region)
    return left, top, right - left, bottom - top


def _share(mask: Mask) -> float:
    return round(float(mask.mean()), 3)
