"""The two metrics through which a rule keeps out the candidates that would fail a check as finals."""

from sgh_build.parts.declaration import Metric, PairwisePart, Part

FAILED_CHECKS = "failed_checks"
SHARED_REGIONS = "shared_regions"

CHECKS = Part(
    name="checks",
    version=1,
    summary="Counts the checks that a candidate fails, from the screens' results.",
    implementation="sgh_build.pipeline.checking:Checker",
    metrics=(
        Metric(
            name=FAILED_CHECKS,
            family="checks",
            unit="checks",
            definition=(
                "How many of the checks `copy`, `inherited-layout` and `unlike-tissue` the image fails, "
                "without those that `allow` lifts. One that is not measurable does not count."
            ),
            decimals=0,
            tolerance=0,
        ),
    ),
)

TWINS = PairwisePart(
    name="twins",
    version=1,
    summary="Searches candidates for one another with the `regions` screen.",
    implementation="sgh_build.pipeline.twins:Twins",
    metrics=(
        Metric(
            name=SHARED_REGIONS,
            family="checks",
            unit="regions",
            definition="The number of places at which two images show the same tissue, by the copy screen.",
            decimals=0,
            tolerance=0,
        ),
    ),
)
