"""The default method's central step where sites found whole subspaces: it groups those by their angles."""

import numpy as np
from numpy.random import Generator
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from fedsc.arrays import Floats, Ints
from fedsc.federated.grouping import MOST_CLUSTERS, MOST_NODES, Grouping, chosen, nodes_from, space_of
from fedsc.federated.uploads import Uploads
from fedsc.subspace.affinity import as_graph, own_places, strongest, symmetric
from fedsc.subspace.arrays import indicator, unit
from fedsc.subspace.blocks import cut_tree

_MOST_VECTORS = 3 * MOST_NODES
_BLOCK_VECTORS = 1000
_NEIGHBOURS = 6


def prevail(uploads: Uploads) -> bool:
    """Only a whole subspace gives several vectors. Each site has one vote."""
    whole = np.bincount(uploads.owners) > 1
    votes = [whole[own].mean() > 0.5 for own in uploads.by_site if len(own)]
    return bool(np.mean(votes) >= 0.5)


def group(uploads: Uploads, count: int | None, rng: Generator) -> Grouping:
    ranks = np.bincount(uploads.owners)
    whole = ranks > 1
    if whole.sum() < (count or 1):
        whole[:] = True
    drawn = uploads.draw(int(_MOST_VECTORS / max(ranks[whole].mean(), 3)), 2 * (count or 1), rng, among=whole)
    nodes = nodes_from(drawn, uploads.n_clusters)
    owners = nodes[uploads.owners]
    vectors = unit(uploads.vectors[owners >= 0])
    overlaps = _overlaps(vectors, owners[owners >= 0])
    tree = _tree(overlaps)

    # A step of the tree joins copies of one subspace, near height 0, or two subspaces, near the last height.
    unrelated = 1 - min(ranks[drawn].mean() / vectors.shape[1], 0.9)
    heights = np.concatenate([[0], tree[:, 2], [max(unrelated, tree[:, 2].max(initial=0))]])[::-1]
    evidence = -np.diff(heights)[: max(MOST_CLUSTERS, count or 0)]
    count = count or chosen(evidence)
    places, weights = strongest(overlaps, own_places(len(drawn)), _NEIGHBOURS)
    return Grouping(
        space=space_of(vectors, rng, affine=False),
        nodes=nodes,
        labels=cut_tree(tree, count),
        graph=symmetric(as_graph(places, weights**4, len(drawn))),
        regroup=lambda kept, count, _: cut_tree(_tree(overlaps[np.ix_(kept, kept)]), count),
        quality=float(evidence.max() / max(heights[chosen(evidence) - 1], 1e-9)) * (chosen(evidence) > 1),
        evidence=evidence,
        choices=("The sites found whole subspaces, which were grouped by the angles between them.",),
        rank=max(Grouping.rank, int(np.median(ranks[drawn])) + 5),
    )


def _overlaps(vectors: Floats, owners: Ints) -> Floats:
    """For each two subspaces, the mean squared cosine of their principal angles."""
    member = indicator(owners).tocsc()
    total = np.zeros((member.shape[0],) * 2, np.float32)
    for start in range(0, len(vectors), _BLOCK_VECTORS):
        block = slice(start, start + _BLOCK_VECTORS)
        total += member[:, block] @ (member @ np.square(vectors @ vectors[block].T)).T
    ranks = np.bincount(owners).astype(np.float32)
    return np.minimum(total / np.minimum.outer(ranks, ranks), 1)


def _tree(overlaps: Floats) -> Floats:
    if len(overlaps) < 2:
        return np.empty((0, 4))
    tree: Floats = linkage(squareform(1 - overlaps, checks=False), "average")
    return tree
