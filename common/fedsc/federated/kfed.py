"""k-FED (Dennis, Li and Smith, ICML 2021), the baseline: k-means at each site, then over the centres."""

import numpy as np
from numpy.random import Generator
from sklearn.utils.extmath import randomized_svd

from fedsc.federated.paper import MOST_CLUSTERS, MOST_LOCAL_CLUSTERS
from fedsc.federated.rows import Sample
from fedsc.federated.settings import LocalSettings
from fedsc.federated.summary import Uploads, absorb_small, one_vector_each, smallest_cluster
from fedsc.federated.values import Floats, Ints, SiteSummary
from fedsc.subspace.kmeans import kmeans


def summarise(sample: Sample, settings: LocalSettings, rng: Generator) -> tuple[Ints, SiteSummary]:
    least = smallest_cluster(settings)
    count = min(settings.max_local_clusters or MOST_LOCAL_CLUSTERS, sample.size // least)
    left, squares, _ = randomized_svd(sample.gram, count, n_iter=3, random_state=int(rng.integers(2**31)))
    labels = absorb_small(kmeans(left * np.sqrt(squares), count, rng, starts=5), sample.gram, least)
    sizes = np.bincount(labels)
    shares = (np.eye(len(sizes))[:, labels] / sizes[:, None]).astype(np.float32)
    return labels, one_vector_each(shares @ sample.points, sizes)


def group(uploads: Uploads, count: int | None, rng: Generator) -> Ints:
    """Seed with one site's centres, add the farthest centre until there are K, and make one Lloyd pass."""
    centres = uploads.vectors[np.searchsorted(uploads.owners, np.arange(uploads.n_clusters))].astype(float)
    first = np.flatnonzero(uploads.sites == rng.choice(uploads.sites))
    wanted = count or min(MOST_CLUSTERS, max(1, len(centres) // 2))
    labels, nearest = np.zeros(len(centres), int), np.full(len(centres), np.inf)
    history: list[tuple[float, Ints]] = []
    for label in range(wanted):
        seed = first[label] if count and label < len(first) else nearest.argmax()
        distances = _squared_distances(centres, centres[seed])
        labels = np.where(distances < nearest, label, labels)
        nearest = np.minimum(nearest, distances)
        history.append((float(nearest.max()) + 1e-12, labels))
    if count or len(history) == 1:
        return labels
    # k-FED is told K. Left to choose, it stops where the covering radius falls most.
    return history[int(np.argmin(np.diff(np.log([radius for radius, _ in history])))) + 1][1]


def _squared_distances(points: Floats, point: Floats) -> Floats:
    gaps = points - point
    distances: Floats = np.einsum("ij,ij->i", gaps, gaps)
    return distances
