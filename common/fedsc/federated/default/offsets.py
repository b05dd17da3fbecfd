"""Site effects: the shift that a site adds to all of its rows, and whether removing it helps.

The difference of two sites' means would not do, since it also holds the difference of their classes. So
nodes are modelled as a piece's mean plus a site's offset, as in a two-way analysis of variance, and pieces
and offsets are refitted in turn. Harmony (Korsunsky et al., 2019) alternates in the same way.
"""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints
from fedsc.federated.grouping import LEADING_AXES
from fedsc.subspace.arrays import crosstab, group_means, indicator, squared_distances
from fedsc.subspace.kmeans import kmeans
from fedsc.subspace.principal import principal_scores

_ROUNDS = 6


def gaps_between(points: Floats, sites: Ints, rng: Generator) -> Floats:
    """Nodes x sites: the squared distance to each other site's nearest node, as a share of the variance.

    `sites` ascends from 0 with no gap, here and below.
    """
    leading = principal_scores(points, LEADING_AXES, rng)
    starts = np.searchsorted(sites, np.arange(sites[-1] + 1))
    gaps: Floats = np.minimum.reduceat(squared_distances(leading, leading), starts, axis=1)
    gaps[np.arange(len(sites)), sites] = np.inf
    return gaps / max(float(leading.var(axis=0).sum()), 1e-30)


def mismatch(points: Floats, sites: Ints, rng: Generator) -> float:
    """How far nodes lie from the nearest third of the other sites. The rest may lack their class."""
    count = -(-int(sites[-1]) // 3)
    return float(np.partition(gaps_between(points, sites, rng), count - 1, axis=1)[:, :count].mean())


def candidate_offsets(points: Floats, sites: Ints, rng: Generator) -> list[Floats]:
    """Sites x axes, refined from no offsets and from the sites' means."""
    centred = group_means(points - points.mean(axis=0), sites)
    return [_refined(points, sites, start, rng) for start in (np.zeros_like(centred), centred)]


def _refined(points: Floats, sites: Ints, offsets: Floats, rng: Generator) -> Floats:
    # Each site has one more node that shows no offset: a ridge, which fixes what the pieces leave open.
    sizes, site_sums = np.bincount(sites) + 1, indicator(sites) @ points
    for _ in range(_ROUNDS):
        leading = principal_scores(points - offsets[sites], LEADING_AXES, rng)
        pieces = kmeans(leading, int(np.sqrt(len(points))), rng, starts=1)
        table = crosstab(pieces, sites)
        normal = np.diag(table.sum(axis=1)) - table / sizes @ table.T
        means = np.linalg.solve(normal, indicator(pieces) @ points - table / sizes @ site_sums)
        offsets = ((site_sums - table.T @ means) / sizes[:, None]).astype(np.float32)
    return offsets
