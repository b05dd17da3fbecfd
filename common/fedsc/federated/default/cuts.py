"""Cutting the nodes in several ways, and keeping the cut that does best in all views.

No one way wins everywhere. k-means suits classes that overlap as blobs, and graphs suit curved ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.federated.default.joining import Joining
from fedsc.resources import parallel_map
from fedsc.subspace.arrays import group_means, unit
from fedsc.subspace.blocks import between, cut_and_merge, likelihood, share_within
from fedsc.subspace.kmeans import kmeans
from fedsc.subspace.spectral import CLEAN, spectrum

# A graph is cut into this many times K pieces, which are then merged. More candidates cost time.
_OVERCUTS = (1, 1.3, 1.6, 2, 3)
# Modularity favours even parts, and conductance clean borders however small the part. This weighs the first.
_MODULARITY_WEIGHT = 8
# In a rerun, a cut that scores this much less is redone a factor of e less often.
_TEMPERATURE = 0.2
# With fewer nodes a cluster than this, a graph's edges are chance, and compactness counts for more.
_SURE_NODES = 40
# A cut beats k-means on its own graph by chance, by about this share divided by the nodes a cluster.
_CHANCE_LEAD = 2.5
# Each category adds optima in which k-means can stick. More starts cost time.
_LONE_STARTS = 50

#: Groups some of the nodes into a number of clusters.
Regroup = Callable[[Ints, int, Generator], Ints]


@dataclass(frozen=True, eq=False)
class Candidate:
    labels: Ints
    #: The way that found it.
    regroup: Regroup


@dataclass(frozen=True, eq=False, kw_only=True)
class Cut:
    labels: Ints
    regroup: Regroup
    #: All that the cut heeded, in one graph.
    graph: Sparse
    linked: bool = False


def cut(joining: Joining, count: int, rng: Generator, *, by_means: bool) -> Cut:
    """`by_means` is for a table with categories.

    No row lies between two levels, so a graph falls apart cleanly at any category, even one of pure chance.
    """
    if by_means:
        (found,) = _by_means(joining.leading, count, rng, starts=_LONE_STARTS)
        return Cut(labels=found.labels, regroup=found.regroup, graph=sum(joining.views))
    return along_links(joining, count, rng) or _best_in_all_views(joining, count, rng)


def _best_in_all_views(joining: Joining, count: int, rng: Generator) -> Cut:
    """It is redone by any of the cuts that were about as good."""
    tasks = [
        *(partial(_by_means, each) for each in (joining.leading, unit(joining.leading))),
        *(
            partial(_by_graph, each)
            for each in (joining.expression, joining.position, joining.direction, sum(joining.views))
        ),
    ]
    seeded = list(zip(tasks, rng.spawn(len(tasks)), strict=True))
    found = [each for part in parallel_map(lambda task: task[0](count, task[1]), seeded) for each in part]
    scores = [np.mean([_score(view, each.labels) for view in joining.views]) for each in found]
    if not joining.whitened:
        weight = (_SURE_NODES * count / len(joining.leading)) ** 2
        scores = [
            score - weight * np.log(scatter(joining.leading, each.labels))
            for score, each in zip(scores, found, strict=True)
        ]
    most = max(each.labels.max() for each in found)
    odds = softmax(np.where([each.labels.max() == most for each in found], scores, -np.inf) / _TEMPERATURE)
    return Cut(
        labels=found[odds.argmax()].labels, regroup=partial(_redo, found, odds), graph=sum(joining.views)
    )


def along_links(joining: Joining, count: int, rng: Generator) -> Cut | None:
    """None if the sites have no links to follow, or the classes are blobs anyway."""
    if joining.linked is None:
        return None
    labels, regroup = cut_graph(joining.linked, count, rng)
    blobs = _by_means(joining.leading, count, rng)[0].labels
    own, theirs = (1 - share_within(joining.linked, each) for each in (labels, blobs))
    if theirs <= (1 + _CHANCE_LEAD * count / len(labels)) * own:
        return None
    return Cut(labels=labels, regroup=regroup, graph=joining.linked, linked=True)


def cut_graph(graph: Sparse, count: int, rng: Generator) -> tuple[Ints, Regroup]:
    """The cut that the graph's block model finds likeliest, and the way to redo it."""
    found = _by_graph(graph, count, rng, repeats=2)
    best = max(found, key=lambda each: likelihood(graph, each.labels))
    return best.labels, best.regroup


def _by_means(points: Floats, count: int, rng: Generator, starts: int = 10) -> list[Candidate]:
    def regroup(kept: Ints, count: int, rng: Generator) -> Ints:
        return kmeans(points[kept], count, rng, starts=starts if count < 50 else 1)

    return [Candidate(regroup(np.arange(len(points)), count, rng), regroup)]


def _by_graph(graph: Sparse, count: int, rng: Generator, repeats: int = 1) -> list[Candidate]:
    def pieces(factor: float, count: int, nodes: int) -> int:
        return min(int(np.ceil(factor * count)), max(count, nodes // 2))

    def regroup(factor: float, kept: Ints, count: int, rng: Generator) -> Ints:
        part, wanted = graph[kept][:, kept], pieces(factor, count, len(kept))
        return cut_and_merge(part, spectrum(part, wanted, rng), wanted, count, rng)

    def candidate(task: tuple[float, Generator]) -> Candidate:
        labels = cut_and_merge(graph, found, pieces(task[0], count, graph.shape[0]), count, task[1])
        return Candidate(labels, partial(regroup, task[0]))

    found, factors = spectrum(graph, pieces(max(_OVERCUTS), count, graph.shape[0]), rng), _OVERCUTS * repeats
    return parallel_map(candidate, list(zip(factors, rng.spawn(len(factors)), strict=True)))


def _score(graph: Sparse, labels: Ints) -> float:
    """Modularity (Newman, 2006), less the logarithm of the mean conductance (Shi and Malik, 2000)."""
    shares = between(graph, labels) + 1e-12
    shares /= shares.sum()
    inside, volumes = np.diag(shares), shares.sum(axis=1)
    modularity, conductance = np.sum(inside - volumes**2), np.mean(1 - inside / volumes)
    return float(_MODULARITY_WEIGHT * modularity - np.log(conductance + CLEAN))


def scatter(points: Floats, labels: Ints) -> float:
    """The sum of squares within the clusters."""
    return float(np.sum((points - group_means(points, labels)[labels]) ** 2)) + 1e-30


def _redo(found: Sequence[Candidate], odds: Floats, kept: Ints, count: int, rng: Generator) -> Ints:
    return found[rng.choice(len(found), p=odds)].regroup(kept, count, rng)
