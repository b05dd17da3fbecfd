"""Putting all sites' local clusters on one scale. Means are linear, so this can follow the upload."""

import numpy as np

from fedsc.arrays import Mask, Scaling
from fedsc.federated.default.frame import typical_length
from fedsc.federated.grouping import Scale
from fedsc.federated.moments import binary, count_weights, own_standardising, pooled, standardising
from fedsc.federated.rows import FARTHEST, placed
from fedsc.federated.uploads import Uploads
from fedsc.federated.values import Geometry, Moments

# Under this share of the features, the gap between two levels is lost among the other differences.
_CATEGORY_SHARE = 0.04


def has_categories(uploads: Uploads) -> bool:
    """Whether enough of a table's features are always 0 or 1."""
    moments = [own for own in uploads.moments if own is not None]
    if uploads.geometry != Geometry.TABLE or not moments:
        return False
    return bool(binary(pooled(moments)).mean() >= _CATEGORY_SHARE)


def table_variance(uploads: Uploads) -> float:
    """Of a table's standardised rows, over all features. A missing cell adds none."""
    whole = pooled([own for own in uploads.moments if own is not None])
    return float(whole.counts @ (whole.variances / standardising(whole).scale ** 2) / whole.counts.max())


def scales(uploads: Uploads, heeded: Mask) -> list[Scale]:
    """The federation's scale and, for a table, the sites' own. Only `heeded` sites have a say in them."""
    moments = [own for own, counts in zip(uploads.moments, heeded, strict=True) if own is not None and counts]
    if uploads.geometry == Geometry.TABLE:
        return _of_table(uploads, moments)
    if uploads.geometry == Geometry.LENGTHS and np.isfinite(uploads.log_lengths).all():
        size = typical_length(uploads.log_lengths[heeded[uploads.sites]])
        lengths = np.exp(np.minimum(uploads.log_lengths - np.log(size), np.log(FARTHEST)))
        width = uploads.vectors.shape[1]
        return [
            Scale(
                vectors=uploads.firsts * lengths[:, None].astype(np.float32),
                scaling=Scaling(np.zeros(width), np.full(width, size)),
                words="Rows were compared by distance in their own unit, since their lengths carry signal.",
            )
        ]
    if moments:
        return [_of_counts(uploads, pooled(moments))]
    return [Scale(vectors=uploads.firsts, words="Rows were compared by direction, whatever their length.")]


def _of_table(uploads: Uploads, moments: list[Moments]) -> list[Scale]:
    common = standardising(pooled(moments))
    found = [
        Scale(
            vectors=placed(uploads.firsts, common, gaps=True)[0],
            scaling=common,
            gaps=True,
            words="Each feature was standardised by its mean and deviation over all sites.",
        )
    ]
    if len(moments) > 1:
        usual, vectors = standardising(pooled(moments, within=True)), np.empty_like(uploads.firsts)
        for own, site in zip(uploads.by_site, uploads.moments, strict=True):
            scaling = usual if site is None else own_standardising(site, usual)
            vectors[own] = placed(uploads.firsts[own], scaling, gaps=True)[0]
        words = "Each site's features were standardised by that site's own means and deviations."
        found.append(Scale(vectors=vectors, scaling=usual, gaps=True, site_scales=True, words=words))
    return found


def _of_counts(uploads: Uploads, moments: Moments) -> Scale:
    """A feature that a site lacks takes the others' mean there, so that it does not set the site apart."""
    weights, vectors, fillings = count_weights(moments), uploads.firsts, []
    for site, own in enumerate(uploads.moments):
        if own is not None and not own.counts.all():
            fillings.append((site, np.where(own.counts == 0, moments.means, 0).astype(np.float32)))
    if fillings:
        vectors = vectors.copy()
        for site, filling in fillings:
            vectors[uploads.by_site[site]] += filling
    words = (
        f"Rows were compared by direction on {np.count_nonzero(weights):,} variable features of "
        f"{len(weights):,}, with more weight on those that few rows have."
    )
    return Scale(
        vectors=vectors, weights=weights if weights.any() else None, fillings=tuple(fillings), words=words
    )
