"""The central step for linear subspaces, on which a vector and its opposite are alike."""

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.federated import views
from fedsc.federated.default import choice
from fedsc.federated.default.cuts import cut_graph
from fedsc.federated.gram import gram_of
from fedsc.federated.graphs import coder, self_expression
from fedsc.federated.grouping import AXES, MOST_NODES, Grouping, Space, chosen, nodes_from, space_of
from fedsc.federated.quality import structure
from fedsc.federated.uploads import Uploads
from fedsc.subspace import meeting
from fedsc.subspace.affinity import MAX_ATOMS, symmetric
from fedsc.subspace.arrays import row_shares, unit

_MEETING = "Rows lie in a few axes, on subspaces that meet. They were compared by angle, after whitening."
_MIRRORED = "Rows lie on subspaces through the origin, so a row and its opposite were taken as alike."


def group_meeting(uploads: Uploads, count: int | None, most: int, rng: Generator) -> Grouping:
    drawn = uploads.draw(MOST_NODES, count or 1, rng)
    vectors = uploads.firsts[drawn]
    space = Space(
        np.zeros(vectors.shape[1], np.float32), meeting.opening(vectors, ridge=1)[:AXES], affine=False
    )
    points = space.coordinates(vectors)
    graph = row_shares(meeting.angle_graph(points, signed=False)) + uploads.links[drawn][:, drawn]
    return _grouping(uploads, drawn, space, points, symmetric(graph), count, most, _MEETING, rng)


def group_mirrored(uploads: Uploads, count: int | None, most: int, rng: Generator) -> Grouping | None:
    """None if the rows part more cleanly when signs count, as blobs around the origin do."""
    drawn = uploads.draw(MOST_NODES, count or 1, rng)
    space = space_of(uploads.firsts[drawn], rng, affine=False)
    points = unit(space.coordinates(uploads.firsts[drawn]))
    gram = gram_of(points)
    graph = symmetric(row_shares(self_expression(coder("ssc", gram, MAX_ATOMS), gram)))
    signed = views.expression(points - points.mean(axis=0), "ssc", MAX_ATOMS)
    parts = count or chosen(choice.evidence(graph, choice.most_clusters(most, len(drawn)), rng))
    if views.conductance(signed, parts, rng) < views.conductance(graph, parts, rng):
        return None
    return _grouping(uploads, drawn, space, points, graph, count, most, _MIRRORED, rng)


def _grouping(
    uploads: Uploads,
    drawn: Ints,
    space: Space,
    points: Floats,
    graph: Sparse,
    count: int | None,
    most: int,
    words: str,
    rng: Generator,
) -> Grouping:
    evidence = choice.evidence(graph, choice.most_clusters(most, len(drawn)), rng)
    count = count or chosen(evidence)
    labels, regroup = cut_graph(graph, count, rng)
    return Grouping(
        space=space,
        nodes=nodes_from(drawn, uploads.n_clusters),
        labels=labels,
        graph=graph,
        regroup=regroup,
        quality=structure(points, count, rng, affine=False),
        evidence=evidence,
        choices=(words,),
    )
