"""How long reading takes as a CSV grows, and the speed of the scattering transform."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.speed.timing import timed
from fedsc.io import read_table
from fedsc.io.recipes.scattering import scattering


def processor_seconds(work, *arguments):
    """Processor time, unlike the clock, holds still on a busy machine."""
    return timed(lambda: work(*arguments), 3, time.process_time)[1]


def main() -> None:
    rng = np.random.default_rng(0)
    tables.heading("Reading a CSV", "CSV", "Size", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for rows, features in ((10_000, 100), (100_000, 100), (500, 2_000), (500, 20_000)):
            header = ",".join(f"g{column}" for column in range(features))
            np.savetxt(path, rng.normal(size=(rows, features)), "%.5f", ",", header=header, comments="")
            seconds = processor_seconds(read_table, path)
            tables.line(f"{rows:,} x {features:,}", f"{path.stat().st_size / 1e6:.0f} MB", f"{seconds:.2f}")
    images = rng.random((1000, 32, 32), np.float32)
    print(f"\nScattering at 32 x 32: {processor_seconds(scattering, images):.2f} ms an image")
