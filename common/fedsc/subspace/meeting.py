"""Subspaces that meet, such as the tracks of moving objects: all lie in a few axes, at small angles.

Whitening those axes opens the angles. The cosines are then the coefficients of least-squares
self-expression (Lu et al., 2012), and a power of them makes a graph (Ji, Salzmann and Li, 2015).
"""

import numpy as np

from fedsc.arrays import Floats, Sparse
from fedsc.subspace.affinity import as_graph, own_places, strongest
from fedsc.subspace.arrays import unit

# Subspaces meet where all but this share of the variance lies in this many axes.
_AXES, _TAIL = 6, 1e-3
_POWER = 4
_NEIGHBOURS = 200


def tail_share(squares: Floats) -> float:
    return float(squares[_AXES:].sum() / max(squares.sum(), 1e-300))


def may_meet(squares: Floats) -> bool:
    """A quick test on the squares along the centred principal axes, which most data fails."""
    return tail_share(squares) < 10 * _TAIL


def meet(points: Floats) -> bool:
    """Columns are brought to one size first, or a few large ones would pass for few axes."""
    if min(points.shape) <= 2 * _AXES:
        return False
    even = points / (np.sqrt(np.mean(np.square(points, dtype=float), axis=0)) + 1e-300)
    left = np.sum(np.linalg.svd(even, compute_uv=False)[_AXES:] ** 2)
    return bool(left < _TAIL * len(even) * even.var(axis=0).sum())


def opening(points: Floats, ridge: float) -> Floats:
    """Axes x features that whiten the points about the origin, down to `ridge` times their weak axes."""
    _, values, axes = np.linalg.svd(points.astype(float), full_matrices=False)
    level = ridge * np.sum(values[_AXES:] ** 2) + 1e-12 * values[0] ** 2 + 1e-300
    return np.asarray(axes * np.sqrt(level / (values**2 + level))[:, None], np.float32)


def angle_graph(points: Floats, *, signed: bool) -> Sparse:
    points = unit(points)
    count = max(1, min(_NEIGHBOURS, len(points) - 1))
    places, cosines = strongest(points @ points.T, own_places(len(points)), count, signed=signed)
    return as_graph(places, cosines**_POWER, len(points))
