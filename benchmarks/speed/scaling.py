"""Time, memory and bytes as rows, features and sites grow."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import tables
from benchmarks.federations import accuracy, subspaces
from benchmarks.speed.timing import apart, timed
from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.simulation import simulate
from fedsc.wire.clustering import encode_assignment, encode_summary

_CLASSES = 10
_COLUMNS = ("Data (MB)", "Seconds", "Central (s)", "Peak (MB)", "Up (kB a site)", "Down (kB)", "Accuracy")


def rows():
    tables.heading("One site, 128 features on subspaces", "Rows", *_COLUMNS)
    seconds = []
    for count in (10_000, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            apart(_write_site, Path(folder), count)
            seconds.append(_show(f"{count:,}", _mapped_site, Path(folder)))
    print(f"\nTen times the rows take {seconds[-1] / seconds[-2]:.1f} times as long.")


def features():
    tables.heading("One site, clumps", "Rows x features", *_COLUMNS)
    for count, width in (
        (1_000, 100),
        (1_000, 2_000),
        (1_000, 20_000),
        (90, 250_000),
        (20_000, 100),
        (20_000, 2_000),
    ):
        _show(f"{count:,} x {width:,}", _clumps, 1, count, width)
    _show("20,000 x 30,000, 5% filled", _sparse_site, 20_000, 30_000)


def sites():
    tables.heading("Sites of 100 rows x 50 features, clumps", "Sites", *_COLUMNS)
    seconds = [_show(f"{count:,}", _clumps, count, 100, 50) for count in (10, 100, 1_000, 10_000)]
    print(f"\nTen times the sites take {seconds[-1] / seconds[-2]:.1f} times as long.")


def _show(title, work, *arguments):
    (size, seconds, central, up, down, right), peak = apart(work, *arguments)
    tables.line(title, size / 1e6, seconds, central, round(peak), round(up / 1e3), round(down / 1e3), right)
    return seconds


def _measure(parts, truth, size):
    settings = LocalSettings(), CentralSettings(n_clusters=_CLASSES)
    simulate({"warm": np.random.default_rng(0).random((700, 20))}, *settings)  # loads the compiled code
    named = {f"{place:05}": part for place, part in enumerate(parts)}
    run, seconds = timed(lambda: simulate(named, *settings))
    labels = np.concatenate([site.labelling.labels for site in run.sites.values()])
    up, down = (
        encode_summary(run.sites["00000"].summary),
        encode_assignment(run.result.assignment_for("00000")),
    )
    return size, seconds, run.central_seconds, len(up), len(down), accuracy(truth, labels)


def _write_site(folder, count):
    shape = {"sites": 1, "span": (_CLASSES, _CLASSES), "classes": _CLASSES, "features": 128, "noise": 0.1}
    case = subspaces(None, np.random.default_rng(0), each=count // _CLASSES, **shape)
    np.save(folder / "rows.npy", case.rows)
    np.save(folder / "truth.npy", case.truth)


def _mapped_site(folder):
    mapped = np.load(folder / "rows.npy", mmap_mode="r")
    return _measure([mapped], np.load(folder / "truth.npy"), mapped.nbytes)


def _clumps(count, each, width):
    """Gaussian classes. With several sites, each holds three of them."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((_CLASSES, width), np.float32)
    truth = [rng.choice(rng.permutation(_CLASSES)[: 3 if count > 1 else None], each) for _ in range(count)]
    parts = [centres[own] + rng.standard_normal((each, width), np.float32) for own in truth]
    return _measure(parts, np.concatenate(truth), sum(part.nbytes for part in parts))


def _sparse_site(count, width):
    """Counts, as of single cells: each class has its own chance of each feature."""
    rng = np.random.default_rng(0)
    truth = rng.integers(_CLASSES, size=count)
    chances = rng.uniform(0, 0.1, (_CLASSES, width)).astype(np.float32)
    columns = [
        np.flatnonzero(rng.random(width, np.float32) < chances[label]).astype(np.int32) for label in truth
    ]
    starts = np.cumsum([0, *map(len, columns)]).astype(np.int32)
    columns = np.concatenate(columns)
    values = rng.integers(1, 4, len(columns), np.int8).astype(np.float32)
    return _measure([sparse.csr_array((values, columns, starts), (count, width))], truth, 2 * values.nbytes)
