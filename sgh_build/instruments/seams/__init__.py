"""Visible joins where a generator's windows meet."""

from pydantic import Field

from sgh_build.parts.declaration import InstrumentPart, Metric, Parameters


class SeamParameters(Parameters):
    period_px: int = Field(
        default=256,
        ge=32,
        description="Window borders are looked for at each multiple of this. The default also covers "
        "windows and strides of 512, 768 and 1024 px.",
    )


def _ratio(name: str, definition: str) -> Metric:
    return Metric(name=name, family="seams", unit="ratio", definition=definition, decimals=3, tolerance=0.005)


SEAMS = InstrumentPart(
    name="seams",
    version=2,
    summary="How much more the image jumps at window borders than beside them. 1 is no seam.",
    implementation="sgh_build.instruments.seams.measure:Seams",
    parameters=SeamParameters,
    metrics=(
        _ratio("seam_ratio", "The larger of `seam_ratio_x` and `seam_ratio_y`."),
        _ratio(
            "seam_ratio_x",
            "Mean absolute grey step across a vertical window border, over that of the lines 8 and 16 px "
            "to either side, at the worst border.",
        ),
        _ratio("seam_ratio_y", "As `seam_ratio_x`, across the horizontal borders."),
        _ratio("seam_null", "The larger of `seam_null_x` and `seam_null_y`: `seam_ratio` by chance alone."),
        _ratio("seam_null_x", "As `seam_ratio_x`, on as many lines half a period off the borders."),
        _ratio("seam_null_y", "As `seam_ratio_y`, on as many lines half a period off the borders."),
    ),
)
