"""The exact window search beside `cv2.matchTemplate`, on 4096×2048 canvases of real texture."""

import argparse
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import planting
from benchmarks.real import index, pixels
from sgh_build.instruments.pixels import to_grey
from sgh_build.parts.interfaces import Reference, Subject
from sgh_build.screens import WINDOWS

SIZE, STRIDE = 64, 256


def fields_at_40x():
    """Other patients' fields stand in for the candidates."""
    sides = planting.sources_and_hosts(seed=7)
    return [[pixels(path) for path in paths if "pixcell" not in str(path)] for paths in sides]


def fields_at_20x():
    """PixCell's large outputs and their donors. Their finer texture and wide gaps suit the bound less."""
    rows = [row for row in index("pixcell_pairs") if row["width"] == "4096"]
    images = [[pixels(row["path"]) for row in rows if row["kind"] == kind] for kind in ("real", "synthetic")]
    return [
        [tile for rgb in side for band in np.vsplit(rgb, 4) for tile in np.hsplit(band, 4)] for side in images
    ]


def canvas(fields, seed):
    rng = np.random.default_rng(seed)
    return planting.tiled(
        [planting.disguised(fields[n], (), rng) for n in rng.choice(len(fields), 8, replace=False)]
    )


def timed(pool, work, items):
    wall, cpu = time.perf_counter(), time.process_time()
    results = list(pool.map(work, items))
    return results, time.perf_counter() - wall, time.process_time() - cpu


def trial(real, generated, options, pool):
    screen = WINDOWS.create(WINDOWS.parameters(size=SIZE, stride=STRIDE), 0.25)
    subjects = [Subject(partial(np.asarray, canvas(generated, n))) for n in range(options.candidates)]
    references = [Reference(str(n), "", partial(canvas, real, n)) for n in range(options.references)]
    screen.search(subjects[:1], [Reference("compiles the loops", "", lambda: real[0][:99, :99])], {})
    shares = [references[n :: options.threads] for n in range(options.threads)]
    parts, wall, cpu = timed(pool, lambda share: screen.search(subjects, share, {}), shares)
    results = [screen.merge(each) for each in zip(*parts, strict=True)]
    pairs = len(references) * sum(r.details["windows"] - r.details["flat_windows"] for r in results)

    # OpenCV is timed on a sample of the hits, which checks their scores too.
    hits = [(subject, match) for subject, r in zip(subjects, results, strict=True) for match in r.matches]
    sample = [hits[n] for n in np.random.default_rng(0).choice(len(hits), options.sample)]
    searches = []
    for subject, match in sample:
        x, y = match.candidate_box[:2]
        window = to_grey(subject.pixels()[y : y + SIZE, x : x + SIZE])
        searches.append((to_grey(references[int(match.reference)].pixels()), window, match.reference_box))
    scores, plain_wall, plain_cpu = timed(pool, lambda search: opencv_score(*search), searches)
    gap = max(abs(score - match.score) for score, (_, match) in zip(scores, sample, strict=True))
    plain_wall, plain_cpu = (seconds * pairs / len(sample) for seconds in (plain_wall, plain_cpu))
    times = [f"{w:,.0f} s ({c:,.0f} s)" for w, c in ((wall, cpu), (plain_wall, plain_cpu))]
    return [
        f"{pairs:,}",
        *times,
        f"{plain_wall / wall:.0f}× ({plain_cpu / cpu:.0f}×)",
        len(hits),
        f"{gap:.0e}",
    ]


def opencv_score(reference, window, box):
    return float(cv2.matchTemplate(reference, window, cv2.TM_CCOEFF_NORMED)[box[1], box[0]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=10)
    parser.add_argument("--references", type=int, default=118)
    parser.add_argument("--sample", type=int, default=24, help="searches on which OpenCV is timed")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    print(f"{options.candidates} canvases, {options.references} references, {options.threads} threads.\n")
    print("| tissue | searches | ours: wall (CPU) | OpenCV, sampled | faster by | hits | largest gap |")
    print("|---|---|---|---|---|---|---|")
    with threadpool_limits(1), ThreadPoolExecutor(options.threads) as pool:
        for name, fields in (("40×, OCELOT and MoNuSeg", fields_at_40x), ("20×, PixCell", fields_at_20x)):
            print("| " + " | ".join(map(str, [name, *trial(*fields(), options, pool)])) + " |", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"\nPeak memory, with the benchmark's own images: {peak:.2f} GiB.")


if __name__ == "__main__":
    main()
