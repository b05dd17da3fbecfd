"""Principal axes, and whitening the strongest of them."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats

_POWER_STEPS = 2
# An axis with less than this share of the strongest one's variance is rounding error.
_NEGLIGIBLE = 1e-9


def principal_axes(points: Floats, count: int, rng: Generator) -> tuple[Floats, Floats]:
    """Up to `count` leading right singular vectors, as rows, and their squared singular values."""
    if min(points.shape) > 2 * count:
        sketch = points @ rng.standard_normal((points.shape[1], count + 10), np.float32)
        for _ in range(_POWER_STEPS):
            sketch = points @ (points.T @ _orthonormal(sketch))
        points = _orthonormal(sketch).T @ points
    points = points.astype(float)
    wide = points.shape[0] < points.shape[1]
    squares, vectors = np.linalg.eigh(points @ points.T if wide else points.T @ points)
    squares, vectors = squares[::-1][:count], vectors[:, ::-1][:, :count].T
    kept = max(1, int(np.sum(squares > _NEGLIGIBLE * squares[0])))
    squares, vectors = np.maximum(squares[:kept], 1e-30), vectors[:kept]
    axes = vectors @ points / np.sqrt(squares)[:, None] if wide else vectors
    return axes.astype(np.float32), squares


def principal_scores(points: Floats, count: int, rng: Generator) -> Floats:
    """The centred points along up to `count` principal axes."""
    centred = points - points.mean(axis=0)
    return np.asarray(centred @ principal_axes(centred, count, rng)[0].T)


def _orthonormal(block: Floats) -> Floats:
    """A basis of the columns' span, from their small Gram matrix: several times faster than QR."""
    block = block.astype(float)
    squares, vectors = np.linalg.eigh(block.T @ block)
    basis: Floats = block @ (vectors / np.sqrt(np.maximum(squares, 1e-14 * squares[-1] + 1e-300)))
    return basis.astype(np.float32)


def whitening(variances: Floats, n_axes: int) -> Floats:
    """Regularised whitening: factors that level the first `n_axes` of descending variances. The last is 1."""
    level = variances[min(n_axes, len(variances) // 2)]
    factors: Floats = (level + variances[-1]) / (level + variances)
    return factors


def principal_coordinates(
    gram: Floats, count: int, rng: Generator, times: Callable[[Floats, Floats], Floats] = np.matmul
) -> tuple[Floats, Floats]:
    """From their Gram matrix: centred points along up to `count` principal axes, and each axis's squares."""
    middle = gram.mean(axis=0)
    centred = gram - middle
    centred -= (middle - middle.mean())[:, None]
    if len(gram) > 2 * count:
        basis = rng.standard_normal((len(gram), count + 10), np.float32)
        for _ in range(_POWER_STEPS + 1):
            basis = _orthonormal(times(centred, basis))
        squares, vectors = np.linalg.eigh((basis.T @ times(centred, basis)).astype(float))
        vectors = basis @ vectors.astype(np.float32)
    else:
        squares, vectors = np.linalg.eigh(centred)
    squares = np.maximum(squares[::-1][:count], 1e-30).astype(float)
    kept = int(np.sum(squares > _NEGLIGIBLE * squares[0]))
    return (vectors[:, ::-1][:, :kept] * np.sqrt(squares[:kept])).astype(np.float32), squares[:kept]
