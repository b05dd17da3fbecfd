"""The few operations on arrays that every module needs."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse

from fedsc.arrays import Floats, Ints, Sparse, dense


def unit(vectors: Floats) -> Floats:
    """Each row at length 1. A zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    lengths[lengths == 0] = 1
    scaled: Floats = vectors / lengths[:, None]
    return scaled


def random_rotation(size: int, rng: Generator) -> Floats:
    """A uniform draw of an orthogonal matrix. QR alone favours some signs."""
    basis, triangle = np.linalg.qr(rng.standard_normal((size, size)))
    rotation: Floats = basis * np.sign(np.diag(triangle))
    return rotation


def members(labels: Ints, count: int | None = None) -> list[Ints]:
    """For each label from 0, the positions that have it."""
    ends = np.cumsum(np.bincount(labels, minlength=count or 0))
    return list(np.split(np.argsort(labels, kind="stable"), ends[:-1])) if len(ends) else []


def renumber(labels: Ints) -> Ints:
    """The same groups, numbered from 0 with no gap."""
    numbers: Ints = (np.bincount(labels) > 0).cumsum() - 1
    return numbers[labels]


def indicator(labels: Ints, count: int | None = None) -> Sparse:
    """Groups x points, with a 1 for each member."""
    places = np.arange(len(labels))
    shape = (count or int(labels.max()) + 1, len(labels))
    return sparse.csr_array((np.ones(len(labels), np.float32), (labels, places)), shape)


def group_means(points: Any, labels: Ints, weights: Floats | Ints | None = None) -> Floats:
    """The mean of each group's points, which may be sparse."""
    shares = indicator(labels)
    if weights is not None:
        shares.data *= weights[shares.indices]
    return np.asarray(dense(row_shares(shares) @ points), np.float32)


def row_shares(graph: Sparse) -> Sparse:
    """Each row's absolute weights, scaled to add up to 1."""
    shares = abs(graph)
    shares.data /= np.repeat(np.maximum(shares.sum(axis=1), 1e-30), np.diff(shares.indptr))
    return shares


def crosstab(first: Ints, second: Ints, weights: Floats | Ints | None = None) -> Floats:
    """How often each value of `first` meets each value of `second`."""
    rows, columns = int(first.max()) + 1, int(second.max()) + 1
    cells = np.bincount(first.astype(np.int64) * columns + second, weights, rows * columns)
    return cells.reshape(rows, columns).astype(float)


def squared_distances(first: Floats, second: Floats) -> Floats:
    distances: Floats = first @ (-2 * second.T)
    distances += np.einsum("ij,ij->i", first, first)[:, None]
    distances += np.einsum("ij,ij->i", second, second)
    return np.maximum(distances, 0, out=distances)


def squared_lengths(points: Any, weights: Floats | None = None) -> Floats:
    """Of each point, with its features weighted. The points may be CSR, with each cell once."""
    squares = np.ones(points.shape[1], points.dtype) if weights is None else weights**2
    if sparse.issparse(points):
        return np.asarray(
            sparse.csr_array((points.data**2, points.indices, points.indptr), points.shape) @ squares
        )
    return np.asarray(np.einsum("ij,ij->i", points, points) if weights is None else points**2 @ squares)
