"""Labelling rows from the global subspaces."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fedsc.arrays import Floats, Ints, Mask, Rows, sliceable
from fedsc.errors import InputError
from fedsc.federated.model import coordinates, distances
from fedsc.federated.moments import moments_of, own_standardising
from fedsc.federated.reach import misfit, reach_of, remoteness
from fedsc.federated.rows import SAMPLE_ROWS, over_blocks, placed, taken
from fedsc.federated.values import GlobalModel, Labelling, LocalResult, SiteAssignment, SiteModel

# A row's odds for a cluster fall with this power of its squared distance: the higher, the less the site's
# own class shares matter.
_SHARPNESS = 30.0
# Confidence takes a root of those odds, since they ignore the errors in the subspaces themselves.
# A model of release 0.1 has no retention to temper its confidence, and keeps its deeper root.
_CAUTION, _CAUTION_WITHOUT_RETENTION = 2.5, 5.0
# No cluster is ruled out at a site, however rare it seems there.
_LEAST_SHARE = 1e-3
_ROUNDS = 3
# A site with fewer values of a feature cannot tell its own scale.
_FEWEST_ROWS = 5


def label_site(
    rows: Rows, local: LocalResult | None, assignment: SiteAssignment
) -> tuple[Labelling, SiteModel]:
    """Label the rows that a site summarised. `local` is None if its summary is not in the result."""
    _check_features(rows, assignment.model)
    if local is None or not len(assignment.labels):
        site = _adapt(rows, None, assignment)
        return label(rows, site), site
    if len(assignment.labels) != local.summary.n_clusters or len(local.clusters) != rows.shape[0]:
        raise InputError("The assignment does not fit the site's saved summary. Run the job again.")
    site = _adapt(rows, assignment.labels[local.clusters[local.clusters >= 0]], assignment)
    return label(rows, site) if assignment.model.reassign else _inherit(rows, local, assignment, site), site


def _inherit(rows: Rows, local: LocalResult, assignment: SiteAssignment, site: SiteModel) -> Labelling:
    """The papers' rule: a row takes the label, and so the confidence, of its local cluster's vector."""
    firsts = local.summary.vectors[np.searchsorted(local.summary.owners, np.arange(len(assignment.labels)))]
    odds = _chances(site.model, _scores(distances(site.model, coordinates(site.model, firsts))))
    labels = assignment.labels[local.clusters]
    confidence = odds[local.clusters, labels]
    apart = np.flatnonzero(local.clusters < 0)
    if len(apart) > len(labels) // 2:  # a large site's rows beyond its sample: too many to copy
        found = label(rows, site)
        labels[apart], confidence[apart] = found.labels[apart], found.confidence[apart]
    elif len(apart):
        found = label(sliceable(rows)[apart], site)
        labels[apart], confidence[apart] = found.labels, found.confidence
    return Labelling(labels, confidence)


def _adapt(rows: Rows, given: Ints | None, assignment: SiteAssignment) -> SiteModel:
    """Learn the site's class shares, and its offset if the coordinator could not.

    `given` has the labels that rows have through their local clusters.
    """
    model, offset = assignment.model, assignment.offset
    rows = sliceable(rows)
    site = SiteModel(model, offset=offset, trust=assignment.trust)
    if model.site_scales and model.scaling is not None:
        site = replace(site, scaling=own_standardising(moments_of(rows), model.scaling, _FEWEST_ROWS))
    if not model.reassign and (offset is not None or not model.site_offsets):
        return site  # The published methods learn nothing more from a site's rows.
    whole, real = _placed(site, rows[:: rows.shape[0] // SAMPLE_ROWS + 1])
    if not real.any():
        return site
    whole = taken(whole, np.flatnonzero(real))
    points = coordinates(model, whole)
    if offset is None and model.site_offsets:
        offset = _own_offset(model, points)
    left = distances(model, points if offset is None else points - offset)
    scores, shares = _scores(left), None
    if model.reassign:
        shares = np.full(model.n_clusters, 1 / model.n_clusters)
        if given is not None and len(given):
            shares = np.bincount(given, minlength=model.n_clusters) / len(given)
        for _ in range(_ROUNDS):
            shares = _odds(scores + np.log(shares + _LEAST_SHARE)).mean(axis=0).astype(np.float32)
        scores += np.log(shares + _LEAST_SHARE)
    labels = scores.argmax(axis=1)
    reach = reach_of(remoteness(model, whole, left, labels), labels, model.n_clusters)
    return replace(site, shares=shares, offset=offset, reach=reach)


def label(rows: Rows, site: SiteModel) -> Labelling:
    """Each row's likeliest cluster."""
    _check_features(rows, site.model)
    return joined(over_blocks(partial(_label_block, site), sliceable(rows), "Labelling"))


def joined(parts: Sequence[Labelling]) -> Labelling:
    unknown = [np.zeros(len(part.labels), bool) if part.unknown is None else part.unknown for part in parts]
    return Labelling(
        np.concatenate([part.labels for part in parts]),
        np.concatenate([part.confidence for part in parts]),
        None if all(part.unknown is None for part in parts) else np.concatenate(unknown),
    )


def _label_block(site: SiteModel, rows: Rows) -> Labelling:
    model, (whole, real) = site.model, _placed(site, rows)
    points = coordinates(model, whole)
    left = distances(model, points if site.offset is None else points - site.offset)
    scores = _scores(left)
    if site.shares is not None:
        scores += np.log(site.shares + _LEAST_SHARE)
    best = scores.argmax(axis=1)
    confidence, unknown = _chances(model, scores)[np.arange(len(best)), best] * real, None
    if site.reach is not None:
        unknown = misfit(remoteness(model, whole, left, best), site.reach[best]) & real
        confidence[unknown] /= 10
    return Labelling(np.where(real, best, -1).astype(np.int32), confidence, unknown)


def _placed(site: SiteModel, rows: Rows) -> tuple[Rows, Mask]:
    return placed(rows, site.scaling or site.model.scaling, gaps=site.model.gaps)


def _chances(model: GlobalModel, scores: Floats) -> Floats:
    """Rows x clusters: the chance that a row, if put in a cluster, stays there when the job is redone."""
    if model.retention is None:
        return _odds(scores / _CAUTION_WITHOUT_RETENTION)
    return _odds(scores / _CAUTION) * model.retention


def _scores(left: Floats) -> Floats:
    scores: Floats = np.float32(-_SHARPNESS) * np.log(left + np.float32(1e-12))
    return scores


def _odds(scores: Floats) -> Floats:
    # The floor keeps clear of denormal numbers, on which exp is many times slower.
    odds: Floats = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -60))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def _own_offset(model: GlobalModel, points: Floats) -> Floats:
    """How far the rows lie from their clusters' means, drawn towards 0 where there are few rows to tell."""
    offset = np.zeros(points.shape[1], np.float32)
    for _ in range(3 * _ROUNDS):
        labels = distances(model, points - offset).argmin(axis=1)
        gaps = points - model.means[labels]
        offset = gaps.mean(axis=0) * np.float32((len(points) - 1) / (len(points) + 1))
    return offset


def _check_features(rows: Rows, model: GlobalModel) -> None:
    if rows.shape[1] != model.n_features:
        raise InputError(
            f"The rows have {rows.shape[1]} features, and the model has {model.n_features}. "
            "Give the features that the job used."
        )
