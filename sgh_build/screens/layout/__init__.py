"""The `layout` screen: a real field's arrangement, redrawn with new pixels.

`features` and `grids` reduce an image to coarse maps. `sweep` and `shortlist` propose places where it fits a
reference, `agreement` weighs a fit against chance, `line` says what is enough, `fits` outlines what a fit
explains, and `power` says whether finding nothing means anything.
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
    version=5,
    check="inherited-layout",
    summary="Finds a real field's arrangement, redrawn with new pixels.",
    implementation="sgh_build.screens.layout.screen:LayoutScreen",
    also_as_stored=True,
    parameters=LayoutParameters,
    metrics=(
        Metric(
            name="layout_inheritance",
            family="layout",
            unit="share",
            definition="The share of the canvas whose arrangement traces to a reference. There is no value "
            "where nothing was found in too little tissue.",
            decimals=3,
            tolerance=0.02,
        ),
    ),
    covers=(
        "The arrangement of colour, texture and grain, against every place in every reference, in all eight "
        "flips and quarter turns, at the reference's size and at half and twice that. Where it could not "
        "have found four in five redrawn fields, and found none, it gives no value."
    ),
    cannot_show=(
        "An arrangement that was rescaled by another factor, warped or turned by another angle, one kept "
        "only in small pieces of a larger image, or one taken from a field that is not among the references. "
        "Near 512 px it misses about one redrawn field in six, and most that were also recoloured."
    ),
)
