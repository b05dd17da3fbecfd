"""Finding the shift that each site adds to all of its rows.

Two sites' mutual nearest local clusters (Haghverdi et al., 2018) differ by the sites' offsets, and by chance.
The difference of the sites' means would not do: it also holds the difference of their classes.
"""

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.sparse.linalg import splu

from fedsc.arrays import Floats, Ints, Mask
from fedsc.subspace.arrays import members, squared_distances

# In a larger federation, each site is compared with this many others.
_PARTNERS = 8
_MUTUAL = 2
_ROUNDS = 5
# An offset counts once it explains this share of the gaps between matches, and in full at twice that.
_LEAST_AGREEMENT = 0.1
# What is left of the gaps must be below this share of the matches' own spread. Otherwise the two sites hold
# one class each, and their difference may be that of the classes.
_MOST_LEFT = 0.5
# Pulls a site that matches no other towards no offset.
_RIDGE = 0.05

#: Two sites, the shift between them, and the variance that it leaves.
Pair = tuple[int, int, Floats, float]


def site_offsets(points: Floats, sites: Ints, rng: Generator) -> Floats | None:
    """Sites x axes, or None if no two sites show an offset. `sites` counts from 0 with no gap."""
    parts = [points[own] for own in members(sites)]
    opposed = [(part - part.mean(axis=0)) @ (part - part.mean(axis=0)).T < 0 for part in parts]
    pairs = _pairs(len(parts), rng)
    offsets = np.zeros((len(parts), points.shape[1]), np.float32)
    for _ in range(_ROUNDS):
        found: list[Pair] = []
        for s, t in pairs:
            a, b = _mutual_neighbours(parts[s] - offsets[s], parts[t] - offsets[t])
            apart = opposed[s][np.ix_(a, a)] & opposed[t][np.ix_(b, b)]
            if apart.any():
                found.append((s, t, *_shift(parts[s][a], parts[t][b], apart)))
        if not _beyond_chance(found, len(parts)):
            return None
        offsets = _reconcile(found, len(parts))
    return offsets


def _beyond_chance(found: list[Pair], count: int) -> bool:
    """Whether a fair part of all pairs shows a shift, or nearly all of one site's pairs do."""
    ends = np.array([pair[:2] for pair in found], int).reshape(-1, 2)
    shifted = np.array([pair[2].any() for pair in found], bool)
    met, moved = (np.bincount(some.ravel(), minlength=count) for some in (ends, ends[shifted]))
    return bool(shifted.sum() > 0.2 * len(found) or np.any((moved >= 4) & (moved >= 0.75 * met)))


def _pairs(count: int, rng: Generator) -> list[tuple[int, int]]:
    if count <= _PARTNERS + 1:
        return [(s, t) for s in range(count) for t in range(s)]
    ring = rng.permutation(count)
    return [(ring[s], ring[s - step]) for s in range(count) for step in range(1, _PARTNERS // 2 + 1)]


def _mutual_neighbours(first: Floats, second: Floats) -> tuple[Ints, ...]:
    distances = squared_distances(first, second)
    across, down = min(_MUTUAL, len(second)) - 1, min(_MUTUAL, len(first)) - 1
    near = distances <= np.partition(distances, across, axis=1)[:, across, None]
    return np.nonzero(near & (distances <= np.partition(distances, down, axis=0)[down]))


def _shift(first: Floats, second: Floats, apart: Mask) -> tuple[Floats, float]:
    """The part of the matches' gaps that matches far apart agree on, and the variance that is left.

    A class that only one site holds gives gaps that agree too, but only among matches close together.
    """
    weights = 1 / (~apart).sum(axis=1)
    weights /= weights.sum()
    gaps = first - second
    shift, products = weights @ gaps, gaps @ gaps.T
    pair_weights = apart * np.outer(weights, weights)
    agreed = np.sum(products * pair_weights) / pair_weights.sum()
    total, length = weights @ np.diag(products) + 1e-20, shift @ shift + 1e-20
    spread = sum(weights @ np.sum((side - weights @ side) ** 2, axis=1) for side in (first, second))
    trust = np.clip(agreed / length, 0, 1) * np.clip(agreed / total / _LEAST_AGREEMENT - 1, 0, 1)
    return shift * trust * (total - length < _MOST_LEFT * spread), float(max(total - length, 1e-12))


def _reconcile(found: list[Pair], count: int) -> Floats:
    """The offsets whose differences best fit the pairs' shifts. Pairs that match closely count for more."""
    firsts, seconds, shifts, variances = map(np.array, zip(*found, strict=True))
    weights = np.minimum(np.median(variances) / variances, 4)
    each = np.arange(len(found))
    cells = (np.concatenate([each, each]), np.concatenate([firsts, seconds]))
    differences = sparse.csr_array((np.repeat([1.0, -1.0], len(found)), cells), (len(found), count))
    weighted = differences.T @ sparse.diags_array(weights)
    normal = sparse.csc_array(weighted @ differences + _RIDGE * sparse.eye_array(count))
    return np.asarray(splu(normal).solve(weighted @ shifts), np.float32)
