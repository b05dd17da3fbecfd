"""A site with more rows than it can link. Every row counts, in passes whose time is linear in the rows."""

from functools import partial

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Rows, dense
from fedsc.federated.default.frame import Frame
from fedsc.federated.gram import gram_of
from fedsc.federated.grouping import LEADING_AXES
from fedsc.federated.rows import SAMPLE_ROWS, over_blocks, some_rows
from fedsc.subspace.arrays import group_means, members, squared_lengths
from fedsc.subspace.kmeans import kmeans
from fedsc.subspace.principal import principal_axes
from fedsc.subspace.products import product

#: The rows that are drawn at random. The rest of a sample is kept for what they miss.
PILOT_ROWS = 5 * SAMPLE_ROWS // 6
# A kind of row is covered by this many in the sample.
_COVERED = 30
_PIECES = 32
# The rows that fit worst are searched for groups. More find fainter groups, and cost their square.
_SUSPECTS = 1000
# A group's rows are this much nearer to each other than to any piece, in squared distance.
_TIGHTER = 0.8


def rare_rows(rows: Rows, frame: Frame, pilot: Ints, least: int, rng: Generator) -> Ints:
    """Rows that the pilot sample explains badly, and that have others like them. Outliers have none."""
    known = frame.place(rows[pilot])[0]
    some = known[::3] if rows.shape[1] > 2 * LEADING_AXES else dense(known)
    pieces = kmeans(product(known, principal_axes(some, LEADING_AXES, rng)[0].T), _PIECES, rng, starts=1)
    sizes = np.bincount(pieces)
    centres = group_means(known, pieces)[sizes >= min(_COVERED // 2, sizes.max())]
    found, room = np.empty(0, int), SAMPLE_ROWS - PILOT_ROWS
    while len(found) < room:
        misfit = np.concatenate(over_blocks(partial(_misfit, frame, centres), rows, "Searching"))
        suspects = np.sort(np.argpartition(-misfit, _SUSPECTS)[:_SUSPECTS])
        points = frame.place(rows[suspects])[0]
        grouped = np.flatnonzero(_spread(points, least) < _TIGHTER * misfit[suspects])
        if not len(grouped):
            break
        points = dense(points[grouped])
        pieces = kmeans(points, min(-(-len(grouped) // _COVERED), _PIECES // 4), rng, starts=1)
        drawn = np.concatenate([own[some_rows(len(own), _COVERED, rng)] for own in members(pieces)])
        before, found = len(found), np.union1d(found, suspects[grouped[drawn]])
        if len(grouped) < _SUSPECTS // 2 or len(found) == before:
            break  # Otherwise one large group may have crowded out the smaller ones.
        centres = np.concatenate([centres, group_means(points, pieces)])
    return found[some_rows(len(found), room, rng)]


def _misfit(frame: Frame, centres: Floats, rows: Rows) -> Floats:
    points, real = frame.unweighted(rows)
    nearest = (np.sum(centres**2, axis=1) - 2 * product(points, frame.weigh(centres).T)).min(axis=1)
    return np.asarray((nearest + squared_lengths(points, frame.weights)) * real)


def _spread(points: Rows, least: int) -> Floats:
    """About each point's squared distance from the centre of its group, if it has one of `least` points."""
    gram = gram_of(points)
    squares = np.diag(gram)
    distances = squares + squares[:, None] - 2 * gram
    return np.asarray(np.partition(distances, min(least, _COVERED), axis=1)[:, min(least, _COVERED)] / 2)


def nearest_clusters(
    rows: Rows, frame: Frame, axes: Floats, centres: Floats, rng: Generator
) -> tuple[Ints, Ints]:
    """For each row: the nearest centre along `axes`, or -1; and a mark that its copies share."""
    task = partial(
        _nearest, frame, frame.weigh(axes), centres, frame.weigh(rng.standard_normal(rows.shape[1]))
    )
    labels, marks = zip(*over_blocks(task, rows, "Assigning"), strict=True)
    return np.concatenate(labels), np.concatenate(marks)


def _nearest(frame: Frame, axes: Floats, centres: Floats, probe: Floats, rows: Rows) -> tuple[Ints, Ints]:
    points, real = frame.unweighted(rows)
    scores = product(points, axes.T) @ centres.T
    scores -= np.sum(centres**2, axis=1) / 2
    return np.where(real, scores.argmax(axis=1), -1).astype(np.int32), np.rint(points @ probe * 2**36).astype(
        int
    )
