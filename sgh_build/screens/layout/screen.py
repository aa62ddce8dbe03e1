"""The `layout` screen's search and its report."""

from collections.abc import Sequence

import numpy as np
from pydantic import JsonValue
from scipy import ndimage

from sgh_build.parts.interfaces import Arrays, Box, Match, Missing, Reference, Rgb, Screen, Screened, Subject
from sgh_build.screens.layout import LayoutParameters
from sgh_build.screens.layout.cells import MIN_CELLS, Cells, Mask, Region, describe
from sgh_build.screens.layout.line import line, spread_among
from sgh_build.screens.layout.passes import Pass, run_pass
from sgh_build.screens.layout.tracing import Fit

NEAREST = 3
ENOUGH_CELLS = 24 * 24
"""With less tissue than this, the screen finds fewer than four in five redrawings."""
KNOWN = 0.5
"""A window or outline repeats a finding when this share of it is already traced to the same reference."""


class LayoutScreen(Screen):
    def __init__(self, parameters: LayoutParameters, um_per_px: float) -> None:
        self._cell_px = parameters.cell_px
        self._false_alarm_rate = parameters.false_alarm_rate

    def describe(self, rgb: Rgb) -> Arrays:
        return dict(vars(describe(rgb, self._cell_px)))

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        return {"spread": np.array([spread_among(references)])}

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        described = {each.name: Cells(**each.description) for each in references}
        skipped = sorted(name for name, cells in described.items() if not _large_enough(cells))
        images = [describe(subject.pixels(), self._cell_px) for subject in subjects]
        # Cells of twice the size find a likeness that is too broad or too faint for any one small window.
        fine, broad = (run_pass(images, described, step) for step in (1, 2))
        spread = float(prepared["spread"][0])
        return [
            self._report(image, passes, skipped, len(skipped) < len(described), spread)
            for image, *passes in zip(images, fine, broad, strict=True)
        ]

    def _report(
        self, image: Cells, passes: Sequence[Pass], skipped: Sequence[str], findable: bool, spread: float
    ) -> Screened:
        places = sum(each.places for each in passes)
        details: dict[str, JsonValue] = {"references": {}, "places": places, "not_searched": list(skipped)}
        if not places:
            culprit = "every reference" if image.usable else "the image"
            reason = f"{culprit} is flat or has a side under {MIN_CELLS * self._cell_px} px"
            return Screened({"layout_inheritance": Missing(reason)}, (), 0.0, details=details)
        least = line(places, self._false_alarm_rate, spread)
        fits = [(fit, each.step) for each in passes for fit in each.fits]
        matches, traced = self._trace([each for each in fits if each[0].score >= least], image.shape)
        screenable = image.screenable
        details |= {"line": least, "spread": spread}
        details["references"] = {name: _share(mask & screenable) for name, mask in traced.items()}
        value: float | Missing = _share(np.any([*traced.values()], axis=0) & screenable)
        if not matches and not (findable and _large_enough(image)):
            culprit = "the references hold" if _large_enough(image) else "the image holds"
            value = Missing(f"{culprit} too little tissue for the screen to find four in five redrawn fields")
        return Screened(
            values={"layout_inheritance": value},
            matches=tuple(sorted(matches, key=lambda match: -match.score)),
            screened_share=0.0 if isinstance(value, Missing) else _share(screenable),
            nearest=self._nearest([each for each in fits if each[0].reference not in traced]),
            details=details,
        )

    def _trace(
        self, fits: Sequence[tuple[Fit, int]], shape: tuple[int, int]
    ) -> tuple[list[Match], dict[str, Mask]]:
        """The findings, and the cells that trace to each reference. The fine pass, first, outlines best."""
        matches = []
        traced: dict[str, Mask] = {}
        for fit, step in fits:
            known = traced.setdefault(fit.reference, np.zeros(shape, bool))
            if known[_on_image(fit, fit.cover(), step, shape)].mean() < KNOWN:
                outline = fit.outline()
                cells = _on_image(fit, outline, step, shape)
                if known[cells].mean() < KNOWN:
                    matches.append(self._match(fit, outline, step, fails=True))
                    known |= cells
        return matches, traced

    def _nearest(self, fits: Sequence[tuple[Fit, int]]) -> tuple[Match, ...]:
        best: dict[str, tuple[Fit, int]] = {}
        for fit, step in sorted(fits, key=lambda each: -each[0].score):
            best.setdefault(fit.reference, (fit, step))
        return tuple(
            self._match(fit, fit.cover(), step, fails=False) for fit, step in list(best.values())[:NEAREST]
        )

    def _match(self, fit: Fit, mask: Mask, step: int, *, fails: bool) -> Match:
        return Match(
            reference=fit.reference,
            score=fit.score,
            candidate_box=_box(_bounds(fit.laid.view.undo(mask)), step * self._cell_px),
            reference_box=_box(fit.laid.beneath(_bounds(mask)), step * self._cell_px),
            copy=False,
            fails=fails,
            turn=fit.laid.view.turn,
        )


def _large_enough(cells: Cells) -> bool:
    return cells.usable and int(cells.screenable.sum()) >= ENOUGH_CELLS


def _on_image(fit: Fit, mask: Mask, step: int, shape: tuple[int, int]) -> Mask:
    """Bring a mask of a fit's view to the image's orientation and finest cells."""
    fine = fit.laid.view.undo(mask).repeat(step, axis=0).repeat(step, axis=1)
    return np.pad(fine, [(0, side - held) for side, held in zip(shape, fine.shape, strict=True)], mode="edge")


def _bounds(mask: Mask) -> Region:
    region: Region = ndimage.find_objects(mask.astype(np.uint8))[0]
    return region


def _box(region: Region, cell_px: int) -> Box:
    (top, bottom), (left, right) = ((part.start * cell_px, part.stop * cell_px) for part in region)
    return left, top, right - left, bottom - top


def _share(mask: Mask) -> float:
    return round(float(mask.mean()), 3)
