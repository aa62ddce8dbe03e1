"""A data set of 5,000 tiles against 100,000: its builds, its audit, and every other command on it.

A tenth of it is built first, to see how the time grows, and to compare an incremental build with a cold one.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import sgh_build
from benchmarks import tiles
from benchmarks.timing import print_table, sgh
from tests import signing


def row(title, timing, api=""):
    cells = [title, f"{timing.seconds:.1f}", f"{timing.cpu_seconds:.0f}", f"{timing.peak_mb:,.0f}", api]
    print("| " + " | ".join(cells) + " |", flush=True)


def _seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def api_seconds(call):
    """In a process of its own, since a later command's peak memory starts at that of this one."""
    with ProcessPoolExecutor(1) as apart:
        return f"{apart.submit(_seconds, call).result():.1f}"


def lock_of(manifest):
    return manifest.with_suffix(".lock.json")


def cold(manifest, given):
    shutil.rmtree(manifest.with_name(".sgh-cache"), ignore_errors=True)
    row("cold build", sgh("build", manifest))
    print(f"| the lock, MB | {lock_of(manifest).stat().st_size / 1e6:.1f} | | | |")
    cache = sum(path.stat().st_size for path in manifest.with_name(".sgh-cache").rglob("*"))
    print(f"| the cache, MB | {cache / 1e6:,.0f} | | | |", flush=True)


def unchanged(manifest, given):
    row("first rebuild", sgh("build", manifest))
    for title, arguments, call, code in (
        ("unchanged rebuild", ["build"], sgh_build.build, 0),
        ("gates", ["gates"], None, 3),
        ("explain", ["explain", "c00016"], partial(sgh_build.explain_candidate, candidate="c00016"), 0),
        ("select", ["select"], sgh_build.select, 0),
        ("verify --quick", ["verify", "--quick"], partial(sgh_build.verify_project, depth="quick"), 0),
        ("cache", ["cache"], None, 0),
    ):
        timing = sgh(arguments[0], manifest, *arguments[1:], codes=(code,))
        row(title, timing, api_seconds(partial(call, manifest)) if call else "")


def peer(manifest, given):
    subprocess.run([sys.executable, "-m", "benchmarks.nearest_neighbour", manifest.parent], check=True)


def audit(manifest, given):
    row("verify", sgh("verify", manifest))


def added(manifest, given):
    for side, share in (("references", 100), ("candidates", 10)):
        first = len(manifest.with_name(f"{side}.csv").read_text().splitlines()) - 1
        tiles.add_rows(manifest.parent, side, range(first, first + first // share), given.half)
        row(f"{first // share:,} new {side}", sgh("build", manifest))


def cold_again(manifest, given):
    incremental = lock_of(manifest).read_bytes()
    cold(manifest, given)
    print(f"| the incremental lock is the same | {lock_of(manifest).read_bytes() == incremental} | | | |")


def others(manifest, given):
    folder = manifest.parent
    with tempfile.TemporaryDirectory() as name:
        scratch, one = Path(name), folder / "candidates/c00016.png"
        (fewer := manifest.with_name("fewer.yaml")).write_text(
            "extends: study.yaml\ncategories: {a: {count: 10}}"
        )
        against = "--against", folder / "references", "--cache", folder / ".sgh-cache"
        folders = "--references", folder / "references", "--candidates", folder / "candidates"
        for title, arguments, code in (
            ("diff", ["diff", manifest, fewer], 0),
            ("evaluate", ["evaluate", manifest, "-o", scratch / "sweep"], 0),
            ("measure, every candidate", ["measure", folder / "candidates", "--um-per-px", 0.25], 0),
            ("screen --cache, one tile", ["screen", one, *against], 1),
            ("the same again", ["screen", one, *against], 1),
            ("init", ["init", scratch / "new", *folders, "--um-per-px", 0.25, "--count", "all"], 0),
        ):
            row(title, sgh(*arguments, codes=(code,)))


def release(manifest, given):
    """The study is a throwaway, and so is the key."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        signing.add_signer(manifest, key := signing.make_key(scratch))
        signing.draw_samples(manifest, key)
        row("review", sgh("review", manifest, "-o", scratch / "page"))
        signing.sign_gates(manifest, key)
        row("gates, signed", sgh("gates", manifest))
        row("package", sgh("package", manifest, "-o", scratch / "tiles.zip"))
        receipt = "--receipt", scratch / "tiles.receipt.json"
        row("verify the zip", sgh("verify", scratch / "tiles.zip", *receipt, codes=(0, 4)))
    for signatures in ("gates", "private/rejections"):  # Either would fault another run in this folder.
        shutil.rmtree(manifest.parent / signatures)


STAGES = {
    stage.__name__: stage for stage in (cold, unchanged, peer, audit, release, added, others, cold_again)
}


def run(folder, candidates, references, stages, given):
    manifest = folder / "study.yaml"
    if not manifest.exists():
        tiles.write_study(folder, candidates, references, given.half)
    print(f"\n{candidates:,} candidates against {references:,} references\n")
    print_table(["work", "seconds", "CPU seconds", "peak MB", "API, seconds"], [])
    for name in stages:
        STAGES[name](manifest, given)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--size", type=int, nargs=2, metavar=("CANDIDATES", "REFERENCES"), help="only this size"
    )
    parser.add_argument("--folder", type=Path, help="with --size: keep the study here, and reuse it")
    parser.add_argument("--only", nargs="+", choices=STAGES)
    parser.add_argument("--half", choices=("tune", "judge"), default="judge", help="of the patients")
    given = parser.parse_args()
    sizes = {(500, 10_000): ["cold", "release", "added", "cold_again"], (5_000, 100_000): list(STAGES)[:-1]}
    for size, stages in {tuple(given.size): list(STAGES)}.items() if given.size else sizes.items():
        with tempfile.TemporaryDirectory() as scratch:
            run((given.size and given.folder) or Path(scratch), *size, given.only or stages, given)


if __name__ == "__main__":
    main()
