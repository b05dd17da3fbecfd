"""Graphs that link points of one subspace. Each takes the Gram matrix of unit-length points."""

import numpy as np
from scipy import sparse

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.subspace.compiled import bare_kernel
from fedsc.subspace.lasso import lasso

# A point's penalty is its largest correlation with another, over this: the value in the Fed-SC paper.
PENALTY_DIVISOR = 50.0
# More atoms follow subspaces of more dimensions, and cost time and false links.
MAX_ATOMS = 12


def own_places(count: int, start: int = 0) -> Ints:
    """Barred ranges that keep each point from using itself."""
    places = np.arange(start, start + count)
    return np.column_stack([places, places + 1])


def ssc_codes(
    gram: Floats,
    correlations: Floats,
    barred: Ints,
    *,
    max_atoms: int = MAX_ATOMS,
    positive: bool = False,
) -> Sparse:
    """Each target as a sparse combination of the points (Elhamifar and Vidal, 2013)."""
    penalties = np.full(len(correlations), 1 / PENALTY_DIVISOR)
    return lasso(
        gram, correlations, penalties, max_atoms=max_atoms, barred=barred, positive=positive, relative=True
    )


def tsc_codes(correlations: Floats, barred: Ints, neighbours: int) -> Sparse:
    """Each target's largest absolute correlations, weighted by angle (Heckel and Bölcskei, 2015)."""
    places, values = strongest(correlations, barred, neighbours, signed=False)
    weights = np.exp(-2 * np.arccos(np.minimum(values, 1))) * (values > 0)
    return as_graph(places, weights, correlations.shape[1])


def as_graph(places: Ints, weights: Floats, columns: int) -> Sparse:
    """A sparse matrix from a fixed number of entries for each row."""
    starts = np.arange(len(places) + 1) * places.shape[1]
    graph = sparse.csr_array((weights.ravel(), places.ravel(), starts), (len(places), columns), copy=True)
    graph.eliminate_zeros()
    return graph


def symmetric(codes: Sparse) -> Sparse:
    """`|C| + |C|^T`."""
    weights = sparse.csr_array((np.abs(codes.data), codes.indices, codes.indptr), codes.shape)
    return weights + weights.T


def strongest(scores: Floats, barred: Ints, count: int, *, signed: bool = True) -> tuple[Ints, Floats]:
    """The places and values of each row's `count` largest positive scores, largest first; 0 fills a gap."""
    places = np.zeros((len(scores), count), np.int32)
    values = np.zeros((len(scores), count))
    _select(np.ascontiguousarray(scores), np.ascontiguousarray(barred, np.int64), signed, places, values)
    return places, values


@bare_kernel
def _select(scores: Floats, barred: Ints, signed: bool, places: Ints, values: Floats) -> None:
    last = places.shape[1] - 1
    for t in range(len(scores)):
        bar = 0.0
        for j in range(scores.shape[1]):
            score = scores[t, j] if signed else abs(scores[t, j])
            if score > bar and not barred[t, 0] <= j < barred[t, 1]:
                k = last
                while k > 0 and values[t, k - 1] < score:
                    places[t, k], values[t, k] = places[t, k - 1], values[t, k - 1]
                    k -= 1
                places[t, k], values[t, k] = j, score
                bar = values[t, last]
