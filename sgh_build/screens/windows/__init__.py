"""The published copy screen: windows of an image, each slid over every place in every reference."""

from pydantic import Field

from sgh_build.parts.declaration import Metric, Parameters, ScreenPart


class WindowsParameters(Parameters):
    size: int = Field(default=64, ge=8, le=256, description="The side of a window, in pixels.")
    stride: int = Field(default=256, ge=8, description="The distance between windows, in pixels.")
    threshold: float = Field(
        default=0.92,
        gt=0,
        le=1,
        description="The normalised cross-correlation from which a window is a hit. Lower is slower.",
    )


WINDOWS = ScreenPart(
    name="windows",
    version=2,
    summary="Correlates a grid of small windows with every place in every reference.",
    implementation="sgh_build.screens.windows.screen:WindowScreen",
    parameters=WindowsParameters,
    metrics=(
        Metric(
            name="ncc_max",
            family="copy",
            unit="correlation",
            definition=(
                "The highest normalised cross-correlation of any window with any place in any reference. "
                "Exact from the threshold up, and a lower bound below it."
            ),
            decimals=4,
            tolerance=1e-4,
        ),
    ),
    covers=(
        "No window on the grid is a copy of any place in any reference, in the same orientation and at the "
        "same scale."
    ),
    cannot_show=(
        "It does not see what lies between the windows, flat windows, or tissue that was turned, rescaled or "
        "redrawn. A high correlation alone is no copy: one nucleus looks much like another."
    ),
    splits_by_reference=True,
    exact_from=("ncc_max", "threshold"),
)
