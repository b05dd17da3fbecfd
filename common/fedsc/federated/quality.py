"""Whether points have clusters at all, judged against a single Gaussian cloud of the same shape."""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats
from fedsc.federated import views
from fedsc.federated.graphs import coder, self_expression
from fedsc.federated.grouping import LEADING_AXES
from fedsc.subspace.arrays import unit

_POINTS = 600
_POINTS_PER_CLUSTER = 8


def structure(points: Floats, count: int, rng: Generator, *, affine: bool) -> float:
    """1 less the conductance of the points' graphs in `count` parts, as a share of the cloud's."""
    points = points[rng.permutation(len(points))[: max(_POINTS, _POINTS_PER_CLUSTER * count)]]
    points = points - points.mean(axis=0) if affine else points
    if len(points) < 4:
        return 0.0
    # The cloud has the points' very singular values, so that only their grouping differs.
    left, squares = (part[..., : len(points) - 1] for part in np.linalg.svd(points, full_matrices=False)[:2])
    noise = rng.standard_normal((len(points), len(squares)))
    cloud = np.linalg.qr(noise - noise.mean(axis=0) if affine else noise)[0] * squares
    parts = min(count, len(points) // 3)

    def conductances(some: Floats) -> Floats:
        some = (some if affine else unit(some)).astype(np.float32)
        if affine:
            graphs = [views.expression(some, "ssc"), views.nearness(some[:, :LEADING_AXES])]
        else:
            gram = some @ some.T
            graphs = [self_expression(coder("ssc", gram, views.ATOMS), gram)]
        return np.array([views.conductance(graph, parts, rng) for graph in graphs])

    return float(np.clip(1 - conductances(left * squares) / conductances(cloud), 0, 1).mean())
