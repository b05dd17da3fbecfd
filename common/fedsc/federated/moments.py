"""Scales and feature weights from counts, means and variances. A site uses its own, the coordinator all."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter

from fedsc.arrays import Floats, Mask, Rows, Scaling, blocks, dense
from fedsc.errors import InputError
from fedsc.federated.rows import NOT_FINITE
from fedsc.federated.values import Moments

# A feature that is constant at one site is scaled there as if it had this share of its usual variance.
_VARIANCE_FLOOR = 0.01
# Means travel as float32.
_LARGEST = 1e37
#: Counts are compared on this many variable features. More keep weak markers, and add noise and time.
VARIABLE_FEATURES = 5000


def moments_of(rows: Rows) -> Moments:
    """Of the cells that are not missing."""
    if sparse.issparse(rows) and np.isfinite(rows.data).all():
        values = rows.astype(np.float64)
        means, squares = values.mean(axis=0), values.power(2).mean(axis=0)
        return Moments(np.full(len(means), rows.shape[0]), means, np.maximum(squares - means**2, 0))
    return pooled([_block_moments(dense(rows[block])) for block in blocks(rows, 1 << 20)])


def _block_moments(values: Floats) -> Moments:
    if np.isinf(values).any():
        raise InputError(NOT_FINITE)
    if (np.abs(values) > _LARGEST).any():
        raise InputError(f"The rows have a value past {_LARGEST:g}. Give that feature in a larger unit.")
    seen = ~np.isnan(values)
    counts = seen.sum(axis=0)
    means = np.sum(values, axis=0, where=seen, dtype=float) / np.maximum(counts, 1)
    return Moments(counts, means, np.sum((values - means) ** 2, axis=0, where=seen) / np.maximum(counts, 1))


def pooled(parts: Sequence[Moments], *, within: bool = False) -> Moments:
    """Of all parts together. `within` leaves out the variance between the parts' means."""
    counts = np.sum([part.counts for part in parts], axis=0)
    shares = [part.counts / np.maximum(counts, 1) for part in parts]
    means, variances = np.zeros((2, len(counts)))
    for share, part in zip(shares, parts, strict=True):
        means += share * part.means
    for share, part in zip(shares, parts, strict=True):
        variances += share * (part.variances + (0 if within else (part.means - means) ** 2))
    return Moments(counts, means, variances)


def binary(moments: Moments) -> Mask:
    """The features that are 0 or 1 and vary, as their means and variances show."""
    alike = np.isclose(moments.variances, moments.means * (1 - moments.means), rtol=1e-3, atol=0)
    return np.asarray(alike & (moments.variances > 0))


def _spreads(moments: Moments) -> Floats:
    """Variances, doubled for a category's levels: two of those say as much as one number."""
    return np.asarray(moments.variances * (1 + binary(moments)))


def standardising(moments: Moments) -> Scaling:
    """The deviation of a constant feature is rounding error, which must not be scaled up."""
    deviations, sizes = np.sqrt(_spreads(moments)), np.abs(moments.means)
    return Scaling(moments.means, np.where(deviations > 1e-6 * sizes, deviations, np.maximum(sizes, 1)))


def own_standardising(moments: Moments, usual: Scaling, least: int = 1) -> Scaling:
    """A site's own means and deviations, and the `usual` ones for features with under `least` values."""
    known = moments.counts >= least
    deviations = np.sqrt(_spreads(moments) + _VARIANCE_FLOOR * usual.scale**2)
    return Scaling(np.where(known, moments.means, usual.shift), np.where(known, deviations, usual.scale))


def count_weights(moments: Moments) -> Floats:
    """Inverse document frequency (Spärck Jones, 1972) for the variable features, and 0 for the others."""
    squares = moments.means**2
    # For a feature that is 0 or 1, this is the share of the rows that have it.
    frequency = squares / (squares + moments.variances + 1e-300)
    weights = np.log1p(moments.counts / (1 + moments.counts * frequency)) * (moments.variances > 0)
    if np.count_nonzero(weights) > VARIABLE_FEATURES:
        weights[np.argsort(-_overdispersion(moments), kind="stable")[VARIABLE_FEATURES:]] = 0
    return np.asarray(weights / (weights.max() or 1), np.float32)


def _overdispersion(moments: Moments) -> Floats:
    """How far a feature's variance exceeds that of others with its mean (Satija et al., 2015)."""
    varied = np.flatnonzero(moments.variances > 0)
    order = varied[np.argsort(moments.means[varied], kind="stable")]
    variances, excess = moments.variances[order], np.full(len(moments.means), -np.inf)
    excess[order] = variances - median_filter(variances, 101, mode="nearest")
    return excess
