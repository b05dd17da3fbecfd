"""Names for the kinds of array. Importing them loads numpy alone."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
#: A SciPy CSR array.
Sparse: TypeAlias = Any
#: Rows x features: a numpy array (memory-mapped too) or a SciPy sparse matrix.
Rows: TypeAlias = Any


def dense(rows: Rows) -> Floats:
    values: Floats = np.asarray(rows) if isinstance(rows, np.ndarray) else rows.toarray()
    return values
