"""Cutting a site's points into the smallest clusters that may leave it, and linking those."""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Sparse, blocks, dense, run_of
from fedsc.federated import views
from fedsc.federated.gram import gram_of
from fedsc.federated.grouping import AXES, FIRST_GUESS, LEADING_AXES
from fedsc.resources import parallel_map
from fedsc.subspace import meeting
from fedsc.subspace.affinity import symmetric
from fedsc.subspace.arrays import row_shares, unit
from fedsc.subspace.products import product
from fedsc.subspace.ward import smallest_groups

# Each point moves this share of the way to its neighbours' mean, twice. More denoises, and blurs borders.
_SMOOTHING = 0.75
# Single rows are noisier than the means that the coordinator whitens, so their ridge is this many times its.
_MEETING_RIDGE = 3.0


def denoised(points: Floats, squares: Floats, n_features: int) -> Floats:
    """Principal coordinates, each shrunk by its share of noise (Gavish and Donoho, 2017).

    The weaker half of the axes is taken for noise.
    """
    noisy = min(AXES // 2, len(points) // 2, max(n_features // 2, LEADING_AXES))
    if not 0 < noisy < len(squares):
        return points
    gains = np.sqrt(np.maximum(1 - squares[noisy] / squares[:noisy], 1e-6))
    return np.asarray(points[:, :noisy] * gains, np.float32)


def by_expression(points: Floats, least: int, kind: str, rng: Generator) -> tuple[Ints, Sparse]:
    """The cluster of each point, and the points' graph. Points merge by where they lie and whom they use."""
    white = views.whitened(points, LEADING_AXES)
    codes, even = (views.expression(view, kind) for view in (points, white))
    if views.whitening_helps(codes, even, min(FIRST_GUESS, len(points) // views.ATOMS), rng):
        points, codes = white, even
    graph = symmetric(codes)
    step = row_shares(graph).astype(np.float32)
    for _ in range(2):
        points = (1 - _SMOOTHING) * points + _SMOOTHING * (step @ points)
    both = np.hstack([_evened(points), _evened(_walks(step, step @ step, rng))])
    return smallest_groups(gram_of(both), least), graph


def by_angle(points: Floats, least: int, rng: Generator) -> tuple[Ints, Sparse]:
    """The same for unit-length points on subspaces that meet. Signs count, or a mean could cancel."""
    graph = symmetric(meeting.angle_graph(points @ meeting.opening(points, _MEETING_RIDGE).T, signed=True))
    step = row_shares(graph).astype(np.float32)
    return smallest_groups(gram_of(_walks(step, step, rng)), least), graph


def _walks(step: Sparse, rest: Sparse, rng: Generator) -> Floats:
    """Points that are near each other if random walks from them end alike, by Hellinger's distance.

    The walks take one `step`, and then the `rest`.
    """
    # A random projection keeps the distances.
    axes = rng.standard_normal((step.shape[0], AXES), np.float32) if step.shape[0] > 2 * AXES else None

    def ends(band: slice) -> Floats:
        roots = (run_of(step, band) @ rest).sqrt()
        return dense(roots) if axes is None else product(roots, axes)

    return unit(np.concatenate(parallel_map(ends, list(blocks(step, 1 << 20)))))


def _evened(points: Floats) -> Floats:
    """Centred, at a mean square of 1."""
    points = points - points.mean(axis=0)
    return np.asarray(points / np.float32(np.sqrt(np.mean(np.sum(points**2, axis=1))) or 1))
