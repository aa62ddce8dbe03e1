"""Finds every field that a slide could give, and chooses which of them are taken."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice, zip_longest
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.files.png import Pixels
from sgh_build.slides.masks import AnnotationMask, Legend
from sgh_build.slides.reading import Slide, SlideBox, SlideScale, open_slide
from sgh_build.slides.settings import (
    ExtractionSettings,
    Split,
    seeded_rank,
    split_by_folders,
    split_by_patient,
)
from sgh_build.slides.sources import SlideSource

Cells: TypeAlias = NDArray[np.bool_]
"""Rows × columns: a mask on the coarse grid of square cells that is laid over a slide."""

_MAX_OTHER_CATEGORIES = 0.02
"""The share of a field that may be annotated as something else: an outline's ragged edge, and no more."""

_CELLS_ACROSS_FIELD = 32
_MAX_CELLS_ACROSS_SLIDE = 4096
_MIN_CHROMA = 12
_GLASS = 225
_MAX_GREEN_OVER_RED = 10

_SAME_SCALE = 1.1
"""Scanners at one magnification differ by up to a tenth."""


def _cell_size(slide_size: tuple[int, int], field_size: tuple[int, int]) -> int:
    """Return a cell's side in slide pixels: fine enough to place a field, coarse enough to bound memory."""
    return max(min(field_size) // _CELLS_ACROSS_FIELD, math.ceil(max(slide_size) / _MAX_CELLS_ACROSS_SLIDE))


def _is_tissue(overview: Pixels) -> Cells:
    """Return an overview's stained cells, without glass, grey dirt, or black, green and blue marker ink."""
    red, green, blue = (overview[..., channel].astype(np.int16) for channel in range(3))
    darkest = np.minimum(np.minimum(red, green), blue)
    chroma = np.maximum(np.maximum(red, green), blue) - darkest
    return (chroma >= _MIN_CHROMA) & (darkest < _GLASS) & (green - red <= _MAX_GREEN_OVER_RED)


def _place_fields(
    tissue: Cells,
    regions: Mapping[str, Cells],
    wanted: list[str],
    *,
    shape: tuple[int, int],
    min_tissue: float,
    min_annotated: float,
    corner: int,
) -> dict[str, list[tuple[int, int]]]:
    """Return the (row, column) of as many fields of `shape` cells as fit in each wanted region.

    No two overlap. Fields are packed side by side from one of the four corners: dropping them at random
    would fit about half as many into a narrow annotation. The well-covered places are filled before the
    marginal ones.
    """
    tissue_share = _shares(tissue, shape)
    annotated_share = _shares(np.logical_or.reduce([np.zeros_like(tissue), *regions.values()]), shape)
    free = np.ones(tissue_share.shape, bool)
    placed = {}
    for category in sorted(wanted, key=lambda name: (regions[name].sum(), name)):  # the scarcest first
        own = _shares(regions[category], shape)
        fits = (tissue_share >= min_tissue) & (own >= min_annotated)
        fits &= annotated_share - own <= _MAX_OTHER_CATEGORIES
        fits_well = fits & (tissue_share >= (1 + min_tissue) / 2) & (own >= (1 + min_annotated) / 2)
        placed[category] = [*_pack(fits_well, free, shape, corner), *_pack(fits, free, shape, corner)]
    return placed


def _shares(cells: Cells, shape: tuple[int, int]) -> NDArray[np.float64]:
    """Return the share of true cells under a field, at each place where it lies wholly on the slide."""
    height, width = shape
    sums = np.pad(cells.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32), ((1, 0), (1, 0)))
    counts = sums[height:, width:] - sums[:-height, width:] - sums[height:, :-width] + sums[:-height, :-width]
    return np.asarray(counts / (height * width), np.float64)


def _pack(fits: Cells, free: Cells, shape: tuple[int, int], corner: int) -> Iterator[tuple[int, int]]:
    """Yield the first places that fit, row by row, and clear in `free` the places that overlap them."""
    height, width = shape
    down, across = (-1 if corner & bit else 1 for bit in (1, 2))
    for row in range(len(fits))[::down]:
        for column in np.flatnonzero(fits[row] & free[row])[::across].tolist():
            if free[row, column]:
                free[max(0, row - height + 1) : row + height, max(0, column - width + 1) : column + width] = 0
                yield row, column


@dataclass(frozen=True)
class Survey:
    """What one slide offers: its scale, and the box of every field that fits."""

    source: SlideSource
    scale: SlideScale
    fingerprint: str | None
    has_colour_profile: bool
    boxes: dict[str, list[SlideBox]]
    """By category, in seeded order. No two overlap, whatever their categories."""
    warnings: tuple[str, ...]


def survey(
    source: SlideSource, categories: Collection[str], legend: Legend | None, settings: ExtractionSettings
) -> Survey:
    """Open a slide, and place as many fields of each category as fit on its tissue and in its mask."""
    with open_slide(source.path) as slide:
        scale = slide.scale(source.um_per_px)
        mask = AnnotationMask(source.mask, legend, (slide.width, slide.height)) if source.mask else None
        factor = settings.um_per_px / scale.um_per_px
        size = max(1, round(settings.width * factor)), max(1, round(settings.height * factor))
        boxes = _boxes(slide, source, mask, categories, size, settings)
        warnings = list(_scale_warnings(slide, scale, settings))
        fingerprint = slide.fingerprint()
    if mask and mask.stops_short:
        warnings.append("its mask stops short of the slide's edge. The rest counts as unannotated.")
    if size[0] > slide.width or size[1] > slide.height:
        warnings.append(
            f"at {settings.um_per_px:g} µm/px the whole slide has {slide.width / factor:.0f}×"
            f"{slide.height / factor:.0f} pixels, too few for a field. Lower --width and --height."
        )
    elif not any(boxes.values()):
        advice = "Check the mask's colours, or lower --min-annotated," if mask else "Lower"
        warnings.append(f"no field fits. {advice} --min-tissue, --width or --height.")
    named = tuple(f"{source.path}: {warning}" for warning in warnings)
    return Survey(source, scale, fingerprint, slide.has_colour_profile, boxes, named)


def _boxes(
    slide: Slide,
    source: SlideSource,
    mask: AnnotationMask | None,
    categories: Collection[str],
    size: tuple[int, int],
    settings: ExtractionSettings,
) -> dict[str, list[SlideBox]]:
    cell = _cell_size((slide.width, slide.height), size)
    shape = math.ceil(size[1] / cell), math.ceil(size[0] / cell)
    if shape[0] > slide.height // cell or shape[1] > slide.width // cell:
        return {}
    tissue = _is_tissue(slide.overview(cell))
    regions = (
        mask.regions(cell, tissue.shape, source.category) if mask else {source.category: np.ones_like(tissue)}
    )
    placed = _place_fields(
        tissue,
        regions,
        [category for category in regions if category in categories],
        shape=shape,
        min_tissue=settings.min_tissue,
        min_annotated=settings.min_annotated,
        corner=seeded_rank(settings.seed, source.slide)[0] % 4,
    )
    return {
        category: [
            SlideBox(column * cell, row * cell, *size)
            for row, column in sorted(places, key=lambda at: seeded_rank(settings.seed, source.slide, *at))
        ]
        for category, places in placed.items()
    }


def _scale_warnings(slide: Slide, scale: SlideScale, settings: ExtractionSettings) -> Iterator[str]:
    stated, used = slide.stated_um_per_px, scale.um_per_px
    if stated and max(stated / used, used / stated) > _SAME_SCALE:
        yield f"states {stated:g} µm/px, but the declared {used:g} was used. Check which is right."
    if used / settings.um_per_px > _SAME_SCALE:
        yield (
            f"scanned at {used:g} µm/px, so its fields are enlarged {used / settings.um_per_px:.2g} times "
            "and lack fine detail. Use a finer scan, or raise --um-per-px."
        )


@dataclass(frozen=True)
class CutField:
    """A field that was chosen, and the split that it goes to."""

    survey: Survey
    category: str
    box: SlideBox
    split: Split

    @property
    def file(self) -> str:
        return f"{self.category}/{self.survey.source.slide}_x{self.box.x}_y{self.box.y}.png"

    def row(self, settings: ExtractionSettings) -> dict[str, object]:
        """Return the field's row of the references table."""
        source, scale = self.survey.source, self.survey.scale
        return {
            "file": self.file,
            "category": self.category,
            "split": self.split,
            "slide": source.slide,
            "um_per_px": settings.um_per_px,
            "patient": source.patient,
            "slide_um_per_px": scale.um_per_px,
            "scale_source": scale.source,
            **{f"slide_{key}": value for key, value in asdict(self.box).items()},
            "colour_profile": "not applied" if self.survey.has_colour_profile else "absent",
        }


def choose_fields(surveys: Sequence[Survey], settings: ExtractionSettings) -> list[CutField]:
    """Take up to `count` fields of each category from its slides in turn, and split them by patient."""
    taken = [
        (survey, category, box)
        for category in sorted({category for survey in surveys for category in survey.boxes})
        for survey, box in islice(_in_turn(surveys, category, settings.seed), settings.count)
    ]
    if any(survey.source.split == "heldout" for survey in surveys):
        splits = split_by_folders((_split_unit(survey), survey.source.split) for survey in surveys)
    else:
        splits = split_by_patient(
            ((_split_unit(survey), category) for survey, category, _ in taken),
            heldout_share=settings.heldout,
            seed=settings.seed,
        )
    fields = [CutField(survey, category, box, splits[_split_unit(survey)]) for survey, category, box in taken]
    return sorted(
        fields, key=lambda field: (field.category, field.survey.source.slide, field.box.y, field.box.x)
    )


def _in_turn(surveys: Sequence[Survey], category: str, seed: int) -> Iterator[tuple[Survey, SlideBox]]:
    order = sorted(surveys, key=lambda survey: seeded_rank(seed, category, survey.source.slide))
    for turn in zip_longest(*(survey.boxes.get(category, []) for survey in order)):
        yield from ((survey, box) for survey, box in zip(order, turn, strict=True) if box)


def _split_unit(survey: Survey) -> str:
    """Name what must stay within one split: the patient if known, or else the slide."""
    return f"patient {survey.source.patient}" if survey.source.patient else f"slide {survey.source.slide}"


def shortfalls(
    fields: Sequence[CutField], categories: Sequence[str], settings: ExtractionSettings
) -> Iterator[str]:
    """Yield a warning for each category that has too few fields, or none held out."""
    for category in categories:
        splits = [field.split for field in fields if field.category == category]
        if len(splits) < settings.count:
            yield f"'{category}': {len(splits)} of {settings.count} fields fit. Add slides or shrink fields."
        if splits and settings.heldout and "heldout" not in splits:
            yield f"'{category}': nothing is held out, as no slide is divided. Add another patient's slide."
