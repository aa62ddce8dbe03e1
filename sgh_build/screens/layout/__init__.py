"""The `layout` screen: a real field's arrangement, redrawn with new pixels.

`cells` reduces an image to coarse maps, `proposals` finds where each window of it fits best, `agreement`
weighs a fit against chance, `line` says what is enough, and `tracing` outlines what a fit explains.
"""

from pydantic import Field

from sgh_build.parts.declaration import Metric, Parameters, ScreenPart


class LayoutParameters(Parameters):
    cell_px: int = Field(
        32,
        ge=16,
        le=256,
        multiple_of=16,
        description="The side of a cell; a window is 32 cells. It is in pixels, because a generator keeps "
        "an arrangement down to a size in pixels, whatever the magnification.",
    )
    false_alarm_rate: float = Field(
        0.002,
        ge=1e-9,
        le=0.1,
        description="The share of unrelated images that may be traced to some reference. It sets the line.",
    )


LAYOUT = ScreenPart(
    name="layout",
    version=2,
    check="inherited-layout",
    summary="Finds a real field's arrangement, redrawn with new pixels.",
    implementation="sgh_build.screens.layout.screen:LayoutScreen",
    parameters=LayoutParameters,
    metrics=(
        Metric(
            name="layout_inheritance",
            family="layout",
            unit="share",
            definition="The share of the canvas whose arrangement traces to a reference.",
            decimals=3,
            tolerance=0.02,
        ),
    ),
    covers=(
        "The arrangement of colour, texture and grain, over the whole image and in overlapping windows, "
        "against every place in every reference, in all eight flips and quarter turns."
    ),
    cannot_show=(
        "An arrangement that was rescaled, warped or turned by another angle, one kept only in pieces much "
        "smaller than a window, or one taken from a field that is not among the references. Evenly "
        "textured tissue has little arrangement to find."
    ),
)
