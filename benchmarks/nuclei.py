"""Nuclei against people's annotations, on the half of the slides tuned on and on the other half."""

import argparse

import numpy as np
from scipy.stats import spearmanr

from benchmarks import instruments_tables as table
from benchmarks import nuclei_peer
from benchmarks.nuclei_truth import f1_scores, half, outlines
from benchmarks.real import pixels
from sgh_build.instruments.segmentation import segment


def ours(rows):
    """Each field's label image, and the count behind `nuclei_per_mm2`."""
    fields = (segment(pixels(row["path"]), float(row["um_per_px"])) for row in rows)
    return [(field.nucleus_labels(), field.nuclei.certainty.sum()) for field in fields]


def peer(python, rows):
    results = nuclei_peer.run(python, [pixels(row["path"]) for row in rows])
    return [(labels, np.count_nonzero(np.unique(labels))) for labels, _ in results]


def count_error(results, rows):
    return np.median(
        [abs(count / int(row["nuclei_count"]) - 1) for (_, count), row in zip(results, rows, strict=True)]
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=nuclei_peer.__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has HistomicsTK")
    python = parser.parse_args().peer
    tools = {"sgh-build": ours} | ({"HistomicsTK": lambda rows: peer(python, rows)} if python else {})

    cases = [(tool, find, name) for tool, find in tools.items() for name in ("tune", "judge")]

    table.header("MoNuSeg", "half", "fields", "F1, centroid", "F1, IoU ≥ 0.5", "median count error")
    for tool, find, name in cases:
        rows = half("monuseg", name)
        results = find(rows)
        scores = [f1_scores(labels, outlines(row)) for (labels, _), row in zip(results, rows, strict=True)]
        means = (f"{mean:.3f}" for mean in np.mean(scores, axis=0))
        table.row(tool, name, len(rows), *means, f"{count_error(results, rows):.1%}")

    table.header("OCELOT", "half", "fields", "rank correlation", "median count error")
    for tool, find, name in cases:
        rows = half("ocelot", name)
        results = find(rows)
        rank = spearmanr([count for _, count in results], [int(row["nuclei_count"]) for row in rows])[0]
        table.row(tool, name, len(rows), f"{rank:.3f}", f"{count_error(results, rows):.1%}")


if __name__ == "__main__":
    main()
