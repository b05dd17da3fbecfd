"""Ward's merges (Ward, 1963), made only while one of the two parts is too small."""

import numpy as np

from fedsc.arrays import Floats, Ints
from fedsc.subspace.arrays import renumber
from fedsc.subspace.compiled import bare_kernel


def smallest_groups(gram: Floats, least: int) -> Ints:
    """Tight groups of `least` points or somewhat more, which seldom straddle two classes.

    The points' Gram matrix is overwritten.
    """
    costs, homes = np.ascontiguousarray(gram, np.float32), np.arange(len(gram))
    halves = np.diag(costs) / 2
    np.subtract(halves, costs, out=costs)
    costs += halves[:, None]
    _merge(np.maximum(costs, 0, out=costs), least, homes, np.ones(len(costs), np.float32), homes.copy())
    while (homes[homes] != homes).any():
        homes = homes[homes]
    return renumber(homes)


@bare_kernel
def _merge(costs: Floats, least: int, homes: Ints, sizes: Floats, chain: Ints) -> None:
    """The nearest-neighbour chain (Murtagh, 1983). A group that has been merged away has the size 0."""
    count, length, start = len(costs), 0, 0
    while True:
        if length == 0:
            while start < count and not 0 < sizes[start] < least:
                start += 1
            if start == count:
                return
            chain[0], length = start, 1
        tip, before = chain[length - 1], chain[length - 2] if length > 1 else -1
        nearest, cost = before, costs[tip, before] if length > 1 else np.float32(np.inf)
        bound = count + 1 if sizes[tip] < least else least
        for other in range(count):
            if costs[tip, other] < cost and other != tip and 0 < sizes[other] < bound:
                nearest, cost = other, costs[tip, other]
        if nearest < 0:
            return
        if nearest != before and length < count:
            chain[length], length = nearest, length + 1
            continue
        kept, joined = max(tip, before), min(tip, before)
        first, second, between = sizes[kept], sizes[joined], costs[tip, before]
        for other in range(count):
            size = sizes[other]
            costs[kept, other] = (
                (first + size) * costs[kept, other] + (second + size) * costs[joined, other] - size * between
            ) / (first + second + size)
        for other in range(count):
            if sizes[other] > 0:
                costs[other, kept] = costs[kept, other]
        homes[joined], sizes[kept], sizes[joined] = kept, first + second, 0
        length -= 2
        # Rounding can lead the chain back to one of its own links, so it is cut short of the merged ones.
        for place in range(length - 1, -1, -1):
            if chain[place] == kept or chain[place] == joined:
                length = place
