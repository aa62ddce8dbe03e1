"""A first look at one slide: its scale, and every field that it could give."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from sgh_build.slides.masks import Legend, Mask
from sgh_build.slides.placement import cell_size, is_tissue, place_fields
from sgh_build.slides.settings import Settings
from sgh_build.slides.slide import Box, Scale, Slide, open_slide
from sgh_build.slides.sources import Source
from sgh_build.slides.split import seeded_rank

_SAME_SCALE = 1.1
"""Scanners at one magnification differ by up to a tenth."""


@dataclass(frozen=True)
class Survey:
    source: Source
    scale: Scale
    fingerprint: str | None
    has_colour_profile: bool
    boxes: dict[str, list[Box]]
    """By category, in seeded order. No two overlap, whatever their categories."""
    warnings: tuple[str, ...]


def survey(source: Source, categories: Collection[str], legend: Legend | None, settings: Settings) -> Survey:
    with open_slide(source.path) as slide:
        scale = slide.scale(source.um_per_px)
        mask = Mask(source.mask, legend, (slide.width, slide.height)) if source.mask else None
        factor = settings.um_per_px / scale.um_per_px
        size = max(1, round(settings.width * factor)), max(1, round(settings.height * factor))
        boxes = _boxes(slide, source, mask, categories, size, settings)
        warnings = list(_scale_warnings(slide, scale, settings))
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
    return Survey(source, scale, slide.fingerprint, slide.has_colour_profile, boxes, named)


def _boxes(
    slide: Slide,
    source: Source,
    mask: Mask | None,
    categories: Collection[str],
    size: tuple[int, int],
    settings: Settings,
) -> dict[str, list[Box]]:
    cell = cell_size((slide.width, slide.height), size)
    shape = math.ceil(size[1] / cell), math.ceil(size[0] / cell)
    if shape[0] > slide.height // cell or shape[1] > slide.width // cell:
        return {}
    tissue = is_tissue(slide.overview(cell))
    regions = (
        mask.regions(cell, tissue.shape, source.category) if mask else {source.category: np.ones_like(tissue)}
    )
    placed = place_fields(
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
            Box(column * cell, row * cell, *size)
            for row, column in sorted(places, key=lambda at: seeded_rank(settings.seed, source.slide, *at))
        ]
        for category, places in placed.items()
    }


def _scale_warnings(slide: Slide, scale: Scale, settings: Settings) -> Iterator[str]:
    stated, used = slide.stated_um_per_px, scale.um_per_px
    if stated and max(stated / used, used / stated) > _SAME_SCALE:
        yield f"states {stated:g} µm/px, but the declared {used:g} was used. Check which is right."
    if used / settings.um_per_px > _SAME_SCALE:
        yield (
            f"scanned at {used:g} µm/px, so its fields are enlarged {used / settings.um_per_px:.2g} times "
            "and lack fine detail. Use a finer scan, or raise --um-per-px."
        )
