"""The first teacher: a linear head over the untrained features, fitted from the sites' sums.

Each site sends the means of a few groups of its rows. Domains are what differs from site to site, so
the groups are clustered along the directions in which sites differ most. With a start from Fed-SC the
groups are its clusters. Either way the head is the linear discriminant between the clusters.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, solve
from threadpoolctl import threadpool_limits

from fedsc.fedcg.grouping import kmeans_labels
from fedsc.fedcg.layout import Array, Weights
from fedsc.fedcg.messages import Update
from fedsc.fedcg.spec import TrainingSpec

# Ridges on features of unit variance. The first keeps the noise in a small site's mean from passing as a
# direction; the second bounds how sure the head can be.
_DIRECTION_RIDGE = 0.1
_HEAD_RIDGE = 0.02
# How much differences inside a site count beside those between sites. They decide where sites are few.
_WITHIN_SITES = 0.1


@dataclass(frozen=True, eq=False)
class FirstTeacher:
    #: The weights that change.
    weights: Weights
    #: The share of the rows that each domain is expected to get.
    shares: Array


def first_teacher(spec: TrainingSpec, updates: Sequence[Update]) -> FirstTeacher:
    """Where there is nothing to fit, the head stays random, over features that are centred."""
    even = np.full(spec.n_domains, 1 / spec.n_domains)
    counts = np.array([update.arrays["sum.rows"] for update in updates])  # sites x groups
    sums = np.array([update.arrays["sum.hidden"] for update in updates])
    if not counts.any():
        return FirstTeacher({}, even)
    mean = sums.sum(axis=(0, 1)) / counts.sum()
    covariance = np.sum([update.arrays["sum.products"] for update in updates], axis=0) / counts.sum()
    covariance -= np.outer(mean, mean)
    deviation = np.sqrt(np.maximum(covariance.diagonal(), 0))
    gain = 1 / (deviation + 0.1 * deviation.mean() + 1e-4)
    weights = {"hidden.shift": mean, "hidden.gain": gain}
    if spec.start == "random" or spec.n_domains == 1 or np.count_nonzero(counts) < spec.n_domains:
        return FirstTeacher(weights, even)

    sums, covariance = (sums - counts[..., None] * mean) * gain, covariance * np.outer(gain, gain)
    filled = counts > 0
    with threadpool_limits(1):  # the number of threads would change the last bits
        domains = (
            np.nonzero(filled)[1] if spec.start == "fedsc" else _gathered(counts, sums, covariance, spec)
        )
        members = domains == np.arange(spec.n_domains)[:, None]
        sizes = members @ counts[filled]
        head, bias = _discriminant(sizes, members @ sums[filled], covariance)
    for role in ("student", "teacher"):
        weights |= {f"{role}.head.weight": head, f"{role}.head.bias": bias}
    return FirstTeacher(weights, sizes / sizes.sum())


def _gathered(counts: Array, sums: Array, covariance: Array, spec: TrainingSpec) -> Array:
    """A domain for each group that has rows."""
    filled = counts > 0
    between = _scatter(counts.sum(axis=1), sums.sum(axis=1)) + _WITHIN_SITES * _scatter(
        counts[filled], sums[filled]
    )
    directions = eigh(between, _ridged(covariance, _DIRECTION_RIDGE))[1][:, 1 - spec.n_domains :]
    spread = np.sqrt((directions * (_ridged(covariance, 1e-6) @ directions)).sum(axis=0))
    points = sums[filled] / counts[filled, None] @ (directions / spread)
    return kmeans_labels(points, spec.n_domains, spec.seed, starts=10, weights=counts[filled])


def _discriminant(sizes: Array, sums: Array, covariance: Array) -> tuple[Array, Array]:
    means = sums / np.maximum(sizes, 1)[:, None]
    head = solve(_ridged(covariance - _scatter(sizes, sums), _HEAD_RIDGE), means.T, assume_a="pos").T
    return head, -0.5 * (head * means).sum(axis=1)


def _scatter(counts: Array, sums: Array) -> Array:
    """The covariance of the groups' means."""
    scatter: Array = (sums.T / np.maximum(counts, 1)) @ sums / counts.sum()
    return scatter


def _ridged(covariance: Array, ridge: float) -> Array:
    """Positive definite, whatever rounding or a faulty site has done."""
    variances, axes = eigh(covariance)
    matrix: Array = (axes * (variances.clip(0, 1e4) + ridge)) @ axes.T
    return matrix
