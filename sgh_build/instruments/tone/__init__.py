"""Brightness and sharpness, straight from the pixels."""

from sgh_build.parts.declaration import InstrumentPart, Metric

PALE_LEVEL = 200

TONE = InstrumentPart(
    name="tone",
    version=2,
    summary="How pale and how sharp an image is. Needs no segmentation.",
    implementation="sgh_build.instruments.tone.measure:Tone",
    metrics=(
        Metric(
            name="pale_fraction",
            family="composition",
            unit="share",
            definition=f"Pixels whose red, green and blue are all at least {PALE_LEVEL} of 255.",
            decimals=4,
            tolerance=0.0002,
        ),
        Metric(
            name="detail",
            family="texture",
            unit="grey levels",
            definition="Mean absolute four-neighbour Laplacian of the grey image, at its own pixel size.",
            decimals=3,
            tolerance=0.02,
        ),
    ),
)
