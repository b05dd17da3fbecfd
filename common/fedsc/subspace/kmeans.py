"""k-means for the thousands of small problems in a federation.

scikit-learn's spends milliseconds on each call before it starts, and holds the GIL while it does.
"""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints
from fedsc.subspace.arrays import renumber
from fedsc.subspace.compiled import inlined, kernel

_MAX_PASSES = 50
# Seeding takes all products at once from this many clusters and features, and up to this many points.
_WHOLE_FROM, _WHOLE_UP_TO = 50, 2500


def kmeans(points: Floats, count: int, rng: Generator, *, starts: int = 3) -> Ints:
    """The best of several greedy k-means++ starts. Fewer distinct points than `count` give fewer groups."""
    count = min(count, len(points))
    draws = rng.random((starts, count, 2 + int(np.log(count))))
    points = np.ascontiguousarray(points, np.float32)
    columns = np.ascontiguousarray(points.T)
    squares = np.einsum("fi,fi->i", columns, columns)
    centres = np.empty((starts, count, points.shape[1]), np.float32)
    labels, costs = np.zeros((starts, len(points)), np.int32), np.empty(starts)
    # One large product is quicker than many thin ones, once they cover a good part of it.
    whole = min(count, points.shape[1]) >= _WHOLE_FROM and len(points) <= min(8 * draws.size, _WHOLE_UP_TO)
    _seed(points, columns, squares, points @ points.T if whole else columns[:0], draws, centres)
    _lloyd(points, columns, squares, centres, labels, costs)
    return renumber(labels[costs.argmin()])


@kernel
def _seed(
    points: Floats, columns: Floats, squares: Floats, gram: Floats, draws: Floats, centres: Floats
) -> None:
    """Each centre is the best of a few points, drawn by their squared distance to the earlier centres.

    `gram` has the points' products, or no rows.
    """
    size, features = points.shape
    nearest, chances = np.empty(size, np.float32), np.empty(size, np.float32)
    trials = np.empty((draws.shape[2], features), np.float32)
    products: Floats = np.empty((len(trials), size), np.float32)
    for start in range(len(draws)):
        nearest[:] = 1e30
        for c in range(draws.shape[1]):
            total = np.float32(0)
            for i in range(size):
                total += nearest[i]
                chances[i] = total
            for trial in range(len(trials)):
                drawn, share = 0, draws[start, c, trial if c else 0] * total
                for i in range(size - 1):
                    drawn += chances[i] < share
                for f in range(features):
                    trials[trial, f] = points[drawn, f]
                for i in range(len(gram)):
                    products[trial, i] = gram[drawn, i]
            if not len(gram):
                products = trials @ columns
            best, least = 0, np.float32(np.inf)
            for trial in range(len(trials)):
                own, cost = _square(trials, trial), np.float32(0)
                for i in range(size):
                    distance = max(squares[i] + own - np.float32(2) * products[trial, i], np.float32(0))
                    products[trial, i] = min(distance, nearest[i])
                    cost += products[trial, i]
                if cost < least:
                    best, least = trial, cost
            for f in range(features):
                centres[start, c, f] = trials[best, f]
            for i in range(size):
                nearest[i] = products[best, i]


@kernel
def _lloyd(
    points: Floats, columns: Floats, squares: Floats, seeds: Floats, found: Ints, costs: Floats
) -> None:
    """Moves each start's seeds, and fills in its labels and its sum of squares."""
    size, features = points.shape
    count = seeds.shape[1]
    nearest, before = np.empty(size, np.float32), np.empty(size, np.int32)
    sums, sizes = np.empty((count, features), np.float32), np.empty(count, np.float32)
    for start in range(len(seeds)):
        centres, labels = seeds[start], found[start]
        before[:] = -1
        for _ in range(_MAX_PASSES):
            nearest[:] = np.inf
            products = centres @ columns
            for c in range(count):
                own, sizes[c] = _square(centres, c), 0
                for f in range(features):
                    sums[c, f] = 0
                for i in range(size):
                    distance = max(squares[i] + own - np.float32(2) * products[c, i], np.float32(0))
                    labels[i] = c if distance < nearest[i] else labels[i]
                    nearest[i] = min(nearest[i], distance)
            moved, cost = False, 0.0
            for i in range(size):
                label = labels[i]
                moved |= label != before[i]
                before[i] = label
                sizes[label] += 1
                cost += nearest[i]
                for f in range(features):
                    sums[label, f] += points[i, f]
            costs[start] = cost
            if not moved:
                break
            for c in range(count):
                if sizes[c] > 0:
                    for f in range(features):
                        centres[c, f] = sums[c, f] / sizes[c]


@inlined
def _square(points: Floats, place: int) -> np.float32:
    total = np.float32(0)
    for f in range(points.shape[1]):
        total += points[place, f] * points[place, f]
    return total
