"""Harrell's C and its 2,000 bootstraps, beside a loop over lifelines, on data sets that lifelines ships."""

import time
from decimal import Decimal

import numpy as np
from lifelines import datasets
from lifelines.utils import concordance_index

from sgh_build.base.statistics import draws
from sgh_build.base.values import Bootstrap
from sgh_build.protocol.concordance import Patient, bootstrap_counts, bootstrap_interval, harrell_c

DATA = {
    "GBSG2, positive nodes": lambda: datasets.load_gbsg2()[["pnodes", "time", "cens"]],
    "GBSG2, its first 84": lambda: datasets.load_gbsg2()[["pnodes", "time", "cens"]][:84],
    "NCCTG lung, age": lambda: datasets.load_lung()[["age", "time", "status"]],
    "Rossi, prior convictions": lambda: datasets.load_rossi()[["prio", "week", "arrest"]],
}
REPEATS = 5


def by_lifelines(rows: np.ndarray) -> float:
    return concordance_index(rows[:, 1], -rows[:, 0], rows[:, 2])


def compare(name: str, rows: np.ndarray) -> str:
    """Our time includes drawing and sorting. The loop is handed the same draws, ready made."""
    plan = Bootstrap()
    patients = [Patient(Decimal(risk), Decimal(followed), bool(event)) for risk, followed, event in rows]
    start = time.process_time()
    for _ in range(REPEATS):
        bootstrap_interval(patients, plan)
    ours = (time.process_time() - start) / REPEATS
    drawn = np.vstack(list(draws(len(rows), plan)))
    start = time.process_time()
    looped = [by_lifelines(rows[draw]) for draw in drawn]
    theirs = time.process_time() - start
    halves, possible = bootstrap_counts(patients, plan)
    c = float(harrell_c(patients))
    gap = max(abs(c - by_lifelines(rows)), np.abs(halves / possible - looped).max())
    times = f"{ours * 1000:.1f} | {theirs * 1000:,.0f} | {theirs / ours:.0f}×"
    return f"| {name} | {len(rows)} | {c:.6f} | {gap:.0e} | {times} |"


def main() -> None:
    print("| data | patients | C | largest gap in C or any draw | ours, ms | lifelines, ms | faster |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, load in DATA.items():
        print(compare(name, load().to_numpy(dtype=float)))


if __name__ == "__main__":
    main()
