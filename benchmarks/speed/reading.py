"""Reading a CSV as it grows, beside pyarrow, and the speed of the scattering transform."""

import tempfile
import time
from pathlib import Path

import numpy as np
from pyarrow import csv as arrow_csv

from benchmarks import tables
from benchmarks.speed.timing import timed
from fedsc.io import read_table
from fedsc.io.recipes.scattering import scattering


def processor_seconds(work, *arguments):
    """Processor time, unlike the clock, holds still on a busy machine."""
    return timed(lambda: work(*arguments), 3, time.process_time)[1]


def _compared(path):
    """Both readers in turn, so that a busy moment costs them alike. The least times by each clock."""
    times = []
    for _ in range(7):
        for reader in (read_table, arrow_csv.read_csv):
            start = time.perf_counter(), time.process_time()
            reader(path)
            times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return np.min(times[::2], axis=0), np.min(times[1::2], axis=0)


def main() -> None:
    rng = np.random.default_rng(0)
    tables.heading(
        "Reading a CSV", "CSV", "Size", "Seconds", "Times pyarrow's", "The same, in processor time"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for rows, features in ((10_000, 100), (100_000, 100), (500, 2_000), (500, 20_000)):
            header = ",".join(f"g{column}" for column in range(features))
            np.savetxt(path, rng.normal(size=(rows, features)), "%.5f", ",", header=header, comments="")
            ours, peer = _compared(path)
            size, ratios = f"{path.stat().st_size / 1e6:.0f} MB", (f"{ratio:.1f}" for ratio in ours / peer)
            tables.line(f"{rows:,} x {features:,}", size, f"{ours[0]:.2f}", *ratios)
    images = rng.random((1000, 32, 32), np.float32)
    print(f"\nScattering at 32 x 32: {processor_seconds(scattering, images):.2f} ms an image")
