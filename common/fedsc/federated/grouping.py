"""What a method's central step finds. The model and the diagnostics are made from it in one way for all."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Scaling, Sparse
from fedsc.subspace.principal import principal_axes

#: Without a given K, it is sought up to here.
MOST_CLUSTERS = 150
#: The central step's cost grows with the square of the nodes that it cuts, so it cuts at most this many.
MOST_NODES = 4000
# More axes keep finer differences, and make the assignment larger and labelling slower.
AXES = 200
#: Distances are measured along this many axes, where noise would swamp them along all.
LEADING_AXES = 30
#: Where K is not known, graphs are first compared by cuts into this many parts.
FIRST_GUESS = 10


@dataclass(frozen=True, eq=False)
class Space:
    """The reduced space that the coordinator works in."""

    origin: Floats
    axes: Floats
    #: Whether subspaces may miss the origin. Where they may not, a vector and its opposite are the same.
    affine: bool

    def coordinates(self, vectors: Floats) -> Floats:
        return vectors @ self.axes.T - self.axes @ self.origin


def space_of(vectors: Floats, rng: Generator, *, affine: bool, weights: Floats | None = None) -> Space:
    """`weights` of the features become part of the axes, so that a model needs no more to apply them."""
    if len(vectors) > MOST_NODES:
        vectors = vectors[rng.choice(len(vectors), MOST_NODES, replace=False)]
    origin = vectors.mean(axis=0) if affine else np.zeros(vectors.shape[1], np.float32)
    if weights is None:
        return Space(origin, principal_axes(vectors - origin, AXES, rng)[0], affine)
    used = np.flatnonzero(weights)
    found = principal_axes((vectors[:, used] - origin[used]) * weights[used], AXES, rng)[0]
    axes = np.zeros((len(found), len(weights)), np.float32)
    axes[:, used] = found * weights[used]
    return Space(origin, axes, affine)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scale:
    """How rows become points that all sites share."""

    #: Each local cluster's mean row, as the model will see rows.
    vectors: Floats
    #: What was chosen, for people.
    words: str
    scaling: Scaling | None = None
    gaps: bool = False
    site_scales: bool = False
    #: Of each feature.
    weights: Floats | None = None
    #: For each site that lacks features: what was filled in for them.
    fillings: tuple[tuple[int, Floats], ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Grouping:
    """Labels for nodes. A node is one local cluster, or a few of one site's."""

    space: Space
    #: The node of each local cluster; -1 for one that is left to take the label of its nearest subspace.
    nodes: Ints
    labels: Ints
    #: Nodes x nodes, symmetric.
    graph: Sparse
    #: Groups some of the nodes afresh into a number of clusters.
    regroup: Callable[[Ints, int, Generator], Ints]
    #: From 0 to 1: how far the data is from having no clusters.
    quality: float
    #: For K = 1, 2, ...: how strongly the data speaks for it.
    evidence: Floats
    #: Without one, the uploaded vectors count as they are.
    scale: Scale | None = None
    #: What the method chose, for people.
    choices: tuple[str, ...] = ()
    #: The sites that do not fit the others.
    misfits: tuple[int, ...] = ()
    #: Sites x axes.
    offsets: Floats | None = None
    #: The model whitens this many of the strongest axes.
    whitened_axes: int | None = None
    #: The most directions that a cluster's subspace has. More follow curved classes, and noise.
    rank: int = 20
    #: The share of a cluster's variance that a direction may have by chance, since the nodes are few.
    chance: float = 0


def nodes_from(drawn: Ints, total: int) -> Ints:
    """Each drawn local cluster as a node of its own."""
    nodes = np.full(total, -1)
    nodes[drawn] = np.arange(len(drawn))
    return nodes


def chosen(evidence: Floats) -> int:
    return int(np.argmax(evidence)) + 1
