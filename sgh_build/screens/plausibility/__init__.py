"""The `plausibility` screen: blanks, noise, and tissue at the wrong scale."""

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
            name="empty_share",
            family="plausibility",
            unit="share",
            definition="The share of the image that shows no detail, whatever its colour.",
            decimals=2,
            tolerance=0.02,
        ),
    ),
    covers="The image is neither blank nor noise.",
    cannot_show="That it shows tissue, or that the tissue is right. Only a pathologist can say so.",
)
