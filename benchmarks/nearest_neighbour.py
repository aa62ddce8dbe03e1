"""Which planted patches a data set's build found, beside a nearest-neighbour search on DINOv2 vectors.

It takes a study that `benchmarks.tiles` wrote and that has been built. Without one, it builds a small one.
"""

import argparse
import csv
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import sgh_build
from benchmarks import copies, planting, tiles
from benchmarks.real import pixels
from sgh_build.pipeline.workers import hold_to_one_core
from sgh_build.screens import EMBEDDING, REGIONS, EmbeddingParameters
from sgh_build.study.records.checks import COPY
from sgh_build.study.records.lock import read_lock_file

FALSE_ALARMS = 0.01
"""The share of the unplanted candidates that the peer's line flags."""


def rows_of(folder, side):
    with (folder / f"{side}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def spread(rows, most):
    return [rows[n] for n in np.linspace(0, len(rows) - 1, min(most, len(rows)), dtype=int)]


def found_by_build(folder):
    """Return the reference that each candidate was kept out as a copy of."""
    lock = read_lock_file(folder / "study.lock.json")
    return {each.id: each.match and each.match.reference for each in lock.kept_out if COPY in each.failed}


def found_among_sources(folder, sources, planted):
    """Return whether `regions` finds each planted candidate's source, if it searches only the sources."""
    with ThreadPoolExecutor(1) as pool:
        references = {row["id"]: partial(pixels, folder / row["file"]) for row in sources}
        screen = copies.screener(REGIONS, references, pool)
        results = screen([partial(pixels, folder / row["file"]) for row in planted])
    return [copies.found(result, row["planted_from"]) for result, row in zip(results, planted, strict=True)]


def embedded(folder, groups):
    """Return the unit vectors of each group of rows, and the CPU seconds that a tile took."""
    screen = EMBEDDING.create(EmbeddingParameters(preset="dinov2-small", device="cpu"), 0.25)

    def vector(row):
        return screen.describe(pixels(folder / row["file"]))["vectors"].ravel()

    width = len(vector(groups[0][0]))  # This also loads the model.
    start = time.process_time()
    with ThreadPoolExecutor(2, initializer=hold_to_one_core, initargs=(EMBEDDING,)) as pool:
        # A tile without tissue gets no vector. Zeros are near to nothing.
        vectors = [np.array([np.resize(each, width) for each in pool.map(vector, rows)]) for rows in groups]
    return vectors, (time.process_time() - start) / sum(map(len, groups))


def found_by_peer(folder, references, planted, unplanted):
    """Return whether each planted candidate's source is nearest and above the line, and a tile's seconds."""
    (known, sought, strangers), seconds = embedded(folder, [references, planted, unplanted])
    line = np.quantile((strangers @ known.T).max(axis=1), 1 - FALSE_ALARMS)
    cosines = sought @ known.T
    names = np.array([row["id"] for row in references])
    nearest = names[cosines.argmax(axis=1)] == [row["planted_from"] for row in planted]
    return nearest, nearest & (cosines.max(axis=1) > line), seconds


def compare_with_peer(folder, sample=150):
    """Print the planted patches that each search finds, and return the peer's CPU seconds for the study.

    The peer sees only the sources and `sample` other references, which flatters it. Its line is set on
    `sample` unplanted candidates.
    """
    candidates, references = rows_of(folder, "candidates"), rows_of(folder, "references")
    planted = [row for row in candidates if row["planted_from"]]
    unplanted = [row for row in candidates if not row["planted_from"]]
    sources = references[: tiles.SOURCES]
    shown = sources + spread(references[tiles.SOURCES :], sample)
    kept_out = found_by_build(folder)
    with threadpool_limits(1):
        among_sources = found_among_sources(folder, sources, planted)
        nearest, flagged, seconds = found_by_peer(folder, shown, planted, spread(unplanted, sample))
    columns = {
        f"the build, against {len(references):,}": [
            kept_out.get(row["id"]) == row["planted_from"] for row in planted
        ],
        f"`regions` against {len(sources)}": among_sources,
        f"DINOv2 against {len(shown)}: source nearest": nearest,
        "and above its line": flagged,
    }
    disguises = np.array([row["disguise"] for row in planted])
    groups = {name: disguises == name for name in planting.DISGUISES if name in disguises}
    groups["all"] = np.ones(len(planted), bool)
    rows = [
        [name, *(copies.share(np.array(hits)[own]) for hits in columns.values())]
        for name, own in groups.items()
    ]
    copies.table("Planted patches found", ["disguise", *columns], rows)
    false = sum(row["id"] in kept_out for row in unplanted)
    total = seconds * (len(candidates) + len(references))
    print(f"\nThe build called {false} of {len(unplanted):,} unplanted candidates copies.")
    print(f"DINOv2 takes {1000 * seconds:.0f} CPU ms a tile, or {total / 60:.0f} CPU minutes for all tiles.")
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="holds study.yaml and its lock")
    parser.add_argument(
        "--sample", type=int, default=150, help="other references and candidates for the peer"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if not options.folder:
            sgh_build.build(tiles.write_study(Path(temporary), candidates=204, references=500))
        compare_with_peer(options.folder or Path(temporary), options.sample)


if __name__ == "__main__":
    main()
