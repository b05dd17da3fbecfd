"""Multiplying sparse points at the speed of BLAS."""

import math

import numpy as np
from scipy import sparse

from fedsc.arrays import Floats, Ints, Rows, blocks, sliceable
from fedsc.subspace.compiled import bare_kernel

# Sparse points are multiplied as dense ones if over one cell in this many is filled.
_DENSE_FROM = 16
# Dense copies are made this many cells at a time, so that they stay in the cache.
_CACHE_CELLS = 1 << 19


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
