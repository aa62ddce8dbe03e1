"""The `layout` screen's search and its report."""

from collections.abc import Sequence

import numpy as np
from pydantic import JsonValue
from scipy import ndimage

from sgh_build.parts.interfaces import Arrays, Box, Match, Missing, Reference, Rgb, Screen, Screened, Subject
from sgh_build.screens.layout import LayoutParameters, agreement
from sgh_build.screens.layout.cells import MIN_CELLS, Cells, Mask, Region, describe
from sgh_build.screens.layout.proposals import Windows, blocks
from sgh_build.screens.layout.tracing import Fit, Tracer, shifted

NEAREST = 3
KNOWN = 0.75
"""A window or outline repeats a finding when this share of it is already traced to the same reference."""


class LayoutScreen(Screen):
    def __init__(self, parameters: LayoutParameters, um_per_px: float) -> None:
        self._cell_px = parameters.cell_px
        self._false_alarm_rate = parameters.false_alarm_rate

    def describe(self, rgb: Rgb) -> Arrays:
        return dict(vars(describe(rgb, self._cell_px)))

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        usable = [reference for reference in references if reference.description["textured"].any()]
        usable.sort(key=lambda reference: reference.name)
        described = [Cells(**reference.description) for reference in usable]
        images = [describe(subject.pixels(), self._cell_px) for subject in subjects]
        searches = [Windows(image) for image in images]
        for index, reference in enumerate(described):
            for block in blocks(reference):
                for windows in searches:
                    windows.compare(index, block)
        names = [reference.name for reference in usable]
        return [
            self._report(image, windows, names, described) if windows.places else self._unscreened(image)
            for image, windows in zip(images, searches, strict=True)
        ]

    def _report(self, image: Cells, windows: Windows, names: list[str], references: list[Cells]) -> Screened:
        line = round(agreement.line(windows.places, self._false_alarm_rate), 2)
        tracer = Tracer(image, references)
        traced: dict[str, Mask] = {}
        matches: list[Match] = []
        nearest: dict[str, Match] = {}
        for fit in tracer.fits(windows.proposals()):
            name, view = names[fit.placement.reference], fit.placement.view
            if round(fit.score, 2) < line:
                if name not in traced and name not in nearest and len(nearest) < NEAREST:
                    nearest[name] = self._match(name, fit, tracer.cover(fit))
                continue
            known = traced.setdefault(name, np.zeros(image.shape, bool))
            if known[view.undo(tracer.cover(fit))].mean() < KNOWN:
                outline = tracer.outline(fit)
                if known[view.undo(outline)].mean() < KNOWN:
                    matches.append(self._match(name, fit, outline))
                    known |= view.undo(outline)
        screenable = image.screenable
        shares: dict[str, JsonValue] = {name: _share(mask & screenable) for name, mask in traced.items()}
        return Screened(
            values={"layout_inheritance": _share(np.any([*traced.values()], axis=0) & screenable)},
            matches=tuple(matches),
            screened_share=_share(screenable),
            nearest=tuple(nearest.values()),
            details={
                "references": shares,
                "line": line,
                "places": windows.places,
                "references_searched": len(references),
            },
        )

    def _unscreened(self, image: Cells) -> Screened:
        culprit = "every reference" if image.textured.any() else "the image"
        reason = f"{culprit} is flat or has a side under {MIN_CELLS * self._cell_px} px"
        return Screened({"layout_inheritance": Missing(reason)}, (), 0.0, details={"references": {}})

    def _match(self, name: str, fit: Fit, mask: Mask) -> Match:
        return Match(
            reference=name,
            score=round(fit.score, 2),
            candidate_box=self._box(_bounds(fit.placement.view.undo(mask))),
            reference_box=self._box(shifted(_bounds(mask), fit.placement.offset)),
            copy=False,
            fails=False,
            turn=fit.placement.view.turn,
        )

    def _box(self, region: Region) -> Box:
        (top, bottom), (left, right) = (
            (part.start * self._cell_px, part.stop * self._cell_px) for part in region
        )
        return left, top, right - left, bottom - top


def _bounds(mask: Mask) -> Region:
    region: Region = ndimage.find_objects(mask.astype(np.uint8))[0]
    return region


def _share(mask: Mask) -> float:
    return round(float(mask.mean()), 3)
