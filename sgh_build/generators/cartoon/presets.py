"""The kinds of cell and the five tissues, as data. Lengths are in µm."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class CellKind:
    """An epithelial cell. Stains are amounts of haematoxylin and eosin, where about 1 is strong."""

    basal_stain: tuple[float, float]
    apical_stain: tuple[float, float]
    apex_from: float
    """The share of the cell's height at which the apical stain takes over."""
    granules: float
    nucleus_radii: tuple[float, float]
    """Across the cell, and along it."""
    nucleus_lift: float
    """From the basement membrane to the centre of the nucleus."""
    chromatin: float


CELL_KINDS = {
    "foveolar": CellKind(
        basal_stain=(0.20, 0.52), apical_stain=(0.05, 0.20), apex_from=0.42, granules=0.30,
        nucleus_radii=(2.8, 4.0), nucleus_lift=5.8, chromatin=0.85,
    ),
    "neck": CellKind(
        basal_stain=(0.26, 0.48), apical_stain=(0.11, 0.28), apex_from=0.60, granules=0.30,
        nucleus_radii=(3.0, 3.4), nucleus_lift=5.0, chromatin=0.90,
    ),
    "parietal": CellKind(
        basal_stain=(0.10, 0.72), apical_stain=(0.09, 0.66), apex_from=0.50, granules=0.26,
        nucleus_radii=(3.3, 3.2), nucleus_lift=7.5, chromatin=0.85,
    ),
    "chief": CellKind(
        basal_stain=(0.46, 0.42), apical_stain=(0.24, 0.40), apex_from=0.50, granules=0.45,
        nucleus_radii=(3.2, 3.0), nucleus_lift=4.4, chromatin=0.95,
    ),
    "pyloric": CellKind(
        basal_stain=(0.16, 0.40), apical_stain=(0.06, 0.15), apex_from=0.28, granules=0.55,
        nucleus_radii=(3.6, 2.3), nucleus_lift=3.2, chromatin=1.00,
    ),
    "absorptive": CellKind(
        basal_stain=(0.27, 0.54), apical_stain=(0.15, 0.58), apex_from=0.55, granules=0.18,
        nucleus_radii=(2.7, 5.2), nucleus_lift=7.4, chromatin=0.90,
    ),
    "goblet": CellKind(
        basal_stain=(0.27, 0.52), apical_stain=(0.16, 0.54), apex_from=0.55, granules=0.18,
        nucleus_radii=(2.9, 3.0), nucleus_lift=4.0, chromatin=1.05,
    ),
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Tube:
    """A pit or a gland."""

    radius: float
    """To the basement membrane, where no neighbour presses on it."""
    cell_height: float
    cell_width: float


@dataclass(frozen=True, kw_only=True)
class Preset:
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


_BODY = Preset(
    pit_spacing=100,
    pit=Tube(radius=37, cell_height=27, cell_width=6.8),
    gland=Tube(radius=23, cell_height=17, cell_width=10.5),
    pit_depth=125,
    thickness=430,
    gap=3,
    coiling=0.5,
    gland_cells=("parietal", "chief"),
    across_depth=150,
)
_ANTRUM = Preset(
    pit_spacing=116,
    pit=Tube(radius=43, cell_height=30, cell_width=6.8),
    gland=Tube(radius=25, cell_height=17, cell_width=8.5),
    pit_depth=200,
    thickness=400,
    gap=4.5,
    coiling=2.2,
    gland_cells=("pyloric", "pyloric"),
    across_depth=160,
)
_GASTRITIS = replace(
    _ANTRUM,
    pit_spacing=138,
    pit=Tube(radius=46, cell_height=24, cell_width=6.5),
    gap=10,
    across_depth=120,
    inflammation=1.0,
    follicle_radius=115,
)
_METAPLASIA = replace(
    _ANTRUM,
    pit_spacing=124,
    pit=Tube(radius=45, cell_height=30, cell_width=6.5),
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
        pit=Tube(radius=48, cell_height=27, cell_width=6.5),
        pit_depth=230,
        inflammation=0.75,
        follicle_radius=95,
        metaplasia=0.5,
    ),
}
