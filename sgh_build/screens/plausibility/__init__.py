"""The `plausibility` screen: blanks, noise, and tissue at the wrong scale.

`tiles` finds where an image shows anything, `octaves` measures a tile's detail, `noise` and `size` read
those measures, and `yardstick` learns from the references what size is usual and whether a wrong one shows.
"""

from sgh_build.parts.declaration import Metric, ScreenPart

PLAUSIBILITY = ScreenPart(
    name="plausibility",
    version=1,
    summary="Finds blanks, noise, and images whose scale is far from the references'.",
    implementation="sgh_build.screens.plausibility.screen:PlausibilityScreen",
    check="unlike-tissue",
    needs_references=False,
    metrics=(
        Metric(
            name="textured_share",
            family="plausibility",
            unit="share",
            definition="The share of the image that stands out from its surroundings. Dense tissue has "
            "about 0.8, and a blank under 0.05.",
            decimals=3,
            tolerance=0.005,
        ),
        Metric(
            name="scale_ratio",
            family="plausibility",
            unit="ratio",
            definition="The size of the image's structures over the references' median. Missing where a "
            "scale that is wrong by 4× would not show.",
            decimals=2,
            tolerance=0.02,
        ),
    ),
    covers="The image is neither blank nor noise. Where `scale_ratio` has a value, its structures are of "
    "about the size of the references'.",
    cannot_show="A scale that is wrong by 2× or less, or wrong in the references too. Nor that the image "
    "shows tissue: another picture with detail of that size passes.",
)
