"""The `regions` screen: finds copied pixels at any position, angle and scale.

`landmarks` finds spots that a copy keeps. `index` pairs them with the references' spots, by their `codes`.
`leads` groups the pairs into places that may be copies, and `alignment` checks each of those on the pixels.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import Grey, to_grey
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
from sgh_build.screens.copy_confirmation import LEAST_SIDE, detailed_share
from sgh_build.screens.regions.alignment import ImagePair, UnreadField, area, check_lead, explains
from sgh_build.screens.regions.index import (
    NEIGHBOURS,
    REFERENCE_LEVELS,
    LandmarkIndex,
    build_index,
    index_entries,
)
from sgh_build.screens.regions.landmarks import OCTAVE, find_landmarks
from sgh_build.screens.regions.leads import Lead, find_leads
from sgh_build.screens.unsearched import not_searched

_SUBJECT_LEVELS = range(-1, 2 * OCTAVE + 2)
"""Some pair of levels fits every ratio of scales from 1/5 to 5. The index holds only whole octaves."""
_REFERENCE_SPACING = 7
"""Thins out the references' landmarks only where they crowd, which keeps the index small. At half size."""
_LANDMARKS_PER_OTHER_LEVEL = 1024
_WIDEST_SPACING = 20
"""A rescaled copy is a large one, so a thin sample of its landmarks finds it."""
_NEAREST = 3
_CORNER = 256
"""So many pixels nearly always show that a large reference has detail, which saves filtering all of it."""
_MOST_TOO_SMALL = 0.2
"""If more of the references' area is too small to search, fewer than four in five copies are found."""


class RegionScreen(Screen):
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        """The screen has no settings, and works in pixels at any scale."""

    def describe(self, rgb: Rgb) -> Arrays:
        grey = to_grey(rgb)
        landmarks = find_landmarks(grey, REFERENCE_LEVELS, lambda _level, _pixels: _REFERENCE_SPACING)
        searchable = any(detailed_share(part) for part in (grey[:_CORNER, :_CORNER], grey))
        return {**index_entries(landmarks, grey.shape), "searchable": np.array(searchable)}

    def prepare(self, references: Sequence[Reference]) -> Iterator[tuple[str, NDArray[Any]]]:
        names, shapes, searched = [], [], set()

        def descriptions() -> Iterator[Arrays]:
            """Walk the references only once, since that reads them from disk."""
            for reference in references:
                description = reference.description
                names.append(reference.name)
                shapes.append(description["shape"].tolist())
                if description["searchable"]:
                    searched.add(reference.name)
                yield description

        yield from build_index(descriptions())
        yield "names", np.array(names, np.str_)
        yield "not_searched", np.array(sorted(set(names) - searched), np.str_)
        # Two are enough to tell whether any but the subject itself is searched.
        yield "some_searched", np.array(sorted(searched)[:2], np.str_)
        yield "share_too_small", np.array(_share_too_small(np.reshape(shapes, (-1, 2))))

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        index = LandmarkIndex(prepared)
        greys = [to_grey(subject.pixels()) for subject in subjects]
        leads: dict[int, dict[int, list[Lead]]] = {}  # By the reference's number, and then the subject's.
        for place, (subject, grey) in enumerate(zip(subjects, greys, strict=True)):
            itself = np.flatnonzero(prepared["names"] == subject.itself if subject.itself else [])
            for lead in _leads(grey, index, itself):
                leads.setdefault(lead.reference, {}).setdefault(place, []).append(lead)
        checked: list[list[Match]] = [[] for _ in subjects]
        # Reference by reference, so that each is decoded once and only if a lead points to it.
        for number in sorted(leads):
            due = {place: _worth_checking(own, checked[place]) for place, own in leads[number].items()}
            if any(due.values()):
                reference = references[number]
                pixels = _pixels_of(reference)
                for place, own in due.items():
                    pair = ImagePair(greys[place], pixels, reference.name, reference.to_canvas)
                    checked[place] += _check_leads(own, pair)
        return [
            _screened(
                grey, matches, not_searched(prepared["not_searched"]), _library_problem(subject, prepared)
            )
            for subject, grey, matches in zip(subjects, greys, checked, strict=True)
        ]


def _pixels_of(reference: Reference) -> Grey | UnreadField:
    if reference.crop is None:
        return to_grey(reference.pixels())
    return UnreadField(tuple(reference.description["shape"].tolist()), reference.crop)


def _library_problem(subject: Subject, prepared: Arrays) -> str | None:
    """Return why the references cannot be searched for a subject, or None if they can."""
    if (prepared["some_searched"] == subject.itself).all():
        return "no reference is large and detailed enough to search"
    if prepared["share_too_small"] > _MOST_TOO_SMALL:
        return f"over a fifth of the references' area is in images with a side under {LEAST_SIDE} px"
    return None


def _share_too_small(shapes: NDArray[np.int64]) -> float:
    """Return the share of the references' area that is in images too small to search.

    Flat references are not searched either, but hold no tissue to copy.
    """
    areas = shapes.prod(axis=1)
    return float(areas[shapes.min(axis=1) < LEAST_SIDE].sum() / max(areas.sum(), 1))


def _leads(grey: Grey, index: LandmarkIndex, itself: NDArray[np.intp]) -> list[Lead]:
    """Return an image's leads. `itself` numbers the references that are the image."""
    return find_leads(index.votes(find_landmarks(grey, _SUBJECT_LEVELS, _spacing), without=itself), grey.size)


def _spacing(level: int, pixels: int) -> int:
    """Keep every landmark at the subject's own scale, where a small patch may lie, and a sample elsewhere."""
    return 1 if level == 0 else min(_WIDEST_SPACING, max(1, math.isqrt(pixels // _LANDMARKS_PER_OTHER_LEVEL)))


def _worth_checking(leads: Sequence[Lead], checked: Sequence[Match]) -> list[Lead]:
    """Return the leads, but for those whose place is confirmed in several references already.

    That bounds the work and the record where many references hold the same tissue.
    """
    return [lead for lead in leads if sum(explains(match, lead) for match in checked) < NEIGHBOURS]


def _check_leads(leads: Sequence[Lead], pair: ImagePair) -> list[Match]:
    """Check each lead that no match explains yet. One copy gives a lead at several levels."""
    matches: list[Match] = []
    for lead in leads:
        if not any(explains(match, lead) for match in matches):
            matches.append(check_lead(lead, pair))
    return matches


def _screened(
    grey: Grey, checked: Sequence[Match], details: Details, library_problem: str | None
) -> Screened:
    copies = sorted(
        (match for match in checked if match.copy),
        key=lambda match: (-area(match.candidate_box), -match.score),
    )
    regions = list(_without_overlaps(copies))
    names = sorted({match.reference for match in copies})
    matches = [
        kept
        for name in names
        for kept in _without_overlaps(match for match in copies if match.reference == name)
    ]
    others = sorted(
        (match for match in checked if not match.copy and match.score > 0), key=lambda match: -match.score
    )
    share = detailed_share(grey)
    problem = _image_problem(grey, share) or library_problem
    return Screened(
        values={"copied_regions": Missing(problem) if problem and not regions else len(regions)},
        matches=tuple(sorted(matches, key=lambda match: -area(match.candidate_box))),
        screened_share=0.0 if problem else round(share, 3),
        nearest=tuple(islice(_without_overlaps(others, regions), _NEAREST)),
        details=details,
    )


def _image_problem(grey: Grey, share: float) -> str | None:
    """Return why the image cannot be searched, or None if it can."""
    if min(grey.shape) < LEAST_SIDE:
        return f"it is too small to search, with a side under {LEAST_SIDE} px"
    return None if share else "it has too little detail to search"


def _without_overlaps(matches: Iterable[Match], taken: Iterable[Match] = ()) -> Iterator[Match]:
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
