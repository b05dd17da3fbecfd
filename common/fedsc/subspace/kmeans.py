"""k-means for the thousands of small problems in a federation.

scikit-learn's spends milliseconds on each call before it starts, and holds the GIL while it does.
"""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints
from fedsc.subspace.arrays import renumber
from fedsc.subspace.compiled import kernel

_MAX_PASSES = 50


def kmeans(points: Floats, count: int, rng: Generator, *, starts: int = 3) -> Ints:
    """The best of several greedy k-means++ starts. Fewer distinct points than `count` give fewer groups."""
    count = min(count, len(points))
    draws = rng.random((starts, count, 2 + int(np.log(count))))
    return renumber(_best_start(np.ascontiguousarray(points, np.float32), draws))


@kernel
def _best_start(points: Floats, draws: Floats) -> Ints:
    columns = np.ascontiguousarray(points.T)
    squares = (columns * columns).sum(axis=0)
    best, least = np.zeros(len(points), np.int32), np.inf
    for start in draws:
        labels, cost = _lloyd(points, columns, squares, _seed(points, columns, squares, start))
        if cost < least:
            best[:], least = labels, cost
    return best


@kernel
def _distances(centres: Floats, columns: Floats, squares: Floats) -> Floats:
    """Centres x points, squared."""
    out = centres @ columns
    for c in range(len(centres)):
        own = np.float32(0)
        for f in range(centres.shape[1]):
            own += centres[c, f] * centres[c, f]
        for i in range(len(squares)):
            out[c, i] = max(squares[i] + own - np.float32(2) * out[c, i], np.float32(0))
    return out


@kernel
def _seed(points: Floats, columns: Floats, squares: Floats, draws: Floats) -> Floats:
    size = len(points)
    centres = np.empty((len(draws), points.shape[1]), np.float32)
    nearest = np.full(size, 1e30, np.float32)
    for c in range(len(draws)):
        chances = np.cumsum(nearest)
        drawn = np.minimum(
            np.searchsorted(chances, draws[c, : draws.shape[1] if c else 1] * chances[-1]), size - 1
        )
        trials = _distances(points[drawn], columns, squares)
        best, least = 0, np.inf
        for trial in range(len(drawn)):
            cost = np.float32(0)
            for i in range(size):
                trials[trial, i] = min(trials[trial, i], nearest[i])
                cost += trials[trial, i]
            if cost < least:
                best, least = trial, float(cost)
        centres[c], nearest = points[drawn[best]], trials[best].copy()
    return centres


@kernel
def _lloyd(points: Floats, columns: Floats, squares: Floats, centres: Floats) -> tuple[Ints, float]:
    size, features = points.shape
    labels, before = np.zeros(size, np.int32), np.full(size, -1, np.int32)
    nearest = np.empty(size, np.float32)
    for _ in range(_MAX_PASSES):
        nearest[:] = np.inf
        distances = _distances(centres, columns, squares)
        for c in range(len(centres)):
            for i in range(size):
                labels[i] = c if distances[c, i] < nearest[i] else labels[i]
                nearest[i] = min(nearest[i], distances[c, i])
        sums, counts = np.zeros_like(centres), np.zeros(len(centres), np.float32)
        moved = False
        for i in range(size):
            label = labels[i]
            moved |= label != before[i]
            before[i] = label
            counts[label] += 1
            for f in range(features):
                sums[label, f] += points[i, f]
        if not moved:
            break
        for c in range(len(centres)):
            if counts[c] > 0:
                for f in range(features):
                    centres[c, f] = sums[c, f] / counts[c]
    return labels, float(nearest.sum())
