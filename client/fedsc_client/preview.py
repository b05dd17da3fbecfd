"""Showing a saved summary to the people at the site. Everything shown is decoded from its very bytes."""

import hashlib
from dataclasses import dataclass

import numpy as np

from fedsc.arrays import Floats, Ints, Rows, blocks, dense
from fedsc.federated.rows import directions, draw_sample, sliceable
from fedsc.federated.settings import LocalSettings
from fedsc.federated.values import SiteSummary
from fedsc.io import Table
from fedsc.privacy.copies import nearest_rows, spacing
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

    def row(self, vector: int) -> Floats:
        place = int(self.rows[vector])
        return dense(directions(sliceable(self.table.rows)[place : place + 1])).ravel()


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
        rows = sliceable(data.table.rows)
        usual = spacing(draw_sample(rows, np.random.default_rng(0)).gram, rows.shape[1])
        nearness = Nearness(data.table, *_nearest_of_all(summary.vectors, rows), usual)
    held_back = decode_local(saved.local).held_back
    return Preview(
        saved.summary, summary, settings, held_back, nearness, "people" if people else "distinct rows"
    )


def _nearest_of_all(vectors: Floats, rows: Rows) -> tuple[Ints, Floats]:
    places, distances = np.zeros(len(vectors), int), np.full(len(vectors), np.inf)
    for block in blocks(rows):
        found, gaps = nearest_rows(vectors, directions(rows[block]))
        places, distances = (
            np.where(gaps < distances, block.start + found, places),
            np.minimum(gaps, distances),
        )
    return places, distances
