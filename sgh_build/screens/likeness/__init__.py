"""`likeness`: links an image to the patient whose slides it resembles more than other patients' tissue does.

A slide keeps its stain, its scanner's colours and its grain throughout, and a generator that learnt from it
gives them back. Each tile of an image is scored for each patient. The image is linked if most of its tiles
pass the threshold for one patient, so a large image has no more chances than a small one.
"""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from sgh_build.base.statistics import spread
from sgh_build.base.text import counted, percent
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Arrays, Box, Match, Missing, Reference, Rgb, Screen, Screened, Subject
from sgh_build.screens import LIKENESS, PATIENT_LIKENESS
from sgh_build.screens.likeness import cells
from sgh_build.screens.likeness.index import (
    LEAST_PATIENTS,
    STRANGERS_LINKED,
    Calibration,
    Patient,
    TileIndex,
    whitening,
)

_SPANS = (1, 2)
"""The sides of a tile, in cells. An image gets the larger one if it holds it."""
_LEAST_TILES = 30
_LEAST_OWN_LINKED = 0.1
"""A search that links less of the patients' own tissue to them is taken to be blind."""
_TILES_SCORED = 512


class LikenessScreen(Screen):
    """Needs no model. A link is a match that is no copy and fails nothing."""

    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        pass

    def describe(self, rgb: Rgb) -> Arrays:
        return cells.describe(rgb)

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        by_span = _patients(references)
        prepared = {f"{span}/patients": np.array([len(by_span[span])]) for span in _SPANS}
        usable = [span for span in _SPANS if len(by_span[span]) >= LEAST_PATIENTS]
        if usable:
            mapping = whitening(by_span[1])
            for span in usable:
                index = TileIndex.of(by_span.pop(span), mapping)
                prepared |= index.as_arrays(f"{span}/")
                prepared[f"{span}/calibration"] = np.array(astuple(index.calibration()))
        return prepared

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        return [_search(cells.describe(subject.pixels()), references, prepared) for subject in subjects]


def _patients(references: Sequence[Reference]) -> dict[int, list[Patient]]:
    """Return by span the patients who have tissue."""
    by_span: dict[int, dict[str, list[tuple[int, cells.Tiles]]]] = {span: {} for span in _SPANS}
    for number, reference in enumerate(references):
        description = dict(reference.description)
        for span, groups in by_span.items():
            tiles = cells.tiles_of(description, span)
            if len(tiles.boxes):
                groups.setdefault(reference.group, []).append((number, tiles))
    return {span: list(groups.values()) for span, groups in by_span.items()}


def _search(description: Arrays, references: Sequence[Reference], prepared: Arrays) -> Screened:
    span = min(*description["cells"].shape[:2], _SPANS[-1])
    if not span:
        return _not_measurable(f"the image is under {cells.CELL_PX} px")
    if (patients := int(prepared[f"{span}/patients"][0])) < LEAST_PATIENTS:
        have = counted(patients, "patient")
        return _not_measurable(
            f"it needs training tissue of {LEAST_PATIENTS} patients, and has that of {have}"
        )
    calibration = Calibration.from_array(prepared[f"{span}/calibration"])
    if reason := _why_blind(calibration):
        return _not_measurable(reason)
    tiles = cells.tiles_of(description, span)
    if not len(tiles.boxes):
        return _not_measurable("the image shows too little tissue")
    match = _closest(tiles, TileIndex.from_arrays(prepared, f"{span}/"), calibration.threshold, references)
    return Screened(
        values={PATIENT_LIKENESS: match.score},
        matches=(match,) if match.score > 0 else (),
        nearest=() if match.score > 0 else (match,),
        screened_share=float(np.isfinite(description["cells"][..., 0]).mean()),
        details={
            "patients": patients,
            "own_linked": round(calibration.own_linked / calibration.own_tried, 3),
            "note": f"A link needs a likeness that at most {percent(STRANGERS_LINKED)} of "
            f"{counted(calibration.tiles, 'real tile')}, from {counted(patients, 'patient')}, have to "
            "another patient.",
        },
    )


def _why_blind(calibration: Calibration) -> str:
    if calibration.tiles < _LEAST_TILES:
        return f"it needs {_LEAST_TILES} tiles of training tissue, and has {calibration.tiles}"
    if not calibration.own_tried:
        return "no patient is known to have more than one tile, so nothing shows what a patient looks like"
    if calibration.own_linked < _LEAST_OWN_LINKED * calibration.own_tried:
        return "the patients' own tissue does not tell them apart"
    return ""


def _closest(
    tiles: cells.Tiles, index: TileIndex, threshold: float, references: Sequence[Reference]
) -> Match:
    """Find the patient with the best median score, and return the tile that has it beside its nearest."""
    scored = spread(len(tiles.boxes), _TILES_SCORED)
    scores, middle = index.scores(tiles.features[scored]), (len(scored) - 1) // 2
    medians = np.partition(scores, middle, axis=0)[middle]
    patient = int(medians.argmax())
    own = scored[np.flatnonzero(scores[:, patient] == medians[patient])[0]]
    other = index.nearest_tile(tiles.features[own], patient)
    return Match(
        reference=references[index.references[other]].name,
        # Rounded as the metric is, so that a rule's `max: 0` keeps out exactly the links.
        score=round(float(medians[patient]) - threshold, LIKENESS.metrics[0].decimals),
        candidate_box=_box(tiles.boxes[own]),
        reference_box=_box(index.boxes[other]),
        copy=False,
        fails=False,
    )


def _box(array: cells.Integers) -> Box:
    x, y, width, height = map(int, array)
    return x, y, width, height


def _not_measurable(reason: str) -> Screened:
    return Screened(values={PATIENT_LIKENESS: Missing(reason)}, matches=(), screened_share=0)
