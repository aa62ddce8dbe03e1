"""How far a field's features lie from those of its category's real fields."""

from pydantic import Field

from sgh_build.instruments.tissue import TISSUE
from sgh_build.parts.declaration import FittedPart, Metric, Parameters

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
    implementation="sgh_build.instruments.envelope.distance:Envelope",
    parameters=EnvelopeParameters,
    inputs=tuple(metric.name for metric in FEATURES),
    metrics=(
        Metric(
            name="envelope_d",
            family="envelope",
            unit="standard deviations",
            definition="Robust Mahalanobis distance from the category's training references, within their "
            "principal components and outside them.",
            decimals=2,
            tolerance=0.05,
        ),
        Metric(
            name="envelope_percentile",
            family="envelope",
            unit="percent",
            definition="The category's held-out references whose `envelope_d` is at most this image's.",
            decimals=1,
            tolerance=0.1,
        ),
    ),
)
