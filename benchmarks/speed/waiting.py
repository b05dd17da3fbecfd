"""What a user waits for in a small `fedsc simulate`: the first run's compiling, and the reports."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import tables

_REPEATS = 5


def _processor_seconds(command, cache):
    """Unlike the clock, they hold still on a busy machine."""

    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True, capture_output=True)
    return used() - before


def main(data):
    pancreas = np.load(Path(data, "pancreas.npz"))
    with tempfile.TemporaryDirectory() as folder:
        files = {site: Path(folder, f"site{site}.npz") for site in np.unique(pancreas["site"])}
        for site, file in files.items():
            np.savez(file, X=pancreas["X"][pancreas["site"] == site], features=pancreas["features"])
        flags = ("--recipe", "counts", "--clusters", "6", "--out", Path(folder, "out"))
        command = (Path(sys.executable).with_name("fedsc"), "simulate", *files.values(), *flags)

        def run(reports):
            return _processor_seconds([*command, reports], f"{folder}/kernels")

        first = run("--no-reports")
        without, with_reports = np.min([(run("--no-reports"), run("--reports")) for _ in range(_REPEATS)], 0)
    tables.heading("A small simulation", "Run", "Processor seconds", "Times the plain run")
    runs = {"No reports": without, "With reports": with_reports, "The first, with no reports": first}
    for name, seconds in runs.items():
        tables.line(name, seconds, f"{seconds / without:.2f}")
