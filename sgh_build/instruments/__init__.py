"""The declarations of the instruments, which measure images. The modules beside this implement them."""

from functools import partial

from pydantic import Field

from sgh_build.parts.declaration import FittedPart, InstrumentPart, Metric, PairwisePart, Parameters, Part

PALE_LEVEL = 200

TONE = InstrumentPart(
    name="tone",
    version=2,
    summary="How pale and how sharp an image is. Needs no segmentation.",
    implementation="sgh_build.instruments.tone:Tone",
    metrics=(
        Metric(
            name="pale_fraction",
            title="Pale area",
            meaning="The share of the image that is nearly white, such as lumina and glass.",
            family="composition",
            unit="share",
            definition=f"Pixels whose red, green and blue are all at least {PALE_LEVEL} of 255.",
            decimals=4,
            tolerance=0.0002,
        ),
        Metric(
            name="detail",
            title="Sharpness",
            meaning="How sharp the finest detail is. Lower is softer.",
            family="texture",
            unit="grey levels",
            definition="Mean absolute four-neighbour Laplacian of the grey image, at its own pixel size.",
            decimals=3,
            tolerance=0.02,
        ),
    ),
)


class SeamParameters(Parameters):
    period_px: int = Field(
        default=256,
        ge=32,
        description="Window borders are looked for at each multiple of this. The default also covers "
        "windows and strides of 512, 768 and 1024 px.",
    )


_seam_ratio = partial(Metric, family="seams", unit="ratio", decimals=3, tolerance=0.005)

SEAMS = InstrumentPart(
    name="seams",
    version=2,
    summary="How much more the image jumps at window borders than beside them. 1 is no seam.",
    implementation="sgh_build.instruments.seams:Seams",
    parameters=SeamParameters,
    metrics=(
        _seam_ratio(
            name="seam_ratio",
            title="Seams",
            meaning="How much the joins between tiles stand out. Higher is more visible.",
            better="lower",
            definition="The larger of `seam_ratio_x` and `seam_ratio_y`.",
        ),
        _seam_ratio(
            name="seam_ratio_x",
            title="Vertical seams",
            better="lower",
            definition="Mean absolute grey step across a vertical window border, over that of the lines 8 "
            "and 16 px to either side, at the worst border.",
        ),
        _seam_ratio(
            name="seam_ratio_y",
            title="Horizontal seams",
            better="lower",
            definition="As `seam_ratio_x`, across the horizontal borders.",
        ),
        _seam_ratio(
            name="seam_null",
            title="Seams by chance",
            definition="The larger of `seam_null_x` and `seam_null_y`: `seam_ratio` by chance alone.",
        ),
        _seam_ratio(
            name="seam_null_x",
            title="Vertical seams by chance",
            definition="As `seam_ratio_x`, on as many lines half a period off the borders.",
        ),
        _seam_ratio(
            name="seam_null_y",
            title="Horizontal seams by chance",
            definition="As `seam_ratio_y`, on as many lines half a period off the borders.",
        ),
    ),
)


LAGS = (1, 2, 4, 8, 12, 16)


class LightParameters(Parameters):
    cell_um: float = Field(
        default=4.0, gt=0, description="The side of a cell of the grid that colour is pooled on."
    )


_persistence = partial(Metric, family="light", unit="index, −1 to 1", decimals=4, tolerance=0.001)

LIGHT = InstrumentPart(
    name="light",
    version=2,
    summary="How much of an image is bright, and how far its colours persist. Needs no segmentation.",
    implementation="sgh_build.instruments.light:Light",
    parameters=LightParameters,
    metrics=(
        Metric(
            name="highlight_mass",
            title="Bright area",
            family="light",
            unit="share",
            definition="Pixels with a CIE lightness of at least 0.70 (L* ≥ 70).",
            decimals=4,
            tolerance=0.0005,
        ),
        _persistence(
            name="persistence_u",
            title="Colour persistence (sum)",
            definition="The cone signals M and L−M are pooled on a grid and standardised. This is the "
            "normalised lagged product of their sum, averaged over 1, 2, 4, 8, 12 and 16 cells.",
        ),
        _persistence(
            name="persistence_v",
            title="Colour persistence (difference)",
            definition="The same for their difference.",
        ),
    ),
)


TEXTURE_VARIETY = InstrumentPart(
    name="texture-variety",
    version=1,
    summary="Whether one texture fills the whole image. Needs no segmentation.",
    implementation="sgh_build.instruments.texture_variety:TextureVariety",
    metrics=(
        Metric(
            name="texture_variety",
            title="Variety across the image",
            meaning="How much the tissue changes from region to region. Low is one texture all over.",
            better="higher",
            family="texture",
            unit="ratio",
            definition="The spread of eight features of colour and contrast among regions of a quarter of "
            "the shorter side, over their spread among cells of a 48th: the mean over the discriminant axes.",
            decimals=3,
            tolerance=0.002,
        ),
    ),
)


CHANNELS = ("red", "green", "blue")
BANDS_UM = (1, 2, 4, 8)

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


_TITLES = {
    # Where the name, written with spaces, is not plain enough.
    "nuclei_per_mm2": "Nuclei per mm²",
    "epithelial_nuclei_per_mm2": "Epithelial nuclei per mm²",
    "nuclear_area_p10": "Area of small nuclei",
    "nuclear_area_p90": "Area of large nuclei",
    "nuclear_area_cv": "Variation in nuclear area",
    "spindle_nuclei_share": "Spindle nuclei",
    "small_round_nuclei_share": "Small round nuclei",
    "nuclear_edge": "Sharpness of nuclear edges",
    "nuclear_spacing_cv": "Variation in nuclear spacing",
    "nuclear_neighbour_alignment": "Alignment of neighbouring nuclei",
    "nuclear_wall_alignment": "Alignment of nuclei with gland walls",
    "ring_fraction": "Glands with a lumen",
    "rings_per_mm2": "Glands per mm²",
    "ring_diameter": "Gland diameter",
    "ring_solidity": "Gland solidity",
    "lumina_per_mm2": "Lumina per mm²",
    "largest_lumen_px": "Largest lumen",
    "vacuoles_per_mm2": "Vacuoles per mm²",
    "stromal_nuclei_per_mm2": "Stromal nuclei per mm²",
    "haematoxylin_mean": "Haematoxylin",
    "haematoxylin_sd": "Variation in haematoxylin",
    "eosin_mean": "Eosin",
    "eosin_sd": "Variation in eosin",
    **{f"peak_ink_{colour}": f"Darkest {colour}" for colour in CHANNELS},
    "laplacian_energy": "Fine texture",
    "high_frequency_energy": "Finest texture",
    **{f"band_energy_{um}um": f"Texture at {um} µm" for um in BANDS_UM},
    "saturation_mean": "Saturation",
    "saturation_sd": "Variation in saturation",
    "straight_edge_ratio": "Straight edges",
}
_MEANINGS = {
    "nuclei_per_mm2": "Nuclei in a square millimetre, as a program counts them.",
    "ring_fraction": "The share of closed gland rings that enclose a pale lumen.",
}


def _family(family: str, *rows: tuple[str, str, str]) -> tuple[Metric, ...]:
    """Declare tissue metrics from rows of name, unit and definition."""
    return tuple(
        Metric(
            name=name,
            title=_TITLES.get(name, ""),
            meaning=_MEANINGS.get(name, ""),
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
    implementation="sgh_build.instruments.tissue_features:TissueFeatures",
    metrics=NUCLEI + GLANDS + STROMA + STAIN + TEXTURE + COMPOSITION,
)


_overlap = partial(Metric, family="layout", unit="share", decimals=3, tolerance=0.005)

LUMEN_LAYOUT = InstrumentPart(
    name="lumen-layout",
    version=2,
    summary="The overlap of the found lumina with the label map's, beside what a perfect drawing scores.",
    implementation="sgh_build.instruments.lumen_layout:LumenLayout",
    needs_label_map=True,
    metrics=(
        _overlap(
            name="layout_iou",
            title="Overlap with the label map",
            better="higher",
            definition="Intersection over union of the found lumina and the label map's.",
        ),
        _overlap(
            name="layout_iou_ceiling",
            title="Highest possible overlap",
            definition="The same for a flat-coloured drawing of the label map itself.",
        ),
    ),
)


MIN_TRAINING_FIELDS = 4
MIN_COMPONENTS = 2
"""In one dimension MinCovDet takes another path, which can end on a single field."""
FEATURES = tuple(
    metric for metric in TISSUE.metrics if metric.name not in ("largest_lumen_px", "fibre_angle")
)
"""The two left out depend on a field's size and on which way up it is."""


class EnvelopeParameters(Parameters):
    max_components: int = Field(
        default=6,
        ge=MIN_COMPONENTS,
        le=30,
        description="The most principal components to keep; one for every four fields.",
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seeds MinCovDet's random starts.")


ENVELOPE = FittedPart(
    name="envelope",
    version=2,
    summary="A robust distance from the tissue features of the category's training references, of which it "
    f"needs at least {MIN_TRAINING_FIELDS}.",
    implementation="sgh_build.instruments.envelope:Envelope",
    parameters=EnvelopeParameters,
    libraries=("scikit-learn",),
    inputs=tuple(metric.name for metric in FEATURES),
    by_patient=True,
    metrics=(
        Metric(
            name="envelope_d",
            title="Distance from real tissue",
            meaning="How unusual it is, over many features. Lower is more typical.",
            better="lower",
            family="envelope",
            unit="standard deviations",
            definition="Robust Mahalanobis distance from the category's training references, within their "
            "principal components and outside them.",
            decimals=2,
            tolerance=0.05,
        ),
        Metric(
            name="envelope_percentile",
            title="Percentile among real fields",
            better="lower",
            family="envelope",
            unit="percent",
            definition="The category's held-out references whose `envelope_d` is at most this image's.",
            decimals=1,
            tolerance=0.1,
        ),
    ),
)


MIN_LABEL_PATIENTS = 3

LABEL = FittedPart(
    name="label",
    version=1,
    summary="Whether an image's tissue features are those of its own category. It needs training references "
    f"of {MIN_LABEL_PATIENTS} patients in each of two categories that those features tell apart.",
    implementation="sgh_build.instruments.label_margin:LabelMargin",
    inputs=ENVELOPE.inputs,
    sees_all_categories=True,
    metrics=(
        Metric(
            name="label_margin",
            title="Fit to its label",
            meaning="How much more it looks like its own category than like the next. Below 0, it looks "
            "more like another.",
            better="higher",
            family="label",
            unit="standard deviations",
            definition="The distance from the nearest boundary with another category, by a linear "
            "discriminant of the training references. Missing where the real categories do not separate.",
            decimals=2,
            tolerance=0.05,
        ),
    ),
)


NEIGHBOURS = 3
"""An image's neighbourhood reaches to this nearest image of its own side."""
LEAST_PATIENTS = 5
"""The fewest on each side for a set to be compared with real tissue."""

_distance = partial(Metric, family="realism", unit="distance", better="lower")
_share = partial(Metric, family="realism", unit="share", better="higher", decimals=3, tolerance=0.005)

REALISM = Part(
    name="realism",
    version=1,
    summary="Compares a set of images with the training references.",
    metrics=(
        _distance(
            name="kernel_distance",
            definition="How far the two sets differ in all, where 0 is no difference. Chance, or tissue that "
            "both sets hold, can take it below 0.",
            decimals=3,
            tolerance=0.005,
        ),
        _distance(
            name="frechet_distance",
            title="Fréchet distance",
            definition="How far their means and covariances differ. It is higher for a small set.",
            decimals=1,
            tolerance=0.2,
        ),
        _share(name="precision", definition="The share of the images that lie among real fields."),
        _share(name="recall", definition="The share of the real fields that lie among the images."),
        _share(
            name="density",
            unit="ratio",
            better=None,
            definition="How many real fields an image lies near, where 1 is as many as a real field does.",
        ),
        _share(
            name="coverage",
            definition="The share of the real fields that have an image near them. It grows with the set.",
        ),
    ),
)
"""Its metrics are of a whole set, so no rule can name them."""


WIDTH_PX = 1024

SIMILARITY = PairwisePart(
    name="similarity",
    version=1,
    summary="Structural similarity of two images, to keep near twins out of one package.",
    implementation="sgh_build.instruments.similarity:Similarity",
    metrics=(
        Metric(
            name="ssim",
            title="Likeness of two images",
            better="lower",
            family="pairwise",
            unit="index, −1 to 1",
            definition="Mean SSIM (Wang et al. 2004) in 7×7 windows of the grey images, shrunk to "
            f"{WIDTH_PX} px wide if they are wider.",
            decimals=4,
            tolerance=0.001,
        ),
    ),
)


INSTRUMENTS: tuple[InstrumentPart | FittedPart | PairwisePart, ...] = (
    TONE,
    SEAMS,
    LIGHT,
    TEXTURE_VARIETY,
    TISSUE,
    LUMEN_LAYOUT,
    ENVELOPE,
    LABEL,
    SIMILARITY,
)
