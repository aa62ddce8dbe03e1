"""The time that `evaluate` takes on 265 records, and how often its intervals cry wolf.

`python -m benchmarks.evaluate [FOLDER]` keeps the sweep and its cache in FOLDER, if one is named.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

from sgh_build.commands.evaluate.comparisons import median_difference
from tests.commands.evaluate.sweeps import write_images, write_records, write_references

ARMS = ("faithful", "blurred", "copying", "stuck", "straying")
CATEGORIES = ("normal_antrum",)
SEEDS, TRAIN, HELDOUT = 53, 12, 6
RERUNS = 5
TRIALS = 1000


def timed(*arguments):
    """CPU and wall seconds of a whole command, with Python's start and every import."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "sgh_build", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, time.perf_counter() - started


def speed(folder):
    manifest, records = folder / "study.yaml", folder / "records.jsonl"
    if not records.exists():
        write_references(folder, CATEGORIES, TRAIN, HELDOUT)
        write_records(records, write_images(folder, ARMS, CATEGORIES, range(SEEDS), TRAIN))
    more = write_records(folder / "more.jsonl", write_images(folder, ARMS, CATEGORIES, [SEEDS], TRAIN))
    command = ("evaluate", manifest, "--records", records)
    print("| run | CPU s | wall s | new cache entries |\n|---|--:|--:|--:|")
    for title, arguments, times in (
        (f"first, {len(ARMS) * SEEDS} records", ["--no-report"], 1),
        (f"rerun before the report, best of {RERUNS}", ["--no-report"], RERUNS),
        ("first report", [], 1),
        (f"rerun with the report, best of {RERUNS}", [], RERUNS),
        (f"{len(ARMS)} more records", ["--no-report", "--records", more], 1),
    ):
        entries = len(list(folder.glob(".sgh-cache/results/*")))
        cpu, wall = np.min([timed(*command, *arguments) for _ in range(times)], axis=0)
        added = len(list(folder.glob(".sgh-cache/results/*"))) - entries
        print(f"| {title} | {cpu:.2f} | {wall:.2f} | {added} |", flush=True)


def false_alarms():
    """Both sides come from one skewed population, so any interval that excludes no effect is wrong."""
    random = np.random.default_rng(0)

    def scipy_excludes_zero(differences):
        found = stats.bootstrap([differences], np.median, n_resamples=2000, method="percentile", rng=random)
        return found.confidence_interval.low > 0 or found.confidence_interval.high < 0

    print("\n| images an arm | paired | SciPy, paired | by median | SciPy, median taken as exact |")
    print("|--:|--:|--:|--:|--:|")
    for size in (5, 10, 30):
        wrong = []
        for _ in range(TRIALS):
            own, other = random.lognormal(size=(2, size))
            wrong.append(
                [
                    median_difference(list(own - other), decimals=6).side() != 0,
                    scipy_excludes_zero(own - other),
                    median_difference([], [(list(own), list(other))], decimals=6).side() != 0,
                    scipy_excludes_zero(own - np.median(other)),
                ]
            )
        rates = (f"{rate:.1%}" for rate in np.mean(wrong, axis=0))
        print(f"| {size} | {' | '.join(rates)} |", flush=True)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        speed(Path(sys.argv[1] if sys.argv[1:] else scratch))
    false_alarms()


if __name__ == "__main__":
    main()
