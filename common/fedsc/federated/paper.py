"""Fed-SC as published (Xie et al., ICDE 2023): one vector for each local cluster, and nothing else."""

import numpy as np
from numpy.random import Generator

from fedsc.federated.graphs import coder, self_expression
from fedsc.federated.rows import Sample, gram_of, over_blocks
from fedsc.federated.settings import LocalSettings
from fedsc.federated.summary import Uploads, absorb_small, one_vector_each, smallest_cluster
from fedsc.federated.values import Floats, Ints, SiteSummary
from fedsc.subspace.affinity import MAX_ATOMS, symmetric
from fedsc.subspace.arrays import Sparse, unit
from fedsc.subspace.compiled import kernel
from fedsc.subspace.spectral import spectrum

#: Without a hint, the eigengap is sought among this many local clusters, or this many global ones.
MOST_LOCAL_CLUSTERS = 20
MOST_CLUSTERS = 150
# The coordinator cuts at most this many vectors, and writes the others in terms of them.
_LANDMARKS = 3000
_LEAST_NEIGHBOURS = 3
_POWER_STEPS = 12


def summarise(sample: Sample, settings: LocalSettings, rng: Generator) -> tuple[Ints, SiteSummary]:
    least, hint = smallest_cluster(settings), settings.max_local_clusters
    neighbours = MAX_ATOMS if settings.affinity == "ssc" else local_neighbours(sample.size)
    graph = symmetric(self_expression(coder(settings.affinity, sample.gram, neighbours), sample.gram))
    most = min(hint or MOST_LOCAL_CLUSTERS, sample.size // least)
    found = spectrum(graph, most + (hint is None), rng)
    labels = absorb_small(found.cut(most if hint else found.widest_gap(), rng), np.abs(sample.gram), least)
    mixtures = _leading_mixtures(sample.gram, labels, rng.standard_normal(sample.size))
    return labels, one_vector_each(unit(mixtures @ sample.points))


def local_neighbours(size: int) -> int:
    """TSC's neighbours at a site."""
    return int(np.clip(size // 20, _LEAST_NEIGHBOURS, MAX_ATOMS))


@kernel
def _leading_mixtures(gram: Floats, labels: Ints, noise: Floats) -> Floats:
    """Clusters x points: weights that mix each cluster's points into a random vector of its subspace.

    Power steps from a random start make this one rule of the paper's two. Where one direction leads, as in
    real data, they end on it with a random sign: the paper's subspace of dimension 1. Where none does, as in
    its synthetic data, they end on a random direction of the subspace.
    """
    mixtures = np.zeros((labels.max() + 1, len(labels)), np.float32)
    for label in range(len(mixtures)):
        inside = np.flatnonzero(labels == label)
        block = np.empty((len(inside), len(inside)), np.float32)
        for i in range(len(inside)):
            for j in range(len(inside)):
                block[i, j] = gram[inside[i], inside[j]]
        weights = noise[inside].astype(np.float32)
        for _ in range(_POWER_STEPS):
            weights = block @ weights
            weights /= np.abs(weights).max()
        for i in range(len(inside)):
            mixtures[label, inside[i]] = weights[i]
    return mixtures


def group(uploads: Uploads, kind: str, count: int | None, rng: Generator) -> Ints:
    """A global label for each local cluster."""
    points = unit(uploads.vectors[np.searchsorted(uploads.owners, np.arange(uploads.n_clusters))])
    drawn = np.sort(rng.permutation(len(points))[: max(_LANDMARKS, 10 * (count or 0))])
    landmarks = points[drawn]
    gram = gram_of(landmarks)
    sites = len(uploads.names) * len(drawn) / len(points)
    neighbours = max(_LEAST_NEIGHBOURS, int(np.ceil(sites / (count or sites))))
    code = coder(kind, gram, MAX_ATOMS if kind == "ssc" else neighbours)
    found = spectrum(symmetric(self_expression(code, gram)), count or min(MOST_CLUSTERS, len(drawn) // 2 + 1), rng)
    labels = found.cut(count or found.widest_gap(), rng, starts=10)
    if len(drawn) == len(points):
        return labels

    def vote(block: Floats) -> Ints:
        codes: Sparse = code(block @ landmarks.T, np.zeros((len(block), 2), int))
        winners: Ints = (abs(codes) @ np.eye(labels.max() + 1)[labels]).argmax(axis=1)
        return winners

    everyone = np.concatenate(over_blocks(vote, points, None))
    everyone[drawn] = labels
    return everyone
