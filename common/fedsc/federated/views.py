"""Several ways to link the same points, judged by how cleanly each one's graph falls apart.

What all points share can be nuisance (the lighting of faces) or the very signal (marker genes), and classes
can be long curved sheets or tight clumps. No one graph suits them all; the better one has less conductance.
"""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.federated.gram import gram_of
from fedsc.federated.graphs import coder, self_expression
from fedsc.subspace.affinity import as_graph, own_places, strongest
from fedsc.subspace.arrays import row_shares, squared_distances, unit
from fedsc.subspace.principal import whitening
from fedsc.subspace.spectral import spectrum

# A constant coordinate, as a share of the points' variance: it tells apart points on one ray from the mean.
_LIFT = 0.1
_KERNEL_NEIGHBOURS = 100
# The kernel spans at least this share of the variance, or in few dimensions every cut would look clean.
_NARROWEST = 0.02
#: A point is written as a mixture of this many others. More follow wider subspaces, and cross more borders.
ATOMS = 6


def whitened(points: Floats, n_axes: int) -> Floats:
    """Principal coordinates, with the `n_axes` strongest brought down to the strength of the next."""
    variances = np.einsum("ij,ij->j", points, points) + 1e-30
    return np.asarray(points * np.sqrt(whitening(variances, n_axes)), np.float32)


def expression(points: Floats, kind: str, atoms: int = ATOMS, barred: Ints | None = None) -> Sparse:
    """Each centred point as a positive mixture of others: a point and its opposite are not alike."""
    cosines = gram_of(unit(lifted(points, _LIFT)))
    return self_expression(coder(kind, cosines, atoms, positive=True), cosines, barred)


def lifted(points: Floats, share: float) -> Floats:
    """The points with one more coordinate, whose square is this share of their mean square."""
    height = np.sqrt(share * np.einsum("ij,ij->", points, points, dtype=float) / len(points)) or 1
    return np.column_stack([points, np.full(len(points), height, np.float32)])


def nearness(points: Floats) -> Sparse:
    """Gaussian links of one width for all points, which hold a tight clump together."""
    distances = squared_distances(points, points)
    top = 1.001 * float(distances.max()) + 1e-30
    count = max(1, min(_KERNEL_NEIGHBOURS, len(points) - 1))
    places, values = strongest(np.subtract(top, distances, out=distances), own_places(len(points)), count)
    width = max(np.mean(top - values[:, 0]), _NARROWEST * points.var(axis=0).sum(), 1e-30)
    weights = np.exp((values - values[:, :1]) / width)
    return row_shares(as_graph(places, weights * (weights > 1e-3) * (values > 0), len(points)))


def conductance(codes: Sparse, parts: int, rng: Generator) -> float:
    return spectrum(codes, max(parts, 2), rng).conductance()


def whitening_helps(plain: Sparse, white: Sparse, parts: int, rng: Generator) -> bool:
    return conductance(white, parts, rng) < conductance(plain, parts, rng)
