"""Holding back a vector that is nearly a copy of one row. It guards against accidents, and proves nothing."""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Mask, Rows
from fedsc.subspace.arrays import random_rotation
from fedsc.subspace.compiled import kernel
from fedsc.subspace.products import product

# The spacing is that of the sparser rows, so that rows with near copies do not set it.
_SPACING_QUANTILE = 0.75
# Where most rows have near copies, the spacing is this share of the distance between any two rows instead.
_LEAST_SPACING = 0.1
# The spacing is measured on about this many rows.
_PROBES = 32
# A plane that is crowded with rows can take many tries.
_REDRAWS = 50


def spacing(gram: Floats, n_features: int) -> float:
    """How far a row typically is from its nearest other row, at unit length and with signs ignored."""
    size = len(gram)
    if size < 2:
        return 2**0.5
    probes = np.arange(0, size, max(1, size // _PROBES))
    cosines = np.abs(gram[probes])
    cosines[np.arange(len(probes)), probes] = 0
    usual = _upper(_squares(cosines.max(axis=1))) ** 0.5
    # Among few features, rows crowd together by chance.
    share = _LEAST_SPACING * size ** (-1 / max(n_features - 1, 1))
    if usual >= share * 2**0.5:  # no two rows are further apart
        return float(usual)
    squares = _squares(np.abs(gram[probes]))
    # Pairs of copies pull the mean down, and the upper quartile only once they are nearly all the pairs.
    apart = max(squares.mean(), _upper(squares.ravel()))
    return float(max(usual, share * apart**0.5))


def _squares(cosines: Floats) -> Floats:
    return np.asarray(np.maximum(2 - 2 * cosines.astype(float), 0))


def _upper(values: Floats) -> float:
    rank = int(_SPACING_QUANTILE * len(values))
    return float(np.partition(values, rank)[rank])


def nearest_rows(vectors: Floats, points: Rows) -> tuple[Ints, Floats]:
    """For each vector's direction, the nearest of the unit-length points and the distance to it."""
    return _nearest(np.ascontiguousarray(product(points, vectors.T)), np.ascontiguousarray(vectors))


@kernel
def _nearest(products: Floats, vectors: Floats) -> tuple[Ints, Floats]:
    places, distances = np.zeros(len(vectors), np.int64), np.empty(len(vectors))
    for v in range(len(vectors)):
        best, square = 0.0, 1e-60
        for row in range(len(products)):
            if abs(products[row, v]) > best:
                best, places[v] = abs(products[row, v]), row
        for value in vectors[v]:
            square += value * value
        distances[v] = max(2 - 2 * best / square**0.5, 0.0) ** 0.5
    return places, distances


def hold_back(
    vectors: Floats, owners: Ints, points: Rows, limit: float, rng: Generator
) -> tuple[Floats, Mask]:
    """The vectors to send, and which of their local clusters may go: those `limit` away from every point."""
    near = nearest_rows(vectors, points)[1] < limit
    vectors, kept = vectors.copy(), np.ones(owners.max(initial=-1) + 1, bool)
    for cluster in sorted(set(owners[near].tolist())):
        own = owners == cluster
        basis = _turned_away(vectors[own], points, limit, rng) if own.sum() > 1 else None
        if basis is None:
            kept[cluster] = False
        else:
            vectors[own] = basis
    return vectors, kept


def _turned_away(basis: Floats, points: Rows, limit: float, rng: Generator) -> Floats | None:
    """A random basis of a subspace can meet a row by chance, and another basis says the same."""
    for _ in range(_REDRAWS):
        turned: Floats = (random_rotation(len(basis), rng) @ basis).astype(np.float32)
        if nearest_rows(turned, points)[1].min() >= limit:
            return turned
    return None
