"""The features of a field, all from one segmentation."""

from sgh_build.parts.declaration import InstrumentPart, Metric

_Row = tuple[str, str, str]

_PRECISION = {
    # unit: decimals, tolerance
    "share": (4, 0.002),
    "ratio": (3, 0.01),
    "index, −1 to 1": (3, 0.01),
    "per mm²": (1, 5.0),
    "µm": (2, 0.05),
    "µm²": (1, 0.5),
    "px": (0, 64.0),
    "degrees": (1, 0.5),
    "optical density": (4, 0.001),
    "grey levels": (3, 0.02),
    "bits": (3, 0.005),
    "decibels": (2, 0.03),
}


def _family(family: str, *rows: _Row) -> tuple[Metric, ...]:
    return tuple(
        Metric(
            name=name,
            family=family,
            unit=unit,
            definition=definition,
            decimals=_PRECISION[unit][0],
            tolerance=_PRECISION[unit][1],
        )
        for name, unit, definition in rows
    )


NUCLEI = _family(
    "nuclei",
    ("nuclei_per_mm2", "per mm²", "Nuclei over the whole field. A doubtful one counts as a part of one."),
    ("epithelial_nuclei_per_mm2", "per mm²", "Nuclei in the epithelium, over its area."),
    ("nuclear_area", "µm²", "Median area of a nucleus."),
    ("nuclear_area_p10", "µm²", "10th percentile of nuclear area."),
    ("nuclear_area_p90", "µm²", "90th percentile of nuclear area."),
    ("nuclear_area_cv", "ratio", "Standard deviation of nuclear area over its mean."),
    ("nuclear_elongation", "ratio", "Median of a nucleus's long axis over its short one."),
    ("nuclear_circularity", "ratio", "Median of 4π × area / perimeter²."),
    ("spindle_nuclei_share", "share", "Nuclei whose outline is at least 1.7 times as long as wide."),
    ("small_round_nuclei_share", "share", "Nuclei under 25 µm² and less than 1.4 times as long as wide."),
    ("nuclear_edge", "ratio", "Mean fall in haematoxylin over 1 µm of outline; the darkest nuclei hold 1."),
    ("nuclear_mottling", "ratio", "Mean standard deviation of haematoxylin in a nucleus, on that scale."),
    ("nuclear_spacing", "µm", "Median distance from a nucleus to the nearest other."),
    ("nuclear_spacing_cv", "ratio", "Standard deviation of that distance over its mean."),
    ("nuclear_dispersion", "ratio", "Its mean over that of random points in the tissue (Clark and Evans)."),
    (
        "nuclear_neighbour_alignment",
        "index, −1 to 1",
        "Mean cosine of twice the angle between a nucleus and the nearest other, weighted by elongation.",
    ),
    (
        "nuclear_wall_alignment",
        "index, −1 to 1",
        "The same between an epithelial nucleus and the nearby wall of a gland: 1 along it, −1 across it.",
    ),
)
GLANDS = _family(
    "glands",
    ("ring_fraction", "share", "Closed gland rings that enclose a pale lumen. Missing with no rings."),
    ("rings_per_mm2", "per mm²", "Closed gland rings. A doubtful one counts as a part of one."),
    ("ring_diameter", "µm", "Mean diameter of a circle with the area that a ring encloses."),
    ("ring_solidity", "ratio", "Mean of that area over its convex hull's."),
    ("lumina_per_mm2", "per mm²", "Lumina: enclosed pale spaces of at least 100 µm²."),
    ("lumen_diameter", "µm", "Median diameter of a circle with a lumen's area."),
    ("lumen_width", "µm", "Four times the lumina's area over their perimeter: a round one's diameter."),
    ("lumen_lining", "share", "Of the tissue within 3 µm of a lumen, the epithelium."),
    ("largest_lumen_px", "px", "Area of the largest lumen, in the image's pixels. 0 with none."),
    ("vacuoles_per_mm2", "per mm²", "Pale spaces in the epithelium that are smaller than a lumen."),
    ("epithelium_thickness", "µm", "Twice the epithelium's area over its perimeter."),
)
STROMA = _family(
    "stroma",
    ("stromal_nuclei_per_mm2", "per mm²", "Nuclei in the stroma, over its area."),
    ("stromal_nuclear_area", "µm²", "Median area of a stromal nucleus."),
    ("stromal_nuclear_elongation", "ratio", "Median elongation of a stromal nucleus."),
    ("fibre_coherence", "ratio", "Mean coherence of the stroma's structure tensor over 8 µm; 1 is parallel."),
    ("fibre_alignment", "ratio", "Coherence of the structure tensor of all the stroma together."),
    ("fibre_angle", "degrees", "Its fibres' direction, clockwise from horizontal. Turns with the image."),
)
CHANNELS = ("red", "green", "blue")
STAIN = _family(
    "stain",
    ("haematoxylin_mean", "optical density", "Mean haematoxylin in the tissue (Ruifrok and Johnston)."),
    ("haematoxylin_sd", "optical density", "Its standard deviation."),
    ("eosin_mean", "optical density", "Mean eosin in the tissue."),
    ("eosin_sd", "optical density", "Its standard deviation."),
    ("residual_stain", "optical density", "Mean density in the tissue that is neither stain's colour."),
    ("stain_correlation", "index, −1 to 1", "Correlation of haematoxylin with eosin in the tissue."),
    ("nuclear_haematoxylin", "optical density", "Median haematoxylin at the centres of nuclei."),
    ("tissue_red", "grey levels", "Mean red of the tissue."),
    ("tissue_green", "grey levels", "Mean green of the tissue."),
    ("tissue_blue", "grey levels", "Mean blue of the tissue."),
    *(
        (
            f"peak_ink_{colour}",
            "decibels",
            f"How far the darkest 1% of the {colour} channel is from white; 0 is black.",
        )
        for colour in CHANNELS
    ),
    ("peak_saturation", "share", "99th percentile of the tissue's HSV saturation."),
)
BANDS_UM = (1, 2, 4, 8)
TEXTURE = _family(
    "texture",
    ("laplacian_energy", "decibels", "Variance of the grey image's Laplacian at 0.5 µm/px, over its own."),
    ("high_frequency_energy", "decibels", "The same at the image's own pixel size."),
    *(
        (
            f"band_energy_{um}um",
            "decibels",
            f"Grey variance lost in pooling to {um} µm from half that, over all.",
        )
        for um in BANDS_UM
    ),
    ("contrast", "grey levels", "Standard deviation of the grey image at 0.5 µm/px."),
    ("entropy", "bits", "Shannon entropy of its histogram."),
    ("saturation_mean", "share", "Mean HSV saturation of the tissue."),
    ("saturation_sd", "share", "Its standard deviation."),
    (
        "straight_edge_ratio",
        "ratio",
        "Grey step across a whole row or column over that of the lines 2 and 3 px to either side: the mean "
        "of the four highest. Shows pasted tiles, wherever they meet.",
    ),
)
COMPOSITION = _family(
    "composition",
    ("background_fraction", "share", "Pale space that is open to the field's edge and is no lumen."),
    ("lumen_fraction", "share", "The field in lumina."),
    ("epithelium_fraction", "share", "The field in epithelium, with its nuclei."),
    ("stroma_fraction", "share", "The field in stroma, with its nuclei."),
    ("vacuole_fraction", "share", "The field in vacuoles."),
    ("nuclear_fraction", "share", "The summed area of the nuclei over the field's."),
)

TISSUE = InstrumentPart(
    name="tissue",
    version=2,
    summary="Nuclei, glands, stroma, stain, texture and composition, from one segmentation of the field.",
    implementation="sgh_build.instruments.tissue.measure:TissueFeatures",
    metrics=NUCLEI + GLANDS + STROMA + STAIN + TEXTURE + COMPOSITION,
)
