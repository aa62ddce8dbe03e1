"""How alike two images are."""

from sgh_build.parts.declaration import Metric, PairwisePart

WIDTH_PX = 1024

SIMILARITY = PairwisePart(
    name="similarity",
    version=1,
    summary="Structural similarity of two images, to keep near twins out of one package.",
    implementation="sgh_build.instruments.similarity.compare:Similarity",
    metrics=(
        Metric(
            name="ssim",
            family="pairwise",
            unit="index, −1 to 1",
            definition="Mean SSIM (Wang et al. 2004) in 7×7 windows of the grey images, shrunk to "
            f"{WIDTH_PX} px wide if they are wider.",
            decimals=4,
            tolerance=0.001,
        ),
    ),
)
