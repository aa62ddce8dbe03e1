"""Timing whole commands."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def timed(*command, codes=(0,)):
    """Run Python with these arguments."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in codes:
        raise RuntimeError(f"{command} exited with {process.returncode}")
    return Timed(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def sgh(*arguments, codes=(0,)):
    return timed("-m", "sgh_build", *arguments, codes=codes)


def median_seconds(run, times=5):
    return sorted(run().seconds for _ in range(times))[times // 2]


def print_table(headers, rows):
    for line in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(map(str, line)) + " |", flush=True)
    print()
