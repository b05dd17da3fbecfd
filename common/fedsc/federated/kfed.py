"""k-FED (Dennis, Li and Smith, ICML 2021), the baseline: k-means at each site, then over the centres."""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints
from fedsc.federated.grouping import MOST_CLUSTERS, MOST_NODES, Grouping, chosen, nodes_from, space_of
from fedsc.federated.paper import MOST_LOCAL_CLUSTERS
from fedsc.federated.quality import structure
from fedsc.federated.rows import Sample
from fedsc.federated.settings import LocalSettings
from fedsc.federated.summary import absorb_small, one_vector_each, smallest_cluster
from fedsc.federated.uploads import Uploads
from fedsc.federated.values import SiteSummary
from fedsc.federated.views import nearness
from fedsc.subspace.affinity import symmetric
from fedsc.subspace.arrays import group_means, squared_distances
from fedsc.subspace.kmeans import kmeans
from fedsc.subspace.principal import principal_axes


def summarise(sample: Sample, settings: LocalSettings, rng: Generator) -> tuple[Ints, SiteSummary]:
    least = smallest_cluster(settings)
    count = min(settings.max_local_clusters or MOST_LOCAL_CLUSTERS, sample.size // least)
    axes, squares = principal_axes(sample.gram, count, rng)
    labels = absorb_small(kmeans(axes.T * squares**0.25, count, rng, starts=5), sample.gram, least)
    return labels, one_vector_each(group_means(sample.points, labels), np.bincount(labels))


def group(uploads: Uploads, count: int | None, rng: Generator) -> Grouping:
    drawn = uploads.draw(MOST_NODES, 2 * (count or 1), rng)
    space = space_of(uploads.firsts[drawn], rng, affine=True)
    centres, sites = space.coordinates(uploads.firsts[drawn]), uploads.sites[drawn]

    def regroup(kept: Ints, count: int, rng: Generator) -> Ints:
        first = np.flatnonzero(sites[kept] == rng.choice(sites[kept]))
        return _farthest_first(centres[kept], first, count)[0]

    # k-FED is told K. Left to choose, it stops where the covering radius falls most.
    radii = _farthest_first(centres, np.zeros(1, int), max(2, min(MOST_CLUSTERS, len(drawn) // 2)))[1]
    evidence = -np.diff(np.log(radii + 1e-3 * radii[0] + 1e-30), prepend=np.log(1.001 * radii[0] + 1e-30))
    count = count or min(chosen(evidence), len(drawn))
    return Grouping(
        space=space,
        nodes=nodes_from(drawn, uploads.n_clusters),
        labels=regroup(np.arange(len(drawn)), count, rng),
        graph=symmetric(nearness(centres)),
        regroup=regroup,
        quality=structure(centres, count, rng, affine=True),
        evidence=evidence,
        rank=0,
    )


def _farthest_first(centres: Floats, first: Ints, count: int) -> tuple[Ints, Floats]:
    """Seed with `first`, then with the farthest centre. Gives the nearest seeds, and each seed's cover."""
    labels, nearest, radii = np.zeros(len(centres), int), np.full(len(centres), np.inf), np.empty(count)
    for label in range(count):
        seed = first[label] if label < len(first) else nearest.argmax()
        distances = squared_distances(centres, centres[seed, None])[:, 0]
        labels[distances < nearest] = label
        nearest = np.minimum(nearest, distances)
        radii[label] = nearest.max()
    return labels, radii
