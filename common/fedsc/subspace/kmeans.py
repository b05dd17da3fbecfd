"""k-means for the thousands of small problems in a federation.

scikit-learn's spends milliseconds on each call before it starts, and holds the GIL while it does.
"""

import numpy as np
from numpy.random import Generator

from fedsc.subspace.arrays import Floats, Ints, renumber
from fedsc.subspace.compiled import kernel

_MAX_PASSES = 50


def kmeans(
    points: Floats, count: int, rng: Generator, *, starts: int = 3, weights: Floats | None = None
) -> Ints:
    """The best of several greedy k-means++ starts. Fewer distinct points than `count` give fewer groups."""
    count = min(count, len(points))
    draws = rng.random((starts, count, 2 + int(np.log(count))))
    weights = np.ones(len(points)) if weights is None else weights
    columns = np.ascontiguousarray(points.T, np.float32)
    return renumber(_best_start(columns, np.ascontiguousarray(weights, np.float32), draws))


@kernel
def _best_start(columns: Floats, weights: Floats, draws: Floats) -> Ints:
    best, least = np.zeros(columns.shape[1], np.int32), np.inf
    for start in draws:
        labels, cost = _lloyd(columns, weights, _seed(columns, weights, start))
        if cost < least:
            best, least = labels, cost
    return best


@kernel
def _distances(columns: Floats, centre: Floats, out: Floats) -> None:
    out[:] = 0
    for f in range(len(centre)):
        column, value = columns[f], centre[f]
        for i in range(len(out)):
            out[i] += (column[i] - value) * (column[i] - value)


@kernel
def _seed(columns: Floats, weights: Floats, draws: Floats) -> Floats:
    features, size = columns.shape
    centres = np.empty((len(draws), features), np.float32)
    nearest = np.full(size, np.inf, np.float32)
    trial, kept = np.empty(size, np.float32), np.empty(size, np.float32)
    for c in range(len(draws)):
        chances = np.cumsum(weights * nearest if c else weights)
        least = np.inf
        for draw in draws[c, : draws.shape[1] if c else 1]:
            point = columns[:, min(np.searchsorted(chances, draw * chances[-1]), size - 1)].copy()
            _distances(columns, point, trial)
            cost = 0.0
            for i in range(size):
                trial[i] = min(trial[i], nearest[i])
                cost += weights[i] * trial[i]
            if cost < least:
                least, centres[c], trial, kept = cost, point, kept, trial
        nearest, kept = kept, nearest
    return centres


@kernel
def _lloyd(columns: Floats, weights: Floats, centres: Floats) -> tuple[Ints, float]:
    features, size = columns.shape
    labels, before = np.zeros(size, np.int32), np.full(size, -1, np.int32)
    nearest, trial = np.empty(size, np.float32), np.empty(size, np.float32)
    for _ in range(_MAX_PASSES):
        nearest[:] = np.inf
        for c in range(len(centres)):
            _distances(columns, centres[c], trial)
            for i in range(size):
                labels[i] = c if trial[i] < nearest[i] else labels[i]
                nearest[i] = min(nearest[i], trial[i])
        sums, mass = np.zeros((len(centres), features)), np.zeros(len(centres))
        moved = False
        for i in range(size):
            moved |= labels[i] != before[i]
            before[i] = labels[i]
            mass[labels[i]] += weights[i]
            for f in range(features):
                sums[labels[i], f] += weights[i] * columns[f, i]
        if not moved:
            break
        for c in range(len(centres)):
            if mass[c] > 0:
                for f in range(features):
                    centres[c, f] = sums[c, f] / mass[c]
    return labels, float(np.sum(weights * nearest))
