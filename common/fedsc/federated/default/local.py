"""The default method at a site. It never guesses how many classes the site holds."""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Sparse, dense
from fedsc.federated import views
from fedsc.federated.graphs import coder, self_expression
from fedsc.federated.rows import Sample
from fedsc.federated.settings import LocalSettings
from fedsc.federated.summary import absorb_small, one_vector_each, smallest_cluster, summary_of
from fedsc.federated.values import SiteSummary
from fedsc.subspace.affinity import MAX_ATOMS, symmetric
from fedsc.subspace.arrays import group_means, indicator, members, random_rotation, row_shares, unit
from fedsc.subspace.flats import find_flats, fit_flat, looks_mirrored
from fedsc.subspace.kmeans import kmeans
from fedsc.subspace.principal import principal_axes
from fedsc.subspace.spectral import spectrum

# Clusters aim at this many times the least size. Smaller ones are purer, but more then fall short and merge.
_SIZE_MARGIN = 1.4
# An upload holds about this many numbers at most, so very wide rows get fewer, larger clusters.
_MOST_VALUES = 1 << 22
_ATOMS = 8
_LEADING_AXES = 60
_WHITENED_AXES = 15
_CONDUCTANCE_PARTS = 10
# A graph is first split into parts of about this many nodes, which keeps the cost of the fine cut linear.
_PART_POINTS = 300
# Eigenvectors are weighted by this power of their eigenvalue, so that the coarse structure is cut first.
_DIFFUSION_STEPS = 4


def summarise(sample: Sample, settings: LocalSettings, rng: Generator) -> tuple[Ints, SiteSummary]:
    """Whole subspaces where the rows clearly fill some; otherwise many small clusters, and their links."""
    least, features = smallest_cluster(settings), sample.points.shape[1]
    if sample.size > 2 and looks_mirrored(sample.gram):
        graph = symmetric(self_expression(coder(settings.affinity, sample.gram, MAX_ATOMS), sample.gram))
        labels = find_flats(sample.gram, graph, features, least, rng)
        if labels is not None:
            labels = absorb_small(labels, np.abs(sample.gram), least)
            return labels, _sample_flats(sample, labels, settings, rng)
    if least == 1:
        return np.arange(sample.size), one_vector_each(dense(sample.points), np.ones(sample.size, int))

    graph = _row_graph(sample.gram, settings.affinity, rng)
    size = max(_SIZE_MARGIN * least, sample.size / max(_MOST_VALUES // features, 32))
    labels = _fine_cut(graph, size, rng)
    labels = absorb_small(labels, graph.astype(np.float32).toarray() + 1e-3 * sample.gram, least)
    links = row_shares(indicator(labels) @ graph @ indicator(labels).T)
    means = group_means(sample.points, labels)
    return labels, summary_of(means, np.arange(len(means)), np.bincount(labels), links)


def _row_graph(gram: Floats, kind: str, rng: Generator) -> Sparse:
    middle = gram.mean(axis=0)
    centred = gram - middle
    centred -= (middle - middle.mean())[:, None]
    axes, squares = principal_axes(centred, _LEADING_AXES, rng)
    whitened = views.whitened(centred, axes.T * squares**0.25, _WHITENED_AXES)
    plain, white = (views.expression(view, kind, _ATOMS) for view in (centred, whitened))
    parts = min(_CONDUCTANCE_PARTS, len(gram) // 7)
    weight = views.whitened_weight(views.conductance(plain, parts, rng), views.conductance(white, parts, rng))
    return symmetric(views.blend(plain, white, weight))


def _fine_cut(graph: Sparse, size: float, rng: Generator) -> Ints:
    """Clusters of about `size` nodes."""
    nodes = graph.shape[0]
    if nodes > 2 * _PART_POINTS:
        count = nodes // _PART_POINTS
        parts = members(spectrum(graph, count, rng).cut(count, rng))
        if max(map(len, parts)) < 0.95 * nodes:
            labels, used = np.empty(nodes, int), 0
            for part in parts:
                labels[part] = used + _fine_cut(graph[part][:, part], size, rng)
                used = labels[part].max() + 1
            return labels
    count = max(1, int(nodes / size))
    found = spectrum(graph, count, rng)
    return kmeans(unit(found.vectors * np.maximum(found.values, 0) ** _DIFFUSION_STEPS), count, rng, starts=1)


def _sample_flats(sample: Sample, labels: Ints, settings: LocalSettings, rng: Generator) -> SiteSummary:
    """A random rotation of each basis: every vector is uniform on its subspace's unit sphere."""
    features = sample.points.shape[1]
    most = max(1, _MOST_VALUES // features // (labels.max() + 1))
    bases = []
    for own in members(labels):
        flat = fit_flat(sample.gram, own, features)
        mixtures = flat.mixtures[: min(most, len(own) // settings.rows_per_vector)]
        bases.append(random_rotation(len(mixtures), rng) @ mixtures @ sample.points[flat.points])
    owners = np.repeat(np.arange(len(bases)), [len(basis) for basis in bases])
    return summary_of(np.concatenate(bases), owners, np.bincount(labels))
