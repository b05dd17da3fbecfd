"""Measuring one piece of work in a process of its own."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def apart(work, *arguments):
    """What `work` returns in a fresh process, and that process's peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def _with_peak(work, *arguments):
    return work(*arguments), peak_bytes() / 1e6


def peak_bytes(process="self"):
    # getrusage would report the parent's peak, which survives exec.
    return 1024 * int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0])


def timed(work, repeats=1, clock=time.perf_counter):
    """The last result, and the least of the times."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = work()
        seconds.append(clock() - start)
    return result, min(seconds)
