"""People's annotations of nuclei, split by slide into a half to tune on and a half to judge on."""

import numpy as np
from PIL import Image

from benchmarks.real import REAL, index


def half(dataset, name):
    """The rows of every other slide: `tune` or `judge`."""
    rows = index(dataset)
    slides = sorted({row["slide"] for row in rows})[("tune", "judge").index(name) :: 2]
    return [row for row in rows if row["slide"] in slides]


def outlines(row):
    """A MoNuSeg field's label image."""
    with Image.open(REAL / "monuseg" / row["mask_file"]) as image:
        return np.asarray(image).astype(np.int64)


def points(row):
    """An OCELOT field's cells: x, y, and 2 for a tumour cell."""
    return np.loadtxt(REAL / "ocelot" / row["points_file"], delimiter=",", ndmin=2)


def f1_scores(found, truth):
    """F1 of two label images, matched one to one: by a centroid inside an outline, and by IoU ≥ 0.5."""
    rows, columns = np.nonzero(found)
    ids = np.unique(found[rows, columns], return_inverse=True)[1]
    areas, true_areas = np.bincount(ids), np.bincount(truth.ravel())
    centroids = [np.rint(np.bincount(ids, axis) / areas).astype(int) for axis in (rows, columns)]
    by_centroid = np.count_nonzero(np.unique(truth[tuple(centroids)]))

    pairs, shared = np.unique(ids * len(true_areas) + truth[rows, columns], return_counts=True)
    ours, theirs = np.divmod(pairs, len(true_areas))
    close = (theirs > 0) & (2 * shared >= areas[ours] + true_areas[theirs] - shared)
    by_iou = min(len(set(ours[close])), len(set(theirs[close])))

    both = len(areas) + np.count_nonzero(true_areas[1:])
    return 2 * by_centroid / both, 2 * by_iou / both
