"""The default method at the coordinator."""

from functools import partial

import numpy as np
from numpy.random import Generator

from fedsc.federated.default import choice, flats, views
from fedsc.federated.default.nodes import Nodes, gather
from fedsc.federated.default.offsets import site_offsets
from fedsc.federated.grouping import MOST_CLUSTERS, Grouping, chosen, space_of
from fedsc.federated.quality import structure
from fedsc.federated.uploads import Uploads
from fedsc.federated.values import Floats, Ints
from fedsc.resources import spread
from fedsc.subspace.affinity import symmetric
from fedsc.subspace.arrays import Sparse, crosstab, row_shares
from fedsc.subspace.blocks import cut_and_merge, likelihood, share_within
from fedsc.subspace.principal import principal_axes
from fedsc.subspace.spectral import spectrum

_ATOMS = 6
_KNEE = 50
# The sites' own links weigh this much for each unit of unevenness, up to a cap. Where sites hold few
# classes, links tie together the styles of one class. Where all hold all, they only tie a site to itself.
_LINK_GAIN = 10.0
_MOST_UNEVEN = 0.3
# Links add nothing to a graph whose edges stay within sites anyway: from this share of them, they fade out.
_INBRED_FROM = 0.2
# Where sites are alike, up to this share of a node's edges must lead to other sites.
_ACROSS_SHARE = 0.4
_ALIKE_BELOW = 0.15
# Candidates are cut into this many times K pieces before they are merged.
_OVERCUTS = (1, 1.2, 1.2, 1.5, 1.5, 2, 2, 3, 3)
# When K is given, evidence is still gathered up to twice that, or this many.
_FEWEST_WEIGHED = 30
_MOST_GUESSED = 50


def group(uploads: Uploads, count: int | None, rng: Generator) -> Grouping:
    if flats.prevail(uploads):
        return flats.group(uploads, count, rng)
    space = space_of(uploads.firsts, rng, affine=True)
    nodes = gather(uploads, space.coordinates(uploads.firsts), count or 1, rng)
    present, sites = np.unique(nodes.sites, return_inverse=True)
    shifts = site_offsets(nodes.points, sites, rng)
    points = nodes.points if shifts is None else nodes.points - shifts[sites]
    seen = Views(points - points.mean(axis=0), sites, nodes, rng)

    evidence = seen.evidence(max(2 * count, _FEWEST_WEIGHED) if count else MOST_CLUSTERS, rng)
    count = count or chosen(evidence)
    graph, knee = seen.graph(count, rng)

    offsets = None
    if shifts is not None:
        offsets = np.zeros((len(uploads.names), points.shape[1]), np.float32)
        offsets[present] = shifts
    return Grouping(
        space=space,
        nodes=nodes.of_cluster,
        labels=_cut(graph, _OVERCUTS, count, rng),
        graph=graph,
        regroup=lambda kept, count, rng: _cut(graph[kept][:, kept], (1.5,), count, rng),
        quality=structure(points, count, rng, affine=True),
        evidence=evidence,
        offsets=offsets,
        knee=knee,
    )


class Views:
    """The ways to link the nodes. Which of them count depends on the number of clusters."""

    def __init__(self, points: Floats, sites: Ints, nodes: Nodes, rng: Generator) -> None:
        self._sites, self._links = sites, nodes.links
        leading = points @ principal_axes(points, points.shape[1], rng)[0].T
        gram = points @ points.T
        self._grams = gram, views.damped(gram, leading, _KNEE)
        self._plain, self._damped = (
            row_shares(views.expression(gram, "ssc", _ATOMS)) for gram in self._grams
        )
        self._kernel = views.nearness(points)
        self._inbred = share_within(self._plain, sites)

    def evidence(self, most: int, rng: Generator) -> Floats:
        """For each K up to `most`. The links by distance speak apart, since their gaps are of another kind."""
        values = min(most, max(len(self._sites) // 3, min(4, len(self._sites) - 1))) + 1
        guess = choice.first_guess(spectrum(self._plain, min(values, _MOST_GUESSED), rng))
        graph = self.graph(guess, rng, by_distance=False)[0]
        by_distance = spectrum(self._kernel, min(values, _FEWEST_WEIGHED), rng)
        return choice.evidence(spectrum(graph, values, rng), by_distance)

    def graph(self, count: int, rng: Generator, *, by_distance: bool = True) -> tuple[Sparse, int | None]:
        count = min(count, len(self._sites))
        plain, damped = views.leak(self._plain, count, rng), views.leak(self._damped, count, rng)
        damping, nearness = views.damped_weight(plain, damped), 0.0
        if by_distance:
            nearness = views.kernel_weight(min(plain, damped), views.leak(self._kernel, count, rng))
        codes = views.blend(self._plain, self._damped, damping)
        rough = spectrum(codes, count, rng).cut(count, rng)
        uneven = (1 - nearness) * _unevenness(rough, self._sites, rng)
        if uneven < _ALIKE_BELOW and self._sites.max() > 0 and nearness < 1:
            own_site = np.column_stack(
                [np.searchsorted(self._sites, self._sites, side) for side in ("left", "right")]
            )
            across = (row_shares(views.expression(gram, "ssc", _ATOMS, own_site)) for gram in self._grams)
            codes = views.blend(
                codes, views.blend(*across, damping), _ACROSS_SHARE * (1 - uneven / _ALIKE_BELOW)
            )
        linking = _LINK_GAIN * min(uneven, _MOST_UNEVEN) * np.clip(2 - self._inbred / _INBRED_FROM, 0, 1)
        codes = views.blend(codes, self._kernel, nearness) + linking * self._links
        return symmetric(codes), _KNEE if damping > 0.5 else None


def _unevenness(labels: Ints, sites: Ints, rng: Generator) -> float:
    """Roughly, the share of the clusters that a site lacks, beyond what chance would leave out."""

    def overlap(labels: Ints) -> float:
        joint = crosstab(labels, sites) / len(sites)
        return float(np.sqrt(joint * np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum() ** 2)

    return max(0.0, 1 - overlap(labels) / np.mean([overlap(rng.permutation(labels)) for _ in range(5)]))


def _cut(graph: Sparse, overcuts: tuple[float, ...], count: int, rng: Generator) -> Ints:
    most = max(count, graph.shape[0] // 2)
    pieces = [min(int(np.ceil(factor * count)), most) for factor in overcuts]
    found = spectrum(graph, max(pieces), rng)
    tasks = zip(pieces, rng.spawn(len(pieces)), strict=True)
    candidates = spread(lambda task: cut_and_merge(graph, found, task[0], count, task[1]), tasks, len(pieces))
    return max(candidates, key=partial(likelihood, graph))
