"""Derives the weights of the evidence for a nucleus, from the tuning halves of MoNuSeg and OCELOT alone.

One round of logistic regression on the outlines that survive under the present weights. The weights in
`segmentation/nuclei.py` are where repeated rounds settle.
"""

import numpy as np
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression

from benchmarks.nuclei_truth import half, outlines, points
from benchmarks.real import pixels
from sgh_build.instruments.segmentation import nuclei
from sgh_build.instruments.segmentation.stains import separate
from sgh_build.instruments.segmentation.view import VIEW_UM, resampled

NEAR_POINT_UM = 3.5
FIELD_WEIGHTS = {"monuseg": 700, "ocelot": 200}
"""MoNuSeg has a quarter as many fields, and its people marked every nucleus."""
EVEN_COUNTS = 0.35
"""Added to the bias, so that false nuclei make up for those that no outline was traced around."""


def examples(dataset, row):
    """The evidence for each surviving outline, whether it is the first to find a marked nucleus, a weight."""
    um_per_px = float(row["um_per_px"])
    view = resampled(pixels(row["path"]), um_per_px, VIEW_UM)
    polygons, evidence = nuclei.candidates(view, separate(view))
    table = np.stack([evidence[name] for name in nuclei.WEIGHTS], axis=1)
    kept = nuclei.survivors(polygons, table @ list(nuclei.WEIGHTS.values()) + nuclei.BIAS, view.shape[:2])
    centres = (polygons[kept].mean(axis=1) + 0.5) * VIEW_UM / um_per_px
    if dataset == "monuseg":
        truth = outlines(row)
        marks = truth[tuple(np.clip(centres.astype(int), 0, len(truth) - 1).T[::-1])]
    else:
        distances, nearest = KDTree(points(row)[:, :2]).query(centres)
        marks = np.where(distances * um_per_px < NEAR_POINT_UM, nearest + 1, 0)
    first = np.isin(np.arange(len(kept)), np.unique(marks, return_index=True)[1])
    weight = FIELD_WEIGHTS[dataset] / (int(row["nuclei_count"]) + 150)
    return table[kept], first & (marks > 0), np.full(len(kept), weight)


def main():
    fields = [examples(dataset, row) for dataset in FIELD_WEIGHTS for row in half(dataset, "tune")]
    table, right, weights = (np.concatenate(part) for part in zip(*fields, strict=True))
    model = LogisticRegression(C=10, solver="newton-cholesky").fit(table, right, sample_weight=weights)
    print("| evidence | in use | derived |\n|---|--:|--:|")
    for (name, weight), derived in zip(nuclei.WEIGHTS.items(), model.coef_[0], strict=True):
        print(f"| {name} | {weight} | {derived:.1f} |")
    print(f"| bias | {nuclei.BIAS} | {model.intercept_[0] + EVEN_COUNTS:.2f} |")


if __name__ == "__main__":
    main()
