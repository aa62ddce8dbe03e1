"""Derives the weights of the evidence for a nucleus, from the tuning halves of MoNuSeg and OCELOT alone.

One round of logistic regression on the outlines that survive under the present weights. The weights in
`segmentation/nuclei.py` came from such rounds. Each bias was then set so that the median counts are even,
since false nuclei must make up for those that no outline was traced around.
"""

import numpy as np
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression

from benchmarks import instruments_tables as table
from benchmarks.nuclei_truth import half, outlines, points
from benchmarks.real import pixels
from sgh_build.instruments.segmentation import nuclei
from sgh_build.instruments.segmentation.stains import separate
from sgh_build.instruments.segmentation.view import VIEW_UM, resampled

NEAR_POINT_UM = 3.5
FIELD_WEIGHTS = {"monuseg": 700, "ocelot": 200}
"""MoNuSeg has a quarter as many fields, and its people marked every nucleus."""


def examples(dataset, row):
    """Each surviving outline's evidence and weight, and whether it is the first on a marked nucleus."""
    um_per_px = float(row["um_per_px"])
    view = resampled(pixels(row["path"]), um_per_px, VIEW_UM)
    polygons, evidence = nuclei.candidates(view, separate(view))
    kept, context = nuclei.survivors(polygons, nuclei.log_odds(evidence, nuclei.WEIGHTS), view.shape[:2])
    centres = (polygons[kept].mean(axis=1) + 0.5) * VIEW_UM / um_per_px
    if dataset == "monuseg":
        truth = outlines(row)
        marks = truth[tuple(np.clip(centres.astype(int), 0, len(truth) - 1).T[::-1])]
    else:
        distances, nearest = KDTree(points(row)[:, :2]).query(centres)
        marks = np.where(distances * um_per_px < NEAR_POINT_UM, nearest + 1, 0)
    first = np.isin(np.arange(len(kept)), np.unique(marks, return_index=True)[1])
    return {
        **{name: values[kept] for name, values in evidence.items()},
        **context,
        "right": first & (marks > 0),
        "weight": np.full(len(kept), FIELD_WEIGHTS[dataset] / (int(row["nuclei_count"]) + 150)),
    }


def main():
    fields = [examples(dataset, row) for dataset in FIELD_WEIGHTS for row in half(dataset, "tune")]
    columns = {name: np.concatenate([field[name] for field in fields]) for name in fields[0]}
    for weights in (nuclei.WEIGHTS, nuclei.CONTEXT_WEIGHTS):
        evidence = np.stack([columns[name] for name in weights if name != "bias"], axis=1)
        model = LogisticRegression(C=10, solver="newton-cholesky").fit(
            evidence, columns["right"], columns["weight"]
        )
        table.header("evidence", "in use", "derived")
        for (name, weight), derived in zip(
            weights.items(), [*model.coef_[0], *model.intercept_], strict=True
        ):
            table.row(name, weight, f"{derived:.2f}")


if __name__ == "__main__":
    main()
