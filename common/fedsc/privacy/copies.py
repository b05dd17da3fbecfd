"""Holding back a vector that is nearly a copy of one row. It guards against accidents, and proves nothing."""

import numpy as np
from numpy.random import Generator

from fedsc.federated.rows import Sample
from fedsc.federated.values import Floats, Ints, Rows, SiteSummary

# The spacing is that of the sparser rows, so that rows with near copies do not set it.
_SPACING_QUANTILE = 0.75
# Where most rows have near copies, the spacing is this share of the distance between any two rows instead.
_LEAST_SPACING = 0.1
# The spacing is measured on about this many rows.
_PROBES = 64
_REDRAWS = 10


def spacing(sample: Sample) -> float:
    """How far a row typically is from its nearest other row, at unit length and with signs ignored."""
    if sample.size < 2:
        return 2**0.5
    probes = np.arange(0, sample.size, max(1, sample.size // _PROBES))
    cosines = np.abs(sample.gram[probes])
    apart = _distance(cosines.mean())
    cosines[np.arange(len(probes)), probes] = 0
    nearest = np.sort(_distance(cosines.max(axis=1)))[int(_SPACING_QUANTILE * len(probes))]
    # Among few features, rows crowd together by chance.
    crowding = sample.size ** (-1 / max(sample.points.shape[1] - 1, 1))
    return float(max(nearest, _LEAST_SPACING * crowding * apart))


def nearest_rows(vectors: Floats, points: Rows) -> tuple[Ints, Floats]:
    """For each vector's direction, the nearest of the unit-length points and the distance to it."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    products = np.abs(points @ vectors.T)
    return products.argmax(axis=0), _distance(products.max(axis=0) / np.maximum(lengths, 1e-30))


def hold_back(
    labels: Ints, summary: SiteSummary, sample: Sample, min_distance: float, rng: Generator
) -> tuple[Ints, SiteSummary]:
    """Drop each local cluster that has a vector too near to a point. Its points get the label -1."""
    limit = min_distance * spacing(sample)
    near = nearest_rows(summary.vectors, sample.points)[1] < limit
    if not near.any():
        return labels, summary
    vectors, kept = summary.vectors.copy(), np.ones(summary.n_clusters, bool)
    for cluster in np.unique(summary.owners[near]):
        own = summary.owners == cluster
        basis = _turned_away(vectors[own], sample.points, limit, rng) if own.sum() > 1 else None
        if basis is None:
            kept[cluster] = False
        else:
            vectors[own] = basis
    numbers = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
    sent, linked = kept[summary.owners], kept[summary.links].all(axis=1)
    return numbers[labels], SiteSummary(
        vectors[sent],
        numbers[summary.owners[sent]],
        summary.sizes[kept] if len(summary.sizes) else summary.sizes,
        numbers[summary.links[linked]],
        summary.link_weights[linked],
    )


def _turned_away(basis: Floats, points: Rows, limit: float, rng: Generator) -> Floats | None:
    """A random basis of a subspace can meet a row by chance, and another basis says the same."""
    for _ in range(_REDRAWS):
        rotation, triangle = np.linalg.qr(rng.standard_normal((len(basis), len(basis))))
        turned: Floats = ((rotation * np.sign(np.diag(triangle))) @ basis).astype(np.float32)
        if nearest_rows(turned, points)[1].min() >= limit:
            return turned
    return None


def _distance(cosines: Floats) -> Floats:
    return np.sqrt(np.maximum(2 - 2 * cosines, 0))
