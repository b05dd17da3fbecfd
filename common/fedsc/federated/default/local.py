"""The default method at a site. It never guesses how many classes the site holds."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Rows, Sparse, dense
from fedsc.federated.default import coverage, small_clusters
from fedsc.federated.default.frame import FEW_FEATURES, Frame, frame_for, lengths_in_clumps
from fedsc.federated.default.tally import tally
from fedsc.federated.gram import gram_of, in_bands
from fedsc.federated.graphs import coder, self_expression
from fedsc.federated.grouping import AXES, LEADING_AXES
from fedsc.federated.moments import count_weights, moments_of
from fedsc.federated.rows import SAMPLE_ROWS, Sample, directions, some_rows, taken
from fedsc.federated.settings import LocalSettings
from fedsc.federated.summary import (
    absorb_small,
    far_from_rows,
    nothing,
    released,
    smallest_cluster,
    summary_of,
)
from fedsc.federated.values import Geometry, LocalResult, SiteSummary
from fedsc.subspace import meeting
from fedsc.subspace.affinity import MAX_ATOMS, symmetric
from fedsc.subspace.arrays import group_means, indicator, members, random_rotation, row_shares
from fedsc.subspace.flats import find_flats, fit_flat, looks_mirrored
from fedsc.subspace.principal import principal_coordinates
from fedsc.subspace.products import product

# An upload holds about this many numbers at most, so very wide rows get fewer, larger clusters.
_MOST_VALUES = 1 << 22


def summarise(
    rows: Rows, settings: LocalSettings, rng: Generator, absent: tuple[int, ...] = ()
) -> LocalResult:
    """Whole subspaces where the rows clearly fill some; otherwise many small clusters, and their links."""
    least, large = smallest_cluster(settings), rows.shape[0] > SAMPLE_ROWS
    drawn = some_rows(rows.shape[0], coverage.PILOT_ROWS if large else SAMPLE_ROWS, rng)
    frame, sample, mirrored = _first_look(rows, drawn, settings)
    if large and len(rare := coverage.rare_rows(rows, frame, drawn, least, rng)):
        drawn, sample = np.union1d(drawn, rare), None
    sample = sample or frame.sample(rows, drawn)
    if sample.size < least:
        return nothing(rows, frame.geometry)
    points, leading, squares = _principal(rows, frame, sample, rng)
    plain = frame.scaling is None and frame.weights is None
    if plain and meeting.may_meet(squares) and meeting.meet(dense(points)):
        frame, mirrored = Frame(Geometry.MEETING), False
    if mirrored and settings.flats:
        whole = sample if frame.scaling is None else Frame().sample(rows, drawn)
        if (found := _flats(whole, settings, rng)) is not None:
            return released(whole, *found, settings, rng)

    size = max(least, sample.size // max(_MOST_VALUES // rows.shape[1], 32))
    labels: Ints
    if size == 1:
        labels, graph = np.arange(sample.size), None
    elif frame.geometry == Geometry.MEETING:
        labels, graph = small_clusters.by_angle(dense(points), size, rng)
    else:
        clean = small_clusters.denoised(leading, squares, rows.shape[1])
        labels, graph = small_clusters.by_expression(clean, size, settings.affinity, rng)

    clusters = sample.to_rows(labels)
    counted = np.full(len(clusters), -1)
    counted[sample.origins] = labels
    if large and size > 1 and frame.geometry != Geometry.MEETING:
        _add_other_rows(rows, frame, points, leading, sample, clusters, counted, rng)
    local = _summary(
        rows, frame, sample, counted, None if graph is None else _links(graph, labels), settings, absent
    )
    summary, numbers = local
    if mirrored and least == 1 and rows.shape[1] > 2:
        summary = replace(summary, geometry=Geometry.MIRRORED)
    return LocalResult(np.append(numbers, -1)[clusters].astype(np.int32), summary, int(np.sum(numbers < 0)))


def _first_look(rows: Rows, drawn: Ints, settings: LocalSettings) -> tuple[Frame, Sample | None, bool]:
    """The frame, its sample if one was made on the way, and whether rows lie on both sides of the origin."""
    geometry, mirrored = Geometry.TABLE if settings.recipe == "table" else Geometry.LENGTHS, False
    if settings.recipe == "counts":
        weights = count_weights(moments_of(directions(taken(rows, drawn))))
        return Frame(weights=weights if np.count_nonzero(weights) > 1 else None), None, False
    if settings.recipe not in ("table", "standardise"):
        sample = Frame().sample(rows, drawn)
        mirrored = sample.size > 2 and looks_mirrored(sample.gram)
        if rows.shape[1] > FEW_FEATURES:
            if not lengths_in_clumps(sample.log_lengths, smallest_cluster(settings)):
                return Frame(), sample, mirrored
            drawn = sample.origins
    return frame_for(geometry, taken(rows, drawn)), None, mirrored


def _principal(rows: Rows, frame: Frame, sample: Sample, rng: Generator) -> tuple[Rows, Floats, Floats]:
    """The sample's points, their principal coordinates, and the squares along each axis."""
    points, gram = sample.points, sample.gram
    if frame.scaling is not None:
        gram = gram_of(points := frame.place(rows[sample.origins])[0])
    elif frame.weights is not None:
        points, lengths = frame.place(rows[sample.origins])[0], np.exp(sample.log_lengths, dtype=np.float32)
        gram = gram * lengths
        gram *= lengths[:, None]
    # Half of AXES are used. A randomised solver finds its last few too weak.
    return points, *principal_coordinates(gram, min(2 * AXES // 3, rows.shape[1]), rng, in_bands)


def _add_other_rows(
    rows: Rows,
    frame: Frame,
    points: Rows,
    leading: Floats,
    sample: Sample,
    clusters: Ints,
    counted: Ints,
    rng: Generator,
) -> None:
    """Put each row beyond the sample in its nearest cluster, and count the first of any copies."""
    leading = leading[:, : 2 * LEADING_AXES]
    axes = product(points.T, leading / np.sum(leading**2, axis=0).clip(1e-30)).T
    centres = group_means(in_bands(points, axes.T), counted[sample.origins])
    nearest, marks = coverage.nearest_clusters(rows, frame, axes, centres, rng)
    others = np.flatnonzero((clusters < 0) & (nearest >= 0))
    others = others[~np.isin(marks[others], marks[clusters >= 0])]
    distinct = others[np.unique(marks[others], return_index=True)[1]]
    clusters[others], counted[distinct] = nearest[others], nearest[distinct]


def _links(graph: Sparse, labels: Ints) -> Sparse:
    return row_shares(indicator(labels) @ graph @ indicator(labels).T)


def _summary(
    rows: Rows,
    frame: Frame,
    sample: Sample,
    counted: Ints,
    links: Sparse | None,
    settings: LocalSettings,
    absent: tuple[int, ...],
) -> tuple[SiteSummary, Ints]:
    """What may leave, and each local cluster's number in it, or -1."""
    least, with_moments = smallest_cluster(settings), settings.recipe in ("table", "counts")
    sums = tally(rows, frame, counted, squares=with_moments)
    means, log_lengths = sums.means(least), None if with_moments else sums.log_lengths()
    kept = far_from_rows(dense(frame.as_directions(means)).astype(np.float32), sample, settings)
    if log_lengths is not None and frame.scaling is not None:
        log_lengths = log_lengths.clip(-690, 690)
        means = means / np.exp(log_lengths)[:, None]
    summary = summary_of(means, np.arange(len(means)), sums.sizes, links)
    summary = replace(summary, geometry=frame.geometry, log_lengths=log_lengths)
    if with_moments and kept.any():
        moments = sums.moments(kept, least)
        moments.counts[list(absent)] = 0
        summary = replace(summary, moments=moments)
    return summary.keeping(kept)


def _flats(sample: Sample, settings: LocalSettings, rng: Generator) -> tuple[Ints, SiteSummary] | None:
    """A random rotation of each basis: every vector is uniform on its subspace's unit sphere."""
    least, features = smallest_cluster(settings), sample.points.shape[1]
    if sample.size < least:
        return None
    graph = symmetric(self_expression(coder(settings.affinity, sample.gram, MAX_ATOMS), sample.gram))
    labels = find_flats(sample.gram, graph, features, least, rng)
    if labels is None:
        return None
    labels = absorb_small(labels, np.abs(sample.gram), least)
    most = max(1, _MOST_VALUES // features // (labels.max() + 1))
    bases = []
    for own in members(labels):
        flat = fit_flat(sample.gram, own, features)
        mixtures = flat.mixtures[: min(most, len(own) // settings.rows_per_vector)]
        bases.append(random_rotation(len(mixtures), rng) @ mixtures @ sample.points[flat.points])
    owners = np.repeat(np.arange(len(bases)), [len(basis) for basis in bases])
    return labels, summary_of(np.concatenate(bases), owners, np.bincount(labels))
