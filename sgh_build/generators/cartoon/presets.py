"""The kinds of cell and the five tissues, as data. Lengths are in µm."""

from dataclasses import dataclass, replace
from typing import Generic, TypeVar

Amount = TypeVar("Amount")


@dataclass(frozen=True)
class CellKind(Generic[Amount]):
    """An epithelial cell, or an array of them. An amount of stain of about 1 is strong."""

    basal_haematoxylin: Amount
    basal_eosin: Amount
    apical_haematoxylin: Amount
    apical_eosin: Amount
    apex_from: Amount
    """The share of the cell's height at which the apical stain takes over."""
    granules: Amount
    nucleus_width: Amount
    nucleus_length: Amount
    """Both are radii."""
    nucleus_lift: Amount
    """From the basement membrane to the centre of the nucleus."""
    chromatin: Amount


CELL_KINDS = {
    #                      basal       apical       apex  grain  nucleus
    "foveolar":   CellKind(0.15, 0.48, 0.045, 0.21, 0.36, 0.70,  3.1, 4.0, 5.6, 0.50),
    "neck":       CellKind(0.20, 0.44, 0.080, 0.26, 0.50, 0.50,  3.2, 3.5, 5.0, 0.56),
    "parietal":   CellKind(0.07, 0.62, 0.060, 0.48, 0.40, 0.55,  3.4, 3.3, 5.8, 0.58),
    "chief":      CellKind(0.40, 0.38, 0.200, 0.28, 0.45, 0.80,  3.4, 3.1, 4.2, 0.70),
    "pyloric":    CellKind(0.13, 0.40, 0.055, 0.17, 0.26, 0.90,  3.7, 2.6, 3.3, 0.66),
    "absorptive": CellKind(0.21, 0.48, 0.110, 0.50, 0.50, 0.35,  3.0, 5.0, 7.0, 0.58),
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Tube:
    """A pit or a gland."""

    radius: float
    """To the basement membrane, where no neighbour presses on it."""
    cell_height: float
    cell_width: float


@dataclass(frozen=True, kw_only=True)
class TissuePreset:
    """A tissue. Depths are from the basement membrane of the surface."""

    pit_spacing: float
    pit: Tube
    gland: Tube
    pit_depth: float
    """Where a pit is half-way through dividing into its glands."""
    thickness: float
    """Where the glands end and the fibrous base begins."""
    gap: float
    """The least lamina propria between two tubes."""
    coiling: float
    """Turns of a pit's glands about each other, per 1,000 µm."""
    gland_cells: tuple[str, str]
    """The commonest kind in the upper part of a gland, and in the lower."""
    across_depth: float
    """Where the `across` cut lies."""
    inflammation: float = 0.0
    """The density of the sheet of lymphocytes and plasma cells, from 0 to 1."""
    follicle_radius: float = 0.0
    metaplasia: float = 0.0
    """The share of pits that are of intestinal type."""


_BODY = TissuePreset(
    pit_spacing=98,
    pit=Tube(radius=37, cell_height=27, cell_width=7.6),
    gland=Tube(radius=22, cell_height=15, cell_width=11.5),
    pit_depth=115,
    thickness=430,
    gap=3,
    coiling=0.5,
    gland_cells=("parietal", "chief"),
    across_depth=215,
)
_ANTRUM = TissuePreset(
    pit_spacing=114,
    pit=Tube(radius=43, cell_height=30, cell_width=7.6),
    gland=Tube(radius=25.5, cell_height=16.5, cell_width=10),
    pit_depth=185,
    thickness=410,
    gap=4.5,
    coiling=1.6,
    gland_cells=("pyloric", "pyloric"),
    across_depth=275,
)
_GASTRITIS = replace(
    _ANTRUM,
    pit_spacing=132,
    pit=Tube(radius=48, cell_height=24, cell_width=7.2),
    gap=10,
    pit_depth=205,
    across_depth=85,
    inflammation=1.0,
    follicle_radius=115,
)
_METAPLASIA = replace(
    _ANTRUM,
    pit_spacing=120,
    pit=Tube(radius=48, cell_height=29, cell_width=7.2),
    pit_depth=260,
    gap=7,
    across_depth=130,
    inflammation=0.15,
    metaplasia=0.9,
)

PRESETS = {
    "normal_body": _BODY,
    "normal_antrum": _ANTRUM,
    "gastritis": _GASTRITIS,
    "metaplasia": _METAPLASIA,
    "mixed": replace(
        _GASTRITIS,
        pit=Tube(radius=50, cell_height=26, cell_width=7.2),
        pit_depth=230,
        inflammation=0.75,
        follicle_radius=95,
        metaplasia=0.5,
    ),
}
