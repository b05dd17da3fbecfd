"""Matrix products of many points, dense or sparse, at the speed of BLAS."""

import math

import numpy as np
from scipy import sparse

from fedsc.arrays import Floats, Ints, Rows, blocks, dense, sliceable
from fedsc.resources import parallel_map
from fedsc.subspace.compiled import bare_kernel

# Sparse points are multiplied as dense ones if over one cell in this many is filled.
_DENSE_FROM = 16
# Dense copies are made this many cells at a time: for a Gram matrix, and for what should stay in the cache.
_BLOCK_CELLS, _CACHE_CELLS = 1 << 22, 1 << 19
_GRAM_ROWS = 512


def product(points: Rows, columns: Floats) -> Floats:
    """`points @ columns`. BLAS on dense copies beats a sparse product, unless nearly all cells are zero."""
    if not _dense_enough(points):
        return np.asarray(points @ columns)
    points = sliceable(points)
    values, places = points.data.astype(np.float32, copy=False), points.indices.astype(np.int32, copy=False)
    found = np.empty((points.shape[0], columns.shape[1]), np.result_type(values, columns))
    spare = np.empty((max(1, _CACHE_CELLS // points.shape[1]), points.shape[1]), np.float32)
    for block in blocks(points, spare.size):
        starts = points.indptr[block.start : block.stop + 1].astype(np.int64)
        _spread_out(starts, places, values, spare)
        np.matmul(spare[: len(starts) - 1], columns, out=found[block])
    return found


def _dense_enough(points: Rows) -> bool:
    return bool(sparse.issparse(points) and points.nnz * _DENSE_FROM > math.prod(points.shape))


@bare_kernel
def _spread_out(starts: Ints, places: Ints, values: Floats, out: Floats) -> None:
    for i in range(len(starts) - 1):
        row = out[i]
        row[:] = 0
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            row[np.uint32(places[entry])] += values[entry]


def in_bands(tall: Floats, columns: Floats) -> Floats:
    """Their product, on all cores."""
    return np.concatenate(parallel_map(lambda band: tall[band] @ columns, list(blocks(tall, _CACHE_CELLS))))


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

    if sparse.issparse(points) and math.prod(points.shape) > 2 * _BLOCK_CELLS:
        columns, width = sparse.csc_array(points), max(1, _BLOCK_CELLS // max(size, 1))
        for start in range(0, points.shape[1], width):
            add(columns[:, start : start + width].toarray(order="C"))
    else:
        add(dense(points))
    return gram
