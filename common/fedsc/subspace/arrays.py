"""Names for the kinds of array, and the few operations on them that every module needs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
#: A SciPy CSR array.
Sparse: TypeAlias = Any


def unit(vectors: Floats) -> Floats:
    """Each row at length 1. A zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    lengths[lengths == 0] = 1
    return vectors / lengths[:, None]


def members(labels: Ints, count: int | None = None) -> list[Ints]:
    """For each label from 0, the positions that have it."""
    ends = np.cumsum(np.bincount(labels, minlength=count or 0))
    return list(np.split(np.argsort(labels, kind="stable"), ends[:-1])) if len(ends) else []


def renumber(labels: Ints) -> Ints:
    """The same groups, numbered from 0 with no gap."""
    return np.unique(labels, return_inverse=True)[1]
