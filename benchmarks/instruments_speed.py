"""CPU time and memory for all the features of a decoded field, on one core, beside HistomicsTK's nuclei."""

import argparse
import multiprocessing
import re
import time
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import instruments_tables as table
from benchmarks import nuclei_peer
from benchmarks.real import canvas, index
from sgh_build.instruments import LIGHT, SEAMS, TISSUE, TONE

PARTS = (TONE, SEAMS, LIGHT, TISSUE)
UM_PER_PX = 0.25
TILINGS = ((1, 1), (2, 2), (2, 5))
RUNS = 3


def field():
    return canvas([row["path"] for row in index("ocelot")[::10]])


def cost(tiling):
    """The best CPU seconds of each part, and the whole process's peak memory in MB, with the image."""
    cv2.setNumThreads(1)
    rgb = np.tile(field(), (*tiling, 1))
    seconds = []
    for part in PARTS:
        instrument, runs = part.create(part.parameters(), UM_PER_PX), []
        with threadpool_limits(1):
            for _ in range(RUNS):
                start = time.process_time()
                instrument.measure(rgb)
                runs.append(time.process_time() - start)
        seconds.append(min(runs))
    peak_kb = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]
    return rgb.shape, seconds, int(peak_kb) / 1024


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=nuclei_peer.__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has HistomicsTK")
    python = parser.parse_args().peer

    table.header("field", *(f"{part.name}, s" for part in PARTS), "all, s", "ms per megapixel", "peak MB")
    totals = []
    for tiling in TILINGS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            (height, width, _), seconds, megabytes = pool.apply(cost, [tiling])
        totals.append(total := sum(seconds))
        times = (f"{duration:.2f}" for duration in (*seconds, total))
        table.row(f"{width}×{height}", *times, round(1e9 * total / (width * height)), round(megabytes))
    if python:
        theirs = min(seconds for _, seconds in nuclei_peer.run(python, [field()] * 2))
        print(f"\nHistomicsTK's nuclei on the first: {theirs:.1f} s, {theirs / totals[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
