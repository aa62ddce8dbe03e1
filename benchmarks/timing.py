"""Timing whole commands."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def timed(*command, codes=(0,)):
    """Run Python with these arguments. The peak covers its worker processes too."""
    started, peak, ended = time.perf_counter(), 0, threading.Event()
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)

    def watch():
        nonlocal peak
        while not ended.wait(1):
            with suppress(psutil.Error):
                family = [parent := psutil.Process(process.pid), *parent.children()]
                # The proportional size counts a mapped index once, however many workers read it.
                peak = max(peak, sum(member.memory_full_info().pss for member in family))

    threading.Thread(target=watch, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in codes:
        raise RuntimeError(f"{command} exited with {process.returncode}")
    peak_mb = max(usage.ru_maxrss / 1024, peak / 2**20)
    return Timed(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_mb)


def sgh(*arguments, codes=(0,)):
    return timed("-m", "sgh_build", *arguments, codes=codes)


def median_seconds(run, times=5):
    return sorted(run().seconds for _ in range(times))[times // 2]


def print_table(headers, rows):
    for line in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(map(str, line)) + " |", flush=True)
    print()
