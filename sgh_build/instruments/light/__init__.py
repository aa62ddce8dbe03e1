"""The three summaries of light and colour of the SurGen study."""

from pydantic import Field

from sgh_build.parts.declaration import InstrumentPart, Metric, Parameters

LAGS = (1, 2, 4, 8, 12, 16)


class LightParameters(Parameters):
    cell_um: float = Field(
        default=4.0, gt=0, description="The side of a cell of the grid that colour is pooled on."
    )


def _persistence(name: str, definition: str) -> Metric:
    return Metric(
        name=name, family="light", unit="index, −1 to 1", definition=definition, decimals=4, tolerance=0.001
    )


LIGHT = InstrumentPart(
    name="light",
    version=2,
    summary="How much of an image is bright, and how far its colours persist. Needs no segmentation.",
    implementation="sgh_build.instruments.light.measure:Light",
    parameters=LightParameters,
    metrics=(
        Metric(
            name="highlight_mass",
            family="light",
            unit="share",
            definition="Pixels with a CIE lightness of at least 0.70 (L* ≥ 70).",
            decimals=4,
            tolerance=0.0005,
        ),
        _persistence(
            "persistence_u",
            "The cone signals M and L−M are pooled on a grid and standardised. This is the normalised lagged "
            "product of their sum, averaged over 1, 2, 4, 8, 12 and 16 cells.",
        ),
        _persistence("persistence_v", "The same for their difference."),
    ),
)
