"""How long reading takes as a CSV grows, and the speed of the scattering transform.

Run: python benchmarks/speed/reading.py
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from fedsc.io import read_table
from fedsc.io.recipes.scattering import scattering


def processor_seconds(work: Callable[[], object]) -> float:
    """The least of three runs. Processor time, unlike the clock, holds still on a busy machine."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    rng = np.random.default_rng(0)
    print("| CSV | Size | Seconds |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for rows, features in ((10_000, 100), (100_000, 100), (500, 2_000), (500, 20_000)):
            header = ",".join(f"g{column}" for column in range(features))
            np.savetxt(path, rng.normal(size=(rows, features)), "%.5f", ",", header=header, comments="")
            seconds = processor_seconds(partial(read_table, path))
            print(f"| {rows:,} x {features:,} | {path.stat().st_size / 1e6:.0f} MB | {seconds:.2f} |")
    images = rng.random((1000, 32, 32), np.float32)
    print(f"\nScattering at 32 x 32: {processor_seconds(partial(scattering, images)):.2f} ms an image")


if __name__ == "__main__":
    main()
