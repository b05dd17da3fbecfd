"""Bringing a large federation's local clusters down to as many nodes as the coordinator can cut."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.cluster.hierarchy import linkage

from fedsc.arrays import Floats, Ints, Mask, Sparse
from fedsc.federated.grouping import MOST_NODES
from fedsc.federated.uploads import Uploads
from fedsc.subspace.arrays import group_means, indicator, row_shares, squared_distances
from fedsc.subspace.blocks import cut_tree

# Merging too far would mix a site's classes, so a site keeps a third of its local clusters, within these
# bounds. Past that point, whole sites are left out instead.
_LEAST_NODES = (10, 30)
# The sites drawn at random then fill this share of the nodes. The rest is kept for what they miss.
_DRAWN_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Nodes:
    #: The node of each local cluster, or -1.
    of_cluster: Ints
    points: Floats
    #: The site of each node, ascending.
    sites: Ints
    links: Sparse


def gather(uploads: Uploads, points: Floats, heeded: Mask, count: int, rng: Generator) -> Nodes:
    """Merge within each site, so that a class which only one site holds keeps its nodes."""
    budget = max(MOST_NODES, 4 * count)
    quotas = uploads.quotas(2 * count) * heeded
    floors = np.clip(quotas // 3, *_LEAST_NODES)
    for cap in range(min(quotas.max(), budget), -1, -1):
        capped = np.minimum(quotas, np.maximum(floors, cap))
        if capped.sum() <= budget:
            break
    quotas = capped
    order: Ints = rng.permutation(len(quotas))
    if quotas.sum() > budget:
        order = _covering(uploads, points, order, np.cumsum(quotas[order]) <= _DRAWN_SHARE * budget)
    quotas[order[np.cumsum(quotas[order]) > budget]] = 0

    of_cluster, used = np.full(uploads.n_clusters, -1), 0
    for own, quota in zip(uploads.by_site, quotas, strict=True):
        if quota:
            labels = _coarsen(points[own], quota) if quota < len(own) else np.arange(len(own))
            of_cluster[own], used = used + labels, used + labels.max() + 1

    kept = np.flatnonzero(of_cluster >= 0)
    member = indicator(of_cluster[kept])
    links = row_shares(member) @ uploads.links[kept][:, kept] @ member.T
    links.setdiag(0)
    links.eliminate_zeros()
    sites = np.zeros(used, int)
    sites[of_cluster[kept]] = uploads.sites[kept]
    return Nodes(of_cluster, group_means(points[kept], of_cluster[kept]), sites, links)


def _covering(uploads: Uploads, points: Floats, order: Ints, drawn: Mask) -> Ints:
    """`order`, with the sites past those drawn sorted by how far any of their clusters lies from them."""
    known = points[np.isin(uploads.sites, order[drawn])]
    known = known[:: len(known) // MOST_NODES + 1]
    if not len(known):
        return order
    parts = np.array_split(points, len(points) // MOST_NODES + 1)
    gaps = np.concatenate([squared_distances(part, known).min(axis=1) for part in parts])
    worst = np.zeros(len(order))
    np.maximum.at(worst, uploads.sites, gaps)
    return np.concatenate([order[drawn], order[~drawn][np.argsort(-worst[order[~drawn]], kind="stable")]])


def _coarsen(points: Floats, count: int) -> Ints:
    if len(points) > MOST_NODES:
        # No agent sends this many, and merging them would cost their square.
        return np.arange(len(points)) * count // len(points)
    return cut_tree(linkage(points, "ward"), count)
