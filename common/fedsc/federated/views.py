"""Several ways to link the same points, weighted by how cleanly each one's graph falls apart.

What all points share can be nuisance (the lighting of faces) or the very signal (marker genes), and classes
can be long curved sheets or tight clumps. No one graph suits them all; the better one has less conductance.
"""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.federated.graphs import coder, self_expression
from fedsc.subspace.affinity import as_graph, own_places, strongest
from fedsc.subspace.arrays import row_shares, squared_distances
from fedsc.subspace.principal import whitening
from fedsc.subspace.spectral import spectrum

# A constant coordinate, as a share of the points' variance: it tells apart points on one ray from the mean.
_LIFT = 0.1
# The whitened view gets half of the weight at this many times the conductance of the plain one.
_WHITENED_EVEN_AT = 1.05
_WHITENED_STEEPNESS = 10
# Links by distance are cruder, so they need far less conductance to count.
_KERNEL_EVEN_AT = 1 / 3
_KERNEL_STEEPNESS = 4
_KERNEL_NEIGHBOURS = 100


def whitened(gram: Floats, leading: Floats, n_axes: int) -> Floats:
    """The Gram matrix with its `n_axes` strongest axes whitened. `leading` has the principal coordinates."""
    variances = np.einsum("ij,ij->j", leading, leading) + 1e-30
    removed = (leading * np.sqrt(np.maximum(1 - whitening(variances, n_axes), 0))).astype(np.float32)
    return gram - removed @ removed.T


def expression(gram: Floats, kind: str, atoms: int, barred: Ints | None = None) -> Sparse:
    """Each centred point as a positive mixture of others: a point and its opposite are not alike."""
    cosines = gram + np.float32(_LIFT * np.trace(gram) / len(gram) + 1e-30)
    scale = 1 / np.sqrt(np.maximum(np.diag(cosines), np.float32(1e-30)))
    cosines *= scale
    cosines *= scale[:, None]
    return self_expression(coder(kind, cosines, atoms, positive=True), cosines, barred)


def nearness(points: Floats) -> Sparse:
    """Gaussian links of one width for all points, which hold a tight clump together."""
    distances = squared_distances(points, points)
    top = 1.001 * float(distances.max()) + 1e-30
    count = max(1, min(_KERNEL_NEIGHBOURS, len(points) - 1))
    places, values = strongest(np.subtract(top, distances, out=distances), own_places(len(points)), count)
    width = float(np.mean(top - values[:, 0])) + 1e-30
    weights = np.exp((values - values[:, :1]) / width)
    return row_shares(as_graph(places, weights * (weights > 1e-3) * (values > 0), len(points)))


def conductance(codes: Sparse, parts: int, rng: Generator) -> float:
    return spectrum(codes, max(parts, 2), rng).conductance()


def whitened_weight(plain_conductance: float, whitened_conductance: float) -> float:
    return _weight(whitened_conductance / plain_conductance / _WHITENED_EVEN_AT, _WHITENED_STEEPNESS)


def kernel_weight(expression_conductance: float, kernel_conductance: float) -> float:
    return _weight(kernel_conductance / expression_conductance / _KERNEL_EVEN_AT, _KERNEL_STEEPNESS)


def _weight(ratio: float, steepness: int) -> float:
    """Weights near 0 or 1 are rounded, which keeps a needless view's edges out of the graph."""
    return float(np.clip(1.1 / (1 + ratio**steepness) - 0.05, 0, 1))


def blend(first: Sparse, second: Sparse, weight: float) -> Sparse:
    return first if weight == 0 else second if weight == 1 else (1 - weight) * first + weight * second
