"""The first teacher: a linear head over the untrained features, fitted from the sites' sums.

Domains are what differs from site to site, so the head looks along the directions in which groups of
rows differ most (Fisher's discriminants). A group is a site, or a cluster of Fed-SC.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh, helmert
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from fedsc.fedcg.layout import Array, Weights
from fedsc.fedcg.messages import Update
from fedsc.fedcg.spec import TrainingSpec

# The spread of the first logits. Less lets a site's mix overrule its rows; more leaves no doubt to resolve.
_SHARPNESS = 2.0
_RIDGE = 0.01


def first_teacher(spec: TrainingSpec, weights: Weights, updates: Sequence[Update]) -> dict[str, Array]:
    """The weights that change. Features are centred, so no domain starts with all the rows."""
    rows = sum(update.header.rows for update in updates)
    mean = np.sum([update.arrays["sum.all"] for update in updates], axis=0) / rows
    covariance = np.sum([update.arrays["sum.products"] for update in updates], axis=0) / rows
    covariance -= np.outer(mean, mean)
    deviation = np.sqrt(np.maximum(covariance.diagonal(), 0))
    gain = 1 / (deviation + 0.1 * deviation.mean() + 1e-4)

    counts = np.array([update.arrays["sum.rows"] for update in updates])
    sums = np.array([update.arrays["sum.hidden"] for update in updates])
    counts, sums = (
        (counts.sum(axis=0), sums.sum(axis=0)) if spec.start == "fedsc" else (counts[:, 0], sums[:, 0])
    )
    filled = counts >= 1
    head = weights["student.head.weight"]
    if spec.start != "random" and spec.n_domains > 1:
        means = (sums[filled] / counts[filled, None] - mean) * gain
        with threadpool_limits(1):  # the number of threads would change the last bits
            head = _discriminants(covariance * np.outer(gain, gain), means, counts[filled], spec)
    return {
        "hidden.shift": mean,
        "hidden.gain": gain,
        "student.head.weight": head,
        "teacher.head.weight": head,
    }


def _discriminants(covariance: Array, means: Array, counts: Array, spec: TrainingSpec) -> Array:
    variances, axes = eigh(covariance)
    variances = np.maximum(variances, 0) + _RIDGE
    whitening = axes / np.sqrt(variances)
    means = means @ whitening
    between = (means.T * counts) @ means / max(counts.sum(), 1)
    # Where there are too few groups to fix every direction, the widest spreads of the rows fill in.
    directions = eigh(between + 1e-6 * np.diag(variances))[1][:, 1 - spec.n_domains :]
    head: Array = _SHARPNESS * _corners(means @ directions, counts, spec) @ (whitening @ directions).T
    return head


def _corners(points: Array, counts: Array, spec: TrainingSpec) -> Array:
    """A unit vector for each domain: where the groups gather, or else evenly spread."""
    points = _unit(points)
    if len(np.unique(points.round(6), axis=0)) < spec.n_domains:
        return _unit(helmert(spec.n_domains).T)
    kmeans = KMeans(spec.n_domains, n_init=10, random_state=spec.seed % 2**32)
    return _unit(kmeans.fit(points, sample_weight=counts).cluster_centers_)


def _unit(points: Array) -> Array:
    scaled: Array = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    return scaled
