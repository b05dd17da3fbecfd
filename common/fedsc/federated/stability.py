"""What survives when the job is redone: on part of the nodes, by any cut that was about as good."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from fedsc.arrays import Floats, Ints, Mask
from fedsc.federated.grouping import Grouping
from fedsc.resources import parallel_map
from fedsc.subspace.arrays import crosstab

_TRIALS = 10
_KEPT_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class Stability:
    """Each has one value a cluster, from 0 to 1."""

    #: The Jaccard index with its best match (Hennig, 2007).
    jaccard: Floats
    #: The share of its nodes that keep their label, once old and new clusters are paired off.
    retention: Floats


def resampled(grouping: Grouping, sites: Ints, rng: Generator) -> Stability:
    """Up to a third of the trials leave out a site, where there are three. The others leave out any nodes."""
    labels, count = grouping.labels, int(grouping.labels.max()) + 1
    present = rng.permutation(np.unique(sites))
    trials = [sites != site for site in present[: _TRIALS // 3 if len(present) > 2 else 0]]
    trials += [rng.permutation(len(labels)) < _KEPT_SHARE * len(labels) for _ in range(_TRIALS - len(trials))]

    def score(trial: tuple[Mask, Generator]) -> Floats:
        kept = np.flatnonzero(trial[0])
        left, before = np.unique(labels[kept], return_inverse=True)
        shared = crosstab(before, grouping.regroup(kept, len(left), trial[1]))
        sizes, paired = shared.sum(axis=1, keepdims=True), linear_sum_assignment(shared, maximize=True)
        scores = np.full((2, count), np.nan)
        scores[0, left] = (shared / (sizes + shared.sum(axis=0) - shared)).max(axis=1)
        scores[1, left] = np.bincount(paired[0], (shared / sizes)[paired], len(left))
        return scores

    scores = np.array(parallel_map(score, list(zip(trials, rng.spawn(len(trials)), strict=True))))
    return Stability(*np.nansum(scores, axis=0) / np.maximum(np.isfinite(scores).sum(axis=0), 1))
