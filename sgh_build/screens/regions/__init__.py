"""The `regions` screen: an index of the references proposes places, and their pixels decide."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Arrays, Box, Match, Missing, Reference, Rgb, Screen, Screened, Subject
from sgh_build.screens.copy_confirmation import LEAST_SIDE, Grey, detailed_share, to_grey
from sgh_build.screens.regions.alignment import ImagePair, area, explains, follow
from sgh_build.screens.regions.index import LandmarkIndex, Lead, build_index, find_leads
from sgh_build.screens.regions.landmarks import OCTAVE, find_landmarks

REFERENCE_LEVELS = (0, OCTAVE, 2 * OCTAVE)
SUBJECT_LEVELS = range(-1, 2 * OCTAVE + 2)
"""Some pair of levels fits every ratio of scales from 1/5 to 5. The index holds only whole octaves."""
REFERENCE_SPACING = 7
"""Thins out the references' landmarks only where they crowd, which keeps the index small. At half size."""
LANDMARKS_PER_OTHER_LEVEL = 1024
WIDEST_SPACING = 20
"""A rescaled copy is a large one, so a thin sample of its landmarks finds it."""
NEAREST = 3
MOST_TOO_SMALL = 0.2
"""With more of the real tissue out of reach, four in five copies could not be found."""


class RegionScreen(Screen):
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        """The screen has no settings, and works in pixels at any scale."""

    def describe(self, rgb: Rgb) -> Arrays:
        grey = to_grey(rgb)
        landmarks = find_landmarks(grey, REFERENCE_LEVELS, lambda _level, _pixels: REFERENCE_SPACING)
        return vars(landmarks) | {
            "searchable": np.array(detailed_share(grey) > 0),
            "shape": np.array(grey.shape),
        }

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        descriptions = [reference.description for reference in references]
        kept = {
            key: np.array([description[key] for description in descriptions])
            for key in ("searchable", "shape")
        }
        return {**kept, **build_index(descriptions)}

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        greys = [to_grey(subject.pixels()) for subject in subjects]
        numbers: dict[str, list[int]] = {}
        for number, reference in enumerate(references):
            numbers.setdefault(reference.name, []).append(number)
        leads = _leads(greys, [numbers.get(subject.itself, []) for subject in subjects], prepared)
        followed: list[list[Match]] = [[] for _ in subjects]
        # Reference by reference, so that each is decoded once and only if a lead points to it.
        for number in sorted({lead.reference for own in leads for lead in own}):
            reference = references[number]
            pixels = to_grey(reference.pixels())
            for grey, own, matches in zip(greys, leads, followed, strict=True):
                pair = ImagePair(grey, pixels, reference.name, reference.to_canvas)
                matches += _follow_all([lead for lead in own if lead.reference == number], pair)
        searched = {references[number].name for number in np.flatnonzero(prepared["searchable"]).tolist()}
        too_small = _share_too_small(prepared["shape"].reshape(-1, 2))
        skipped = sorted(numbers.keys() - searched)

        def lacking(subject: Subject) -> str | None:
            if searched <= {subject.itself}:
                return "no reference is large and detailed enough to search"
            if too_small > MOST_TOO_SMALL:
                return f"over a fifth of the references' area is in images with a side under {LEAST_SIDE} px"
            return None

        return [
            _screened(grey, matches, skipped, lacking(subject))
            for subject, grey, matches in zip(subjects, greys, followed, strict=True)
        ]


def _share_too_small(shapes: NDArray[np.int64]) -> float:
    """Of the references' area. Flat references are not searched either, but hold no tissue to copy."""
    areas = shapes.prod(axis=1)
    return float(areas[shapes.min(axis=1) < LEAST_SIDE].sum() / max(areas.sum(), 1))


def _leads(greys: Sequence[Grey], themselves: Sequence[list[int]], prepared: Arrays) -> list[list[Lead]]:
    if "index" not in prepared:
        return [[] for _ in greys]
    index = LandmarkIndex(prepared)
    return [
        find_leads(index.votes(find_landmarks(grey, SUBJECT_LEVELS, _spacing), without=itself), grey.size)
        for grey, itself in zip(greys, themselves, strict=True)
    ]


def _spacing(level: int, pixels: int) -> int:
    """Every landmark at the subject's own scale, where a small patch may lie, and a sample elsewhere."""
    return 1 if level == 0 else min(WIDEST_SPACING, max(1, math.isqrt(pixels // LANDMARKS_PER_OTHER_LEVEL)))


def _follow_all(leads: Sequence[Lead], pair: ImagePair) -> list[Match]:
    """One copy gives a lead at several levels, so those that are explained already are passed over."""
    matches: list[Match] = []
    for lead in leads:
        if not any(explains(match, lead) for match in matches):
            matches.append(follow(lead, pair))
    return matches


def _screened(grey: Grey, followed: Sequence[Match], skipped: Sequence[str], lacking: str | None) -> Screened:
    copies = sorted((m for m in followed if m.copy), key=lambda m: (-area(m.candidate_box), -m.score))
    regions = list(_apart(copies))
    names = sorted({match.reference for match in copies})
    matches = [match for name in names for match in _apart(m for m in copies if m.reference == name)]
    others = sorted((m for m in followed if not m.copy and m.score > 0), key=lambda match: -match.score)
    share = detailed_share(grey)
    obstacle = _obstacle(grey, share) or lacking
    return Screened(
        values={"copied_regions": Missing(obstacle) if obstacle and not regions else len(regions)},
        matches=tuple(sorted(matches, key=lambda match: -area(match.candidate_box))),
        screened_share=0.0 if obstacle else round(share, 3),
        nearest=tuple(islice(_apart(others, regions), NEAREST)),
        details={"not_searched": list(skipped)},
    )


def _obstacle(grey: Grey, share: float) -> str | None:
    """Why finding nothing would mean nothing."""
    if min(grey.shape) < LEAST_SIDE:
        return f"it is too small to search, with a side under {LEAST_SIDE} px"
    return None if share else "it has too little detail to search"


def _apart(matches: Iterable[Match], taken: Iterable[Match] = ()) -> Iterator[Match]:
    """Drop each match that lies mostly inside one that is taken, or one before it."""
    boxes = [match.candidate_box for match in taken]
    for match in matches:
        if all(2 * _overlap(match.candidate_box, box) <= area(match.candidate_box) for box in boxes):
            boxes.append(match.candidate_box)
            yield match


def _overlap(one: Box, other: Box) -> int:
    width = min(one[0] + one[2], other[0] + other[2]) - max(one[0], other[0])
    height = min(one[1] + one[3], other[1] + other[3]) - max(one[1], other[1])
    return max(0, width) * max(0, height)
