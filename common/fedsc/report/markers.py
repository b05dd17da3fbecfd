"""The features that set a cluster apart from the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedsc.arrays import Floats, Ints, Rows, blocks

# Deviations are raised by this share of their median, so that a nearly constant feature cannot lead.
_DEVIATION_FLOOR = 0.25


@dataclass(frozen=True)
class Marker:
    feature: str
    #: Above 0 where the cluster is higher than the rest.
    score: float


def markers(contrast: Floats, features: Sequence[str] | None, count: int) -> list[Marker]:
    """The `count` features that are highest in the cluster, strongest first."""
    best = np.argsort(-contrast, kind="stable")[:count].tolist()
    return [
        Marker(features[at] if features else f"feature {at + 1}", float(contrast[at]))
        for at in best
        if contrast[at] > 0
    ]


def centre_contrasts(centres: Floats) -> Floats:
    """Clusters x features: each typical row less the mean of the others."""
    others: Floats = (centres.sum(axis=0) - centres) / max(len(centres) - 1, 1)
    return centres - others


def row_contrasts(rows: Rows, labels: Ints, n_clusters: int) -> tuple[Floats, Floats]:
    """Each cluster's mean row, and its distance from the other rows' mean in standard deviations."""
    from scipy import sparse

    sums, squares = np.zeros((n_clusters, rows.shape[1])), np.zeros(rows.shape[1])
    scale = max(abs(float(rows.max())), abs(float(rows.min()))) or 1.0  # so that no square overflows
    for block in blocks(rows):
        own = labels[block]
        values = rows[block][np.flatnonzero(own >= 0)].astype(np.float64) / scale
        own = own[own >= 0]
        members = sparse.csr_array((np.ones(len(own)), (own, np.arange(len(own)))), (n_clusters, len(own)))
        sums += members @ values
        squares += (values * values).sum(axis=0)
    sizes = np.bincount(labels[labels >= 0], minlength=n_clusters)[:, None]
    total, count = sums.sum(axis=0), max(sizes.sum(), 1)
    deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    varied = deviation > 1e-7 * np.abs(total / count)
    means, rest = sums / np.maximum(sizes, 1), (total - sums) / np.maximum(count - sizes, 1)
    # Features in different units have no common floor: it is capped at each feature's own deviation.
    floor = np.minimum(_DEVIATION_FLOOR * np.median(deviation[varied]), deviation) if varied.any() else 0
    return means * scale, (means - rest) / np.where(varied, np.hypot(deviation, floor), np.inf)
