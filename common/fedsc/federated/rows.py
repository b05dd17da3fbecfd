"""Reading a site's rows, however many and however stored, as unit-length float32."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from scipy import sparse

from fedsc.arrays import Floats, Ints, Rows
from fedsc.errors import InputError
from fedsc.resources import parallel_map, require_memory
from fedsc.subspace.compiled import kernel

Result = TypeVar("Result")

# Self-expression costs the square of this in time and memory. Rows past it are labelled, not learnt from.
SAMPLE_ROWS = 3000
_BLOCK_CELLS = 1 << 22
_BLOCK_ROWS = 4096
_GRAM_ROWS = 512
# Rows whose cosine is within this of 1 are one row, up to float32 rounding and scale.
_SAME_DIRECTION = 2e-6


def directions(rows: Rows) -> Rows:
    """A float32 copy with each row at unit length. Zero rows stay zero, and sparse rows stay sparse."""
    if sparse.issparse(rows):
        rows = sparse.csr_array(rows, copy=True)
        rows.sum_duplicates()
        values, starts = rows.data, rows.indptr
    else:
        values, starts = np.asarray(rows).reshape(-1), np.arange(rows.shape[0] + 1) * rows.shape[1]
    if values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    scaled = np.empty(len(values), np.float32)
    frozen = values.view()
    frozen.flags.writeable = False  # memory-mapped rows are, and one compiled form then serves both
    if not _scale(frozen, starts.astype(np.int64), scaled):
        raise InputError("The rows contain NaN or infinity. Remove or impute those cells.")
    if sparse.issparse(rows):
        return sparse.csr_array((scaled, rows.indices, rows.indptr), rows.shape)
    return scaled.reshape(rows.shape)


@kernel
def _scale(values: Floats, starts: Ints, out: Floats) -> bool:
    for i in range(len(starts) - 1):
        row, target = values[starts[i] : starts[i + 1]], out[starts[i] : starts[i + 1]]
        total = 0.0
        for j in range(len(row)):
            total += np.float64(row[j]) * np.float64(row[j])
        gain = 1.0
        if not 1e-280 < total < 1e280:
            # The squares have left the range of float64, or the row is zero or not finite.
            if not np.isfinite(row).all():
                return False
            gain = 1e-180 if total > 1 else 1e180
            total = np.sum((row * gain) ** 2)
            row = (row * gain).astype(row.dtype)
        gain = 1 / np.sqrt(total) if total > 0 else 0.0
        for j in range(len(row)):
            target[j] = row[j] * gain
    return True


def sliceable(rows: Rows) -> Rows:
    return sparse.csr_array(rows) if sparse.issparse(rows) else rows


def over_blocks(task: Callable[[Rows], Result], rows: Rows, step: str) -> list[Result]:
    """`task` of each block of the rows, in order. It may run on Dask's workers."""
    size = int(np.clip(_BLOCK_CELLS // rows.shape[1], 256 if sparse.issparse(rows) else 16, _BLOCK_ROWS))
    if rows.shape[0] <= size:
        return [task(rows)]
    starts = range(0, rows.shape[0], size)
    blocks = (rows[start : start + size] for start in starts)
    return parallel_map(task, blocks, count=len(starts), step=step, bytes_each=24 * _BLOCK_CELLS, remote=True)


def gram_of(points: Rows) -> Floats:
    """All inner products. Sparse points are made dense a few columns at a time, for the speed of BLAS."""
    size = points.shape[0]
    if size <= _GRAM_ROWS and isinstance(points, np.ndarray):
        return points @ points.T
    gram = np.zeros((size, size), np.float32)
    starts = range(0, size, _GRAM_ROWS)

    def add(part: Floats) -> None:
        def band(start: int) -> None:
            end = start + _GRAM_ROWS
            gram[start:end, start:end] += part[start:end] @ part[start:end].T
            gram[start:end, end:] += part[start:end] @ part[end:].T
            gram[end:, start:end] = gram[start:end, end:].T

        parallel_map(band, starts)

    if sparse.issparse(points):
        columns, width = sparse.csc_array(points), max(1, _BLOCK_CELLS // max(size, 1))
        for start in range(0, points.shape[1], width):
            add(columns[:, start : start + width].toarray(order="C"))
    else:
        add(points)
    return gram


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a site learns from: at unit length, none zero, and no two alike up to scale."""

    points: Rows
    gram: Floats
    #: For each of the site's rows, its place in `points`; -1 if it is zero or was not drawn.
    places: Ints

    @property
    def size(self) -> int:
        return len(self.gram)

    def to_rows(self, labels: Ints) -> Ints:
        """A label for each row from one for each point."""
        return np.append(labels, -1).astype(np.int32)[self.places]


def draw_sample(rows: Rows, rng: Generator) -> Sample:
    count = rows.shape[0]
    drawn = (
        np.arange(count) if count <= SAMPLE_ROWS else np.sort(rng.choice(count, SAMPLE_ROWS, replace=False))
    )
    cells = rows[drawn].nnz * 3 if sparse.issparse(rows) else len(drawn) * rows.shape[1]
    require_memory(12 * cells + 24 * len(drawn) ** 2, "The local step")
    points = directions(rows if count <= SAMPLE_ROWS else rows[drawn])
    gram = gram_of(points)
    first = _first_alike(gram)
    kept = first == np.arange(len(first))
    places = np.full(count, -1)
    places[drawn] = np.where(first < 0, -1, np.cumsum(kept)[first] - 1)
    if not kept.all():
        points, gram = points[np.flatnonzero(kept)], gram[np.ix_(kept, kept)]
    return Sample(points, gram, places)


@kernel
def _first_alike(gram: Floats) -> Ints:
    """For each point the first that has its direction; -1 for a zero point."""
    first = np.arange(len(gram))
    for i in range(len(gram)):
        if gram[i, i] == 0:
            first[i] = -1
            continue
        for j in range(i):
            if gram[i, j] > 0.999 and gram[i, i] + gram[j, j] - 2 * gram[i, j] < 2 * _SAME_DIRECTION:
                first[i] = first[j]
                break
    return first
