"""Gland rings, lumina and epithelium, and how the field divides among the compartments."""

import numpy as np

from sgh_build.instruments.segmentation import Segmentation
from sgh_build.instruments.segmentation.masks import grown
from sgh_build.instruments.tissue.summaries import (
    area_um2,
    per_mm2,
    perimeter_um,
    region_areas_um2,
    too_little,
    unless,
)
from sgh_build.parts.interfaces import Missing, Tissue, Values

LINING_UM = 3.0
COMPARTMENTS = (Tissue.BACKGROUND, Tissue.LUMEN, Tissue.EPITHELIUM, Tissue.STROMA, Tissue.VACUOLE)


def gland_features(field: Segmentation, um_per_px: float) -> Values:
    rings = field.rings
    lumen, epithelium = field.compartments == Tissue.LUMEN, field.compartments == Tissue.EPITHELIUM
    lumina = region_areas_um2(lumen)
    return {
        "rings_per_mm2": per_mm2(rings.weights.sum(), field.area_um2),
        **unless(
            None if rings.interior.any() else Missing("no closed gland ring was found"),
            ring_fraction=lambda: np.average(rings.lumen, weights=rings.weights),
            ring_diameter=lambda: np.average(2 * np.sqrt(rings.areas_um2 / np.pi), weights=rings.weights),
            ring_solidity=lambda: np.average(rings.solidity, weights=rings.weights),
        ),
        "lumina_per_mm2": per_mm2(len(lumina), field.area_um2),
        "largest_lumen_px": float(lumina.max(initial=0) / um_per_px**2),
        **unless(
            None if lumina.size else Missing("no lumen was found"),
            lumen_diameter=lambda: 2 * np.sqrt(np.median(lumina) / np.pi),
            lumen_width=lambda: 4 * lumina.sum() / perimeter_um(lumen),
            lumen_lining=lambda: epithelium[grown(lumen, LINING_UM) & ~lumen].mean(),
        ),
        "vacuoles_per_mm2": per_mm2(
            len(region_areas_um2(field.compartments == Tissue.VACUOLE)), field.area_um2
        ),
        **unless(
            too_little(epithelium, "epithelium"),
            epithelium_thickness=lambda: 2 * area_um2(epithelium) / perimeter_um(np.pad(epithelium, 1)),
        ),
    }


def composition_features(field: Segmentation) -> Values:
    return {
        **{
            f"{kind.name.lower()}_fraction": float(
                np.count_nonzero(field.compartments == kind) / field.compartments.size
            )
            for kind in COMPARTMENTS
        },
        "nuclear_fraction": float((field.nuclei.certainty * field.nuclei.areas_um2).sum() / field.area_um2),
    }
