"""Fitting the global subspaces to a grouping, and measuring rows against them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Rows
from fedsc.federated.grouping import MOST_NODES, Grouping
from fedsc.federated.uploads import Uploads
from fedsc.federated.values import GlobalModel
from fedsc.subspace.arrays import members, squared_distances, unit
from fedsc.subspace.principal import principal_axes, whitening
from fedsc.subspace.products import product

# A direction counts as part of a subspace once it has this share of a typical cluster's variance, and of its
# own cluster's. Without the second, a cluster that holds outliers would span enough to draw in other rows.
_NOISE_SHARE = 0.02
_MOST_TYPICAL = 200


def fit_model(
    uploads: Uploads, grouping: Grouping, rng: Generator, *, reassign: bool
) -> tuple[GlobalModel, Floats | None]:
    """The model, and the sites' offsets along its axes."""
    space, offsets, scale = grouping.space, grouping.offsets, grouping.scale
    vectors, owners = (
        (uploads.vectors, uploads.owners) if scale is None else (scale.vectors, np.arange(uploads.n_clusters))
    )
    nodes = grouping.nodes[owners]
    used = np.flatnonzero(nodes >= 0)
    labels, owners = grouping.labels[nodes[used]], owners[used]
    # However many local clusters were merged into a node, it weighs as one.
    weights = 1 / np.bincount(grouping.nodes[grouping.nodes >= 0])[nodes[used]]
    points = space.coordinates(vectors)[used]
    if offsets is not None:
        points = points - offsets[uploads.sites[owners]]

    metric = np.eye(points.shape[1], dtype=np.float32)
    if grouping.whitened_axes is not None:
        axes, variances = principal_axes(points[:: len(points) // MOST_NODES + 1], points.shape[1], rng)
        metric = (axes * np.sqrt(whitening(variances, grouping.whitened_axes))[:, None]).astype(np.float32)

    groups = members(labels)
    means = np.zeros((len(groups), points.shape[1]), np.float32)
    if space.affine:
        means[:] = [np.average(points[own], axis=0, weights=weights[own]) for own in groups]
    spreads = [
        (points[own] - mean) @ metric.T * np.sqrt(weights[own] / weights[own].sum())[:, None]
        for own, mean in zip(groups, means, strict=True)
    ]
    directions, leading = directions_of(spreads, grouping.rank, rng, _NOISE_SHARE + grouping.chance)
    centres = unit(space.origin + (means if space.affine else leading) @ space.axes)
    if not space.affine:
        centres = upright(centres)
    model = GlobalModel(
        centres=centres,
        origin=space.origin,
        axes=metric @ space.axes,
        means=means @ metric.T,
        directions=directions,
        site_offsets=offsets is not None,
        reassign=reassign,
    )
    offsets = None if offsets is None else offsets @ metric.T
    if scale is None:
        return model, offsets
    if scale.fillings:
        offsets = np.zeros((len(uploads.names), len(metric)), np.float32) if offsets is None else offsets
        for site, filling in scale.fillings:
            offsets[site] -= model.axes @ filling
    centres = np.array([typical_row(vectors, used[own]) for own in groups])
    centres = unit(centres) if scale.scaling is None else centres
    return replace(
        model, centres=centres, scaling=scale.scaling, gaps=scale.gaps, site_scales=scale.site_scales
    ), offsets


def directions_of(
    spreads: Sequence[Floats], rank: int, rng: Generator, share: float = _NOISE_SHARE
) -> tuple[Floats, Floats]:
    """A model's directions and each cluster's leading axis, from its points' weighted gaps to its mean."""
    totals = [float(np.sum(spread**2)) for spread in spreads]
    typical = float(np.mean([total for total in totals if total] or [1.0]))
    width = spreads[0].shape[1]
    directions = np.zeros((len(spreads), min(rank, width), width), np.float32)
    leading = np.zeros((len(spreads), width), np.float32)
    found = [principal_axes(spread.astype(np.float32), rank + 1, rng) for spread in spreads]
    # Axes past the rank count in full, so gains start from their level (Tipping and Bishop, 1999).
    floor = np.mean([variances[rank:].sum() for _, variances in found])
    for label, (axes, variances) in enumerate(found):
        noise = share * max(typical, totals[label])
        gains = np.sqrt(np.maximum(variances - floor, 0) / (variances + noise))
        kept = min(len(axes), directions.shape[1])
        directions[label, :kept], leading[label] = (axes * gains[:, None])[:kept], axes[0]
    return directions[:, : int(directions.any(axis=(0, 2)).sum())].copy(), leading


def upright(vectors: Floats) -> Floats:
    """Of each vector and its opposite, the one whose values add up to more."""
    return np.where(vectors.sum(axis=1, keepdims=True) < 0, -vectors, vectors)


def typical_row(vectors: Floats, own: Ints) -> Floats:
    """The mean of each feature's middle half, which a minority of the local clusters cannot move."""
    ordered = np.sort(vectors[own[:: len(own) // _MOST_TYPICAL + 1]], axis=0)
    return np.asarray(ordered[len(ordered) // 4 : len(ordered) - len(ordered) // 4].mean(axis=0))


def coordinates(model: GlobalModel, points: Rows) -> Floats:
    """Placed rows along the model's axes."""
    along = product(points, model.axes.T)
    return np.asarray(along - model.axes @ model.origin if model.origin.any() else along, np.float32)


def distances(model: GlobalModel, points: Floats) -> Floats:
    """Points x clusters: what is left of the squared distance to a cluster's mean outside its subspace."""
    count, rank, axes = model.directions.shape
    along = points @ model.directions.reshape(-1, axes).T
    if model.means.any():
        along -= np.einsum("krp,kp->kr", model.directions, model.means).ravel()
    along = along.reshape(len(points), count, rank)
    left = squared_distances(points, model.means)
    left -= np.einsum("nkr,nkr->nk", along, along)
    return np.maximum(left, 0, out=left)


def nearest_labels(model: GlobalModel, vectors: Floats, offsets: Floats | None) -> Ints:
    points = coordinates(model, vectors) - (0 if offsets is None else offsets)
    blocks = np.array_split(points, len(points) // 2000 + 1)
    return np.concatenate([distances(model, block).argmin(axis=1) for block in blocks])
