"""The `regions` screen."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice

import numpy as np

from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Arrays, Box, Match, Reference, Rgb, Screen, Screened, Subject
from sgh_build.screens.confirmation import Grey, detailed_share, to_grey
from sgh_build.screens.regions.alignment import area, follow
from sgh_build.screens.regions.index import Index, build_index
from sgh_build.screens.regions.landmarks import Landmarks, find_landmarks
from sgh_build.screens.regions.leads import Lead, find_leads

REFERENCE_SPACING = 14
"""Thins out the references' landmarks only where they crowd, which keeps the index small."""
OTHER_SCALES = tuple(2 ** (step / 4) for step in range(-4, 5) if step)
"""Codes survive the 9% by which a copy's scale can differ from the nearest of these."""
LANDMARKS_PER_OTHER_SCALE = 1024
WIDEST_SPACING = 80
"""A rescaled copy is a large one, so a thin sample of its landmarks finds it."""
NEAREST = 3


class RegionScreen(Screen):
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        """The screen has no settings, and works in pixels at any scale."""

    def describe(self, rgb: Rgb) -> Arrays:
        return asdict(find_landmarks(to_grey(rgb).astype(np.float32), spacing=REFERENCE_SPACING))

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        return build_index([Landmarks(**reference.description) for reference in references])

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        greys = [to_grey(subject.pixels()) for subject in subjects]
        leads = _leads(greys, prepared)
        followed: list[list[Match]] = [[] for _ in subjects]
        # Reference by reference, so that each is decoded once and only if a lead points to it.
        for number in sorted({lead.reference for own in leads for lead in own}):
            reference = references[number]
            pixels = to_grey(reference.pixels())
            for subject, grey, own, matches in zip(subjects, greys, leads, followed, strict=True):
                here = [lead for lead in own if lead.reference == number and reference.name != subject.itself]
                matches.extend(follow(lead, grey, pixels, reference.name) for lead in here)
        return [_screened(grey, matches) for grey, matches in zip(greys, followed, strict=True)]


def _leads(greys: Sequence[Grey], prepared: Arrays) -> list[list[Lead]]:
    if not prepared:
        return [[] for _ in greys]
    index = Index(prepared)
    return [find_leads(index.votes(_landmarks_at_all_scales(grey))) for grey in greys]


def _landmarks_at_all_scales(grey: Grey) -> Landmarks:
    spacing = min(WIDEST_SPACING, math.isqrt(grey.size // LANDMARKS_PER_OTHER_SCALE))
    plane = grey.astype(np.float32)
    rescaled = [find_landmarks(plane, scale=scale, spacing=spacing) for scale in OTHER_SCALES]
    return Landmarks.join([find_landmarks(plane), *rescaled])


def _screened(grey: Grey, followed: Sequence[Match]) -> Screened:
    copies = sorted((m for m in followed if m.copy), key=lambda m: (-area(m.candidate_box), -m.score))
    regions = list(_apart(copies))
    names = sorted({match.reference for match in copies})
    matches = [match for name in names for match in _apart(m for m in copies if m.reference == name)]
    others = sorted((m for m in followed if not m.copy and m.score > 0), key=lambda match: -match.score)
    return Screened(
        values={"copied_regions": len(regions)},
        matches=tuple(sorted(matches, key=lambda match: -area(match.candidate_box))),
        screened_share=round(detailed_share(grey), 3),
        nearest=tuple(islice(_apart(others, regions), NEAREST)),
    )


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
