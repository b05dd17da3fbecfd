"""Showing a saved summary to the people at the site. Everything shown is decoded from its very bytes."""

import hashlib
from dataclasses import dataclass

import numpy as np

from fedsc.arrays import Floats, Ints, Rows, blocks, dense
from fedsc.federated.default.frame import Frame, frame_for
from fedsc.federated.rows import SAMPLE_ROWS, directions, sliceable, some_rows, taken
from fedsc.federated.settings import LocalSettings
from fedsc.federated.values import Geometry, SiteSummary
from fedsc.io import Table
from fedsc.privacy.copies import nearest_rows, spacing
from fedsc.subspace.arrays import unit
from fedsc.wire.clustering import decode_local, decode_summary
from fedsc.words import counted, quoted
from fedsc_client.datasets import Prepared
from fedsc_client.state import Saved


@dataclass(frozen=True, eq=False)
class Nearness:
    table: Table
    #: For each vector, the nearest of all the site's rows and the distance to it.
    rows: Ints
    distances: Floats
    #: The usual distance between neighbouring rows.
    spacing: float
    #: How rows and vectors were compared, and the vectors as it sees them.
    frame: Frame
    vectors: Floats

    def pair(self, vector: int) -> Floats:
        """A vector and its nearest row, as they were compared."""
        place, table = int(self.rows[vector]), self.table
        row = dense(directions(self.frame.as_directions(sliceable(table.rows)[place : place + 1])))[0]
        own = unit(self.vectors[vector : vector + 1])[0]
        return np.array([own if own @ row >= 0 else -own, row])[:, : table.n_features]


@dataclass(frozen=True, eq=False)
class Preview:
    payload: bytes
    summary: SiteSummary
    settings: LocalSettings
    held_back: int
    #: None if the rows that the summary was made from are no longer to be had.
    nearness: Nearness | None
    #: What sizes count, in the plural.
    units: str

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.payload).hexdigest()

    def sentences(self) -> list[str]:
        summary, epsilon = self.summary, self.settings.epsilon
        said = [f"The upload has {len(self.payload):,} bytes, with the SHA-256 {self.sha256}."]
        if not len(summary.vectors):
            said.append(f"It holds no vector, only the number of features: {summary.n_features:,}.")
        else:
            said.append(
                f"It holds {counted(len(summary.vectors), 'vector')} of {summary.n_features:,} numbers, for "
                f"{counted(summary.n_clusters, 'local cluster')}. A vector blends its cluster's rows."
            )
        if len(summary.sizes):
            said.append(
                f"It gives each cluster's size: from {summary.sizes.min():,} to {summary.sizes.max():,} "
                f"{self.units}{', as noised' if summary.noise else ''}."
            )
        if summary.log_lengths is not None and len(summary.vectors):
            said.append(
                "It gives the typical length of each cluster's rows, and so their mean in its own units."
            )
        if summary.geometry == Geometry.TABLE:
            said.append(
                "Each vector is a mean in the columns' own units. Left blank, for being over too few values: "
                f"{counted(int(np.isnan(summary.vectors).sum()), 'mean')}."
            )
        if summary.moments is not None:
            said.append("It gives each feature's count, mean and deviation over all of those clusters.")
        if summary.geometry not in (Geometry.DIRECTIONS, Geometry.TABLE):
            said.append(f"It says how this site compared its rows: {summary.geometry.name.lower()}.")
        if len(summary.links):
            said.append(
                f"It has {counted(len(summary.links), 'link')}, which say how alike two clusters are."
            )
        said.append("It holds no id, no feature name, and nothing on which row is in which cluster.")
        if self.held_back:
            said.append(
                f"Held back for being nearly a copy of one row: {counted(self.held_back, 'cluster')}."
            )
        if epsilon is None:
            said.append("It has no noise: whoever has a row can often tell whether it took part.")
        else:
            said.append(
                f"All of it is differentially private for {self.units}, at epsilon {epsilon:g} and delta "
                f"{self.settings.delta:g}."
            )
        if self.nearness is None:
            said.append("The file has changed or is gone, so the vectors cannot be compared with its rows.")
        elif len(summary.vectors):
            near = self.nearness
            shares, closest = near.distances / near.spacing, int(near.distances.argmin())
            said.append(
                "Where 1 is the usual distance between neighbouring rows and 0 is a copy, a typical vector "
                f"is {np.median(shares):.2f} from its nearest row. The closest is {shares[closest]:.2f} from "
                f"the row {quoted(near.table.ids[int(near.rows[closest])])}."
            )
        return said


def preview_of(saved: Saved, settings: LocalSettings, data: Prepared | None, *, people: bool) -> Preview:
    summary, nearness = decode_summary(saved.summary), None
    if data is not None and data.digest == saved.rows:
        nearness = _nearness(summary, data.table)
    held_back = decode_local(saved.local).held_back
    return Preview(
        saved.summary, summary, settings, held_back, nearness, "people" if people else "distinct rows"
    )


def _nearness(summary: SiteSummary, table: Table) -> Nearness:
    rows, vectors = sliceable(table.rows), summary.vectors
    drawn = some_rows(table.n_rows, SAMPLE_ROWS, np.random.default_rng(0))
    frame = frame_for(summary.geometry, taken(rows, drawn))
    if frame.scaling is not None and summary.log_lengths is not None:
        vectors = vectors * np.exp(summary.log_lengths)[:, None]
    vectors = dense(frame.as_directions(vectors))
    places, distances = np.zeros(len(vectors), int), np.full(len(vectors), np.inf)
    for block in blocks(rows):
        found, gaps = nearest_rows(vectors, directions(frame.as_directions(rows[block])))
        places, distances = (
            np.where(gaps < distances, block.start + found, places),
            np.minimum(gaps, distances),
        )
    usual = spacing(frame.sample(rows, drawn).gram, vectors.shape[1])
    return Nearness(table, places, distances, usual, frame, vectors)
