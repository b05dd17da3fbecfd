"""k-means that gives the same labels on any number of cores."""

import warnings

from threadpoolctl import threadpool_limits

from fedsc.fedcg.layout import Array


def kmeans_labels(
    points: Array, count: int, seed: int, *, starts: int, weights: Array | None = None
) -> Array:
    """With fewer distinct points than `count`, some labels go unused."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kmeans = KMeans(count, n_init=starts, max_iter=30, random_state=seed % 2**32)
        labels: Array = kmeans.fit(points, sample_weight=weights).labels_
    return labels
