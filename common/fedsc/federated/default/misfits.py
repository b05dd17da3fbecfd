"""Finding a site that does not fit the others: one with a column in another unit, or columns out of order."""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Mask
from fedsc.federated.default.layout import Layout
from fedsc.federated.default.offsets import gaps_between
from fedsc.federated.uploads import Uploads
from fedsc.federated.values import Geometry
from fedsc.subspace.arrays import members

# A misfit's nodes lie this many times further from other sites than theirs do, in squared distance.
_FURTHER = 2.5
# No difference between populations makes a feature this many times larger or smaller.
_OTHER_UNIT = 100
# A feature has taken over a site's vectors if it has this share of their squares.
_TAKEN_OVER = 0.2


def in_other_units(uploads: Uploads) -> Mask:
    """For each site: whether one of its features is far out of proportion to the same at all other sites."""
    return _by_moments(uploads) if uploads.geometry == Geometry.TABLE else _by_squares(uploads)


def _by_squares(uploads: Uploads) -> Mask:
    odd, present = np.zeros(len(uploads.names), bool), np.unique(uploads.sites)
    if len(present) >= 3 and not any(uploads.moments):
        # Rows are at unit length, so a feature in a larger unit takes over their squares.
        shares = np.array([np.mean(uploads.firsts[uploads.by_site[site]] ** 2, axis=0) for site in present])
        shares /= shares.sum(axis=1, keepdims=True) + 1e-30
        runner_up = np.partition(shares, -2, axis=0)[-2]
        odd[present] = ((shares > _TAKEN_OVER) & (shares > _OTHER_UNIT / 2 * runner_up)).any(axis=1)
    return _minority(odd, len(present))


def _by_moments(uploads: Uploads) -> Mask:
    odd = np.zeros(len(uploads.names), bool)
    known = {site: own for site, own in enumerate(uploads.moments) if own is not None}
    if len(known) < 3:
        return odd
    sizes = np.array([np.hypot(own.means, np.sqrt(own.variances)) for own in known.values()])
    # A feature that is lacking or always 0 at a site says nothing of its unit.
    logs = np.ma.log(sizes)[:, np.count_nonzero(sizes, axis=0) >= 3]
    apart = abs(logs - np.nanmedian(logs.filled(np.nan), axis=0))
    found = (apart > np.log(_OTHER_UNIT)) & ((apart > np.log(_OTHER_UNIT) / 2).sum(axis=0) == 1)
    odd[list(known)] = found.filled(False).any(axis=1)
    return _minority(odd, len(known))


def far_from_others(uploads: Uploads, layout: Layout, rng: Generator) -> Mask:
    """For each site: whether its nodes have no likeness at other sites, though theirs have."""
    odd, present = np.zeros(len(uploads.names), bool), np.unique(layout.nodes.sites)
    if len(present) < 3:
        return odd
    points = layout.nodes.points
    nearest = gaps_between(points, layout.sites, rng).min(axis=1) * points.var(axis=0).sum()
    parts = members(layout.sites)
    gaps = np.array([np.quantile(nearest[own], 0.25) for own in parts])
    far = gaps > _FURTHER * np.median(gaps)
    odd[present] = far & (gaps > points[~far[layout.sites]].var(axis=0).sum() / 2)
    return _minority(odd, len(present))


def _minority(odd: Mask, sites: int) -> Mask:
    return odd if 3 * odd.sum() <= sites else np.zeros_like(odd)
