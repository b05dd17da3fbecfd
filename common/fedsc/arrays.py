"""Names for the kinds of array, and ways to take rows. Importing them loads numpy alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedsc.errors import InputError

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
#: A SciPy CSR array.
Sparse: TypeAlias = Any
#: Rows x features: a numpy array (memory-mapped too) or a SciPy sparse matrix.
Rows: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Scaling:
    """What is subtracted from each feature, and what it is then divided by."""

    shift: Floats
    scale: Floats


def dense(rows: Rows) -> Floats:
    values: Floats = np.asarray(rows) if isinstance(rows, np.ndarray) else rows.toarray()
    return values


def blocks(rows: Rows, cells: int = 1 << 22) -> Iterator[slice]:
    """Runs of rows that are small enough to copy."""
    size = max(1, cells // max(1, rows.shape[1]))
    return (slice(start, start + size) for start in range(0, rows.shape[0], size))


def sliceable(rows: Rows) -> Rows:
    if isinstance(rows, np.ndarray):
        return rows
    from scipy import sparse

    return rows if isinstance(rows, sparse.csr_array) else sparse.csr_array(rows)


def run_of(rows: Rows, run: slice) -> Rows:
    """`rows[run]`, without the search and the copy that SciPy makes of CSR rows."""
    if isinstance(rows, np.ndarray):
        return rows[run]
    starts = rows.indptr[run.start : run.stop + 1]
    cells = slice(starts[0], starts[-1])
    part = type(rows)((len(starts) - 1, rows.shape[1]), dtype=rows.dtype)
    part.data, part.indices, part.indptr = rows.data[cells], rows.indices[cells], starts - starts[0]
    if rows.has_canonical_format:  # SciPy remembers this, which spares each run a check of its own.
        part.has_canonical_format = True
    return part


def rows_by_site(sites: Any, count: int) -> dict[str, Ints]:
    """The rows of each site, from the site of each row. None means one site."""
    sites = np.zeros(count, int) if sites is None else np.asarray(sites)
    if sites.shape != (count,):
        raise InputError(
            f"sites has shape {sites.shape}, and X has {count} rows. Give one site for each row."
        )
    names, site = np.unique(sites.astype(str) if sites.dtype == object else sites, return_inverse=True)
    order = np.argsort(site, kind="stable")
    return dict(zip(map(str, names), np.split(order, np.cumsum(np.bincount(site))[:-1]), strict=True))
