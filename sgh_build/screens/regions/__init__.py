"""The whole-canvas copy screen: an index of the references proposes places, and their pixels decide."""

from sgh_build.parts.declaration import Metric, ScreenPart

REGIONS = ScreenPart(
    name="regions",
    version=2,
    summary="Finds copied patches anywhere in an image, also flipped, turned, rescaled or recoloured.",
    implementation="sgh_build.screens.regions.screen:RegionScreen",
    metrics=(
        Metric(
            name="copied_regions",
            family="copy",
            unit="regions",
            definition="The number of separate regions that are confirmed copies of a reference's pixels.",
            decimals=0,
            tolerance=0,
        ),
    ),
    also_as_stored=True,
    covers=(
        "The whole image was searched for patches of 128 px or more copied from a reference, in any flip or "
        "quarter turn, recoloured, compressed or lightly blurred, and for whole fields that were cropped, "
        "turned by any angle or rescaled by 0.5 to 2."
    ),
    cannot_show=(
        "It can miss smaller patches, warped or heavily blurred ones, and those with almost no detail. It "
        "does not see tissue that was redrawn with new pixels, or taken from a field that is not a reference."
    ),
)
