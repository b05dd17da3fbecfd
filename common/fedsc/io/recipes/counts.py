"""The recipe `counts`: each row scaled to one sum, then log(1 + x)."""

from dataclasses import replace

import numpy as np

from fedsc.arrays import Floats, Sparse, blocks, run_of
from fedsc.errors import InputError
from fedsc.io.limits import require_room
from fedsc.io.missing import place
from fedsc.io.table import Table
from fedsc.resources import parallel_map

# Even log2 of a billion reads stays under this, and counts with fractions (TPM) go far above it.
_LARGEST_LOG = 30
_RAW = "Give the raw counts (in an h5ad, --matrix raw or a layer), or use another --recipe."


def log_normalised(table: Table, library_size: float) -> Table:
    rows = table.rows
    if rows.min() < 0:
        where = place(table, *divmod(int(rows.argmin()), table.n_features))
        raise InputError(f"{where} is negative, so these are not counts. {_RAW}")
    if _looks_logged(table):
        table = table.noting(f"Warning: the values are small fractions, so they look logged already. {_RAW}")
    if table.is_sparse:
        values = np.empty(rows.nnz, np.float32)

        def fill(block: slice) -> None:
            cells = slice(rows.indptr[block.start], rows.indptr[min(block.stop, table.n_rows)])
            values[cells] = _logged(run_of(rows, block), library_size)

        parallel_map(fill, list(blocks(rows, 1 << 20)))
        return replace(table, rows=type(rows)((values, rows.indices, rows.indptr), shape=rows.shape))
    gains = _gains(rows.sum(axis=1, dtype=np.float64), library_size)
    require_room(4 * table.n_rows * table.n_features, f"{table.source}, after the recipe,", table.options)
    result = np.empty(rows.shape, np.float32)
    for block in blocks(rows):
        result[block] = np.log1p(rows[block] * gains[block, None])
    return replace(table, rows=result)


def _logged(counts: Sparse, library_size: float) -> Floats:
    """The values of CSR rows. Most are small whole numbers, which need only one logarithm a row each."""
    gains, lengths = _gains(counts @ np.ones(counts.shape[1]), library_size), np.diff(counts.indptr)
    listed = counts.nnz // len(gains) // 16 + 1
    whole = np.fmin(counts.data, listed - 1, dtype=np.float32).astype(np.intp)
    others = np.flatnonzero(whole != counts.data)
    whole += np.repeat(np.arange(len(gains)) * listed, lengths)
    values: Floats = np.log1p(np.outer(gains, np.arange(listed))).astype(np.float32).take(whole)
    values[others] = np.log1p(counts.data[others] * gains[whole[others] // listed])
    return values


def _gains(sums: Floats, library_size: float) -> Floats:
    return library_size / np.where(sums > 0, sums, 1)


def _looks_logged(table: Table) -> bool:
    some = table.rows[next(blocks(table.rows))]
    values = some.data if table.is_sparse else some[some != 0]
    return bool(1 < values.max(initial=0) < _LARGEST_LOG and (values % 1 != 0).mean() > 0.5)
