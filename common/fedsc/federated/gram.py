"""Gram matrices, and products with them, on all cores."""

import math

import numpy as np
from scipy import sparse

from fedsc.arrays import Floats, Rows, dense
from fedsc.resources import parallel_map

_BLOCK_CELLS = 1 << 22
_BAND_ROWS = 512


def gram_of(points: Rows) -> Floats:
    """All inner products. Sparse points are made dense a few columns at a time, for the speed of BLAS."""
    size = points.shape[0]
    if size <= _BAND_ROWS and isinstance(points, np.ndarray):
        return points @ points.T
    gram = np.zeros((size, size), np.float32)
    starts = range(0, size, _BAND_ROWS)

    def add(part: Floats) -> None:
        def band(start: int) -> None:
            end = start + _BAND_ROWS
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


def in_bands(gram: Floats, columns: Floats) -> Floats:
    """`gram @ columns`."""
    bands = np.array_split(gram, 2 * -(-len(gram) // (2 * _BAND_ROWS)))
    return np.concatenate(parallel_map(lambda band: band @ columns, bands))
