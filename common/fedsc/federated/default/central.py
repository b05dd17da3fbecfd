"""The default method at the coordinator."""

from functools import partial

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Ints, Sparse
from fedsc.federated.default import flats
from fedsc.federated.default.joining import WHITENED_AXES, Joining
from fedsc.federated.default.nodes import gather
from fedsc.federated.default.offsets import site_offsets
from fedsc.federated.grouping import MOST_CLUSTERS, Grouping, chosen, space_of
from fedsc.federated.quality import structure
from fedsc.federated.uploads import Uploads
from fedsc.resources import parallel_map
from fedsc.subspace.blocks import cut_and_merge, likelihood
from fedsc.subspace.spectral import spectrum

# Candidates are cut into this many times K pieces before they are merged. More of them cost time.
_OVERCUTS = (1, 1.2, 1.2, 1.5, 1.5, 2, 2, 3, 3)
_QUICK_OVERCUTS = (1.5,)
# When K is given, evidence is still gathered up to twice that, or this many.
_FEWEST_WEIGHED = 30


def group(uploads: Uploads, count: int | None, rng: Generator) -> Grouping:
    """Remove the sites' offsets, join the local clusters in one graph, and cut it."""
    if flats.prevail(uploads):
        return flats.group(uploads, count, rng)
    space = space_of(uploads.firsts, rng, affine=True)
    nodes = gather(uploads, space.coordinates(uploads.firsts), count or 1, rng)
    present, sites = np.unique(nodes.sites, return_inverse=True)
    points, offsets = nodes.points, None
    if (shifts := site_offsets(points, sites, rng.spawn(1)[0])) is not None:
        offsets = np.zeros((len(uploads.names), points.shape[1]), np.float32)
        offsets[present] = shifts
        points = points - shifts[sites]

    joining = Joining(points, sites, nodes.links, rng)
    evidence = joining.evidence(max(2 * count, _FEWEST_WEIGHED) if count else MOST_CLUSTERS, rng)
    count = count or chosen(evidence)
    graph, whitened = joining.graph(count, rng)
    return Grouping(
        space=space,
        nodes=nodes.of_cluster,
        labels=_cut(graph, _OVERCUTS, count, rng),
        graph=graph,
        regroup=lambda kept, count, rng: _cut(graph[kept][:, kept], _QUICK_OVERCUTS, count, rng),
        quality=structure(points, count, rng, affine=True),
        evidence=evidence,
        offsets=offsets,
        whitened_axes=WHITENED_AXES if whitened else None,
    )


def _cut(graph: Sparse, overcuts: tuple[float, ...], count: int, rng: Generator) -> Ints:
    most = max(count, graph.shape[0] // 2)
    pieces = [min(int(np.ceil(factor * count)), most) for factor in overcuts]
    found = spectrum(graph, max(pieces), rng)
    tasks = zip(pieces, rng.spawn(len(pieces)), strict=True)
    candidates = parallel_map(
        lambda task: cut_and_merge(graph, found, task[0], count, task[1]), tasks, count=len(pieces)
    )
    return max(candidates, key=partial(likelihood, graph))
