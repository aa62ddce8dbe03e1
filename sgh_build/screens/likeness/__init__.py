"""`likeness`: links an image to the patient whose slides it resembles more than other patients' tissue does.

A slide keeps its stain, its scanner's colours and its grain throughout, and a generator that learnt from it
gives them back. Each tile of an image is scored for each patient. The image is linked if most of its tiles
pass the threshold for one patient, so a large image has no more chances than a small one.
"""

from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from sgh_build.base.statistics import spread
from sgh_build.base.text import counted, percent
from sgh_build.parts.declaration import Parameters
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
from sgh_build.screens import LIKENESS, PATIENT_LIKENESS
from sgh_build.screens.likeness import cells
from sgh_build.screens.likeness.index import (
    LEAST_PATIENTS,
    STRANGERS_LINKED,
    Calibration,
    Sample,
    TileIndex,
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
        described = cells.describe(rgb)
        return {str(span): cells.tiles_of(described, rgb.shape, span).table for span in _SPANS}

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        samples = _samples(references)
        prepared: dict[str, cells.Floats | cells.Integers] = {}
        mapping = None
        for span in _SPANS:
            sample = samples.pop(span)  # So that it is freed when the next one is indexed.
            sample.thin()
            patients = len(sample.by_patient())
            prepared[f"{span}/patients"] = np.array([patients])
            prepared[f"{span}/added"] = np.array([sample.added])
            if patients < LEAST_PATIENTS:
                continue
            # From the smallest tiles, which every patient has who has larger ones.
            mapping = sample.whitening() if mapping is None else mapping
            index = TileIndex.of(sample, mapping)
            prepared |= index.as_arrays(f"{span}/")
            prepared[f"{span}/calibration"] = np.array(astuple(index.calibration()))
        return prepared

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        results: dict[int, Screened] = {}
        by_span: dict[int, dict[int, _Asked]] = {}
        for place, subject in enumerate(subjects):
            asked = _asked(subject.pixels(), prepared)
            if isinstance(asked, Missing):
                results[place] = Screened(values={PATIENT_LIKENESS: asked}, matches=(), screened_share=0)
            else:
                by_span.setdefault(asked.span, {})[place] = asked
        for span, images in by_span.items():
            index = TileIndex.from_arrays(prepared, f"{span}/")
            calibration = Calibration.from_array(prepared[f"{span}/calibration"])
            details = _details(index, calibration, int(prepared[f"{span}/added"][0]))
            every = index.scores([asked.tiles.features for asked in images.values()])
            for (place, asked), scores in zip(images.items(), every, strict=True):
                match = _closest(asked.tiles, scores, index, calibration.threshold, references)
                results[place] = _screened(match, asked.share, details)
        return [results[place] for place in range(len(subjects))]


def _samples(references: Sequence[Reference]) -> dict[int, Sample]:
    """Return by span the tiles of the patients who have tissue."""
    patients: dict[str, dict[str, list[int]]] = {}
    for number, reference in enumerate(references):
        patients.setdefault(reference.group, {}).setdefault(reference.slide.casefold(), []).append(number)
    samples = {span: Sample() for span in _SPANS}
    for patient, slides in patients.items():
        for numbers in slides.values():
            descriptions = {number: dict(references[number].description) for number in numbers}
            for span, sample in samples.items():
                sample.add(patient, {number: own[str(span)] for number, own in descriptions.items()})
    return samples


class _Asked(NamedTuple):
    """The tiles of an image that are scored, and the share of its cells that show tissue."""

    span: int
    tiles: cells.Tiles
    share: float


def _asked(rgb: Rgb, prepared: Arrays) -> _Asked | Missing:
    """Return what to score of an image, or why it can have no value."""
    described = cells.describe(rgb)
    span = min(*described.shape[:2], _SPANS[-1])
    if not span:
        return Missing(f"the image is under {cells.CELL_PX} px")
    if (patients := int(prepared[f"{span}/patients"][0])) < LEAST_PATIENTS:
        have = counted(patients, "patient")
        return Missing(f"it needs training tissue of {LEAST_PATIENTS} patients, and has that of {have}")
    if reason := _why_blind(Calibration.from_array(prepared[f"{span}/calibration"])):
        return Missing(reason)
    if not (tiles := cells.tiles_of(described, rgb.shape, span)):
        return Missing("the image shows too little tissue")
    scored = cells.Tiles(tiles.table[spread(len(tiles), _TILES_SCORED)])
    return _Asked(span, scored, float(np.isfinite(described[..., 0]).mean()))


def _screened(match: Match, share: float, details: Details) -> Screened:
    return Screened(
        values={PATIENT_LIKENESS: match.score},
        matches=(match,) if match.score > 0 else (),
        nearest=() if match.score > 0 else (match,),
        screened_share=share,
        details=details,
    )


def _details(index: TileIndex, calibration: Calibration, training_tiles: int) -> Details:
    """Return what every result of a search in this index says of it."""
    note = (
        f"A link needs a likeness that at most {percent(STRANGERS_LINKED)} of "
        f"{counted(calibration.tiles, 'real tile')}, from {counted(index.patients, 'patient')}, have to "
        "another patient."
    )
    details = {
        "patients": index.patients,
        "own_linked": round(calibration.own_linked / calibration.own_tried, 3),
    }
    if (held := len(index.vectors)) == training_tiles:
        return {**details, "note": note}
    note += f" The search covers a sample of {held:,} of the {training_tiles:,} training tiles."
    return {**details, "note": note, "sampled_from": training_tiles}


def _why_blind(calibration: Calibration) -> str:
    if calibration.tiles < _LEAST_TILES:
        return f"it needs {_LEAST_TILES} tiles of training tissue, and has {calibration.tiles}"
    if not calibration.own_tried:
        return "no patient is known to have more than one tile, so nothing shows what a patient looks like"
    if calibration.own_linked < _LEAST_OWN_LINKED * calibration.own_tried:
        return "the patients' own tissue does not tell them apart"
    return ""


def _closest(
    tiles: cells.Tiles,
    scores: cells.Floats,
    index: TileIndex,
    threshold: float,
    references: Sequence[Reference],
) -> Match:
    """Find the patient with the best median score, and return the tile that has it beside its nearest."""
    middle = (len(tiles) - 1) // 2
    medians = np.partition(scores, middle, axis=0)[middle]
    patient = int(medians.argmax())
    own = np.flatnonzero(scores[:, patient] == medians[patient])[0]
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
