"""The whole-canvas copy screen: an index of the references proposes places, and their pixels decide."""

from sgh_build.parts.declaration import Metric, ScreenPart

REGIONS = ScreenPart(
    name="regions",
    version=2,
    summary="Finds copies anywhere in an image, also flipped, turned, resized, warped or recoloured.",
    implementation="sgh_build.screens.regions.screen:RegionScreen",
    metrics=(
        Metric(
            name="copied_regions",
            family="copy",
            unit="regions",
            definition=(
                "The number of separate regions that are confirmed copies of a reference's pixels. Missing "
                "if none is found and the image, or every reference, is too small or has too little detail."
            ),
            decimals=0,
            tolerance=0,
        ),
    ),
    also_as_stored=True,
    covers=(
        "The whole image was searched for patches of 128 px or more copied from a reference, and for larger "
        "parts or whole fields at a fifth to five times their size, turned by any angle, stretched or "
        "smoothly warped. Flips, recolouring, compression, light blur and a wrong stated scale hide neither."
    ),
    cannot_show=(
        "It can miss smaller patches, small ones that were also resized or warped, heavily blurred ones, and "
        "those with almost no detail. It does not see tissue that was redrawn with new pixels, or taken from "
        "a field that is not a reference."
    ),
)
