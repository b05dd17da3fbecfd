"""Showing a saved summary to the people at the site. Everything shown is decoded from its very bytes."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedsc.arrays import Floats, Ints, blocks, dense, sliceable
from fedsc.errors import InputError
from fedsc.federated.default.frame import Frame, frame_for
from fedsc.federated.empty_upload import why_empty
from fedsc.federated.rows import SAMPLE_ROWS, directions, some_rows, taken
from fedsc.federated.settings import LocalSettings
from fedsc.federated.values import Geometry, SiteSummary
from fedsc.io import Table
from fedsc.jobs.kind import Cost
from fedsc.privacy.copies import nearest_rows, spacing
from fedsc.subspace.arrays import unit
from fedsc.wire.clustering import decode_local, decode_summary
from fedsc.wire.credentials import Credential
from fedsc.words import counted, quoted
from fedsc_client.datasets import Prepared
from fedsc_client.enrolment import CREDENTIAL_FILE
from fedsc_client.policy import Policy
from fedsc_client.records import Records
from fedsc_client.state import Saved

_ALIKE = {
    Geometry.DIRECTIONS: "by their direction",
    Geometry.LENGTHS: "by their distance, in their own unit",
    Geometry.TABLE: "by their distance, with each column standardised",
    Geometry.MEETING: "by their subspaces, which meet",
    Geometry.MIRRORED: "by their subspaces, on both sides of the origin",
}


@dataclass(frozen=True, kw_only=True)
class Envelope:
    """Who sends what to whom. What the site's state does not tell is None."""

    site: str | None
    coordinator: str | None
    file: Path
    #: Of the features' names, as sent beside the summary. It is empty if the job lists the features.
    feature_digest: str | None

    def __str__(self) -> str:
        site = f"The site {self.site}" if self.site else "This site"
        recipient = f"at {self.coordinator}" if self.coordinator else "that it joins"
        return f"{site} sends this summary of {self.file} to the coordinator {recipient}."


def envelope_of(records: Records, file: Path, feature_digest: str | None) -> Envelope:
    kept = records.state.settings()
    site, coordinator = kept.get("site"), kept.get("coordinator")
    if site is None:  # No agent has run yet.
        with suppress(InputError):
            joined = Credential.load(records.folder / CREDENTIAL_FILE, "site")
            site, coordinator = joined.name, joined.coordinator
    return Envelope(site=site, coordinator=coordinator, file=file.absolute(), feature_digest=feature_digest)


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Preview:
    envelope: Envelope
    payload: bytes
    summary: SiteSummary
    cost: Cost
    #: The policy's `min_distance`, if it is known.
    limit: float | None
    held_back: int
    #: Why the summary has no vector, if it has none and the rows are at hand.
    cause: str
    #: None if the rows that the summary was made from are no longer to be had.
    nearness: Nearness | None
    #: Whether sizes and epsilon count people, and not rows.
    people: bool

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.payload).hexdigest()

    def sentences(self) -> list[str]:
        size = f"The upload has {len(self.payload):,} bytes, with the SHA-256 {self.sha256}."
        return [str(self.envelope), size, *self._contents(), self._names(), self._noise(), *self._closeness()]

    def _contents(self) -> list[str]:
        summary, said = self.summary, []
        if not len(summary.vectors):
            said.append(f"It holds no vector, only the number of features: {summary.n_features:,}.")
            if self.cause:
                said.append(f"This site has no local cluster to upload. {self.cause}")
        else:
            said.append(
                f"It holds {counted(len(summary.vectors), 'vector')} of {summary.n_features:,} numbers, for "
                f"{counted(summary.n_clusters, 'local cluster')}. A vector blends its cluster's rows."
            )
        if len(summary.sizes):
            said.append(
                f"It gives each cluster's size: from {summary.sizes.min():,} to {summary.sizes.max():,} "
                f"{'people' if self.people else 'distinct rows'}{', as noised' if summary.noise else ''}."
            )
        if summary.log_lengths is not None and len(summary.vectors):
            roughly = "" if summary.geometry == Geometry.LENGTHS else "roughly "
            said.append(
                f"It gives the typical length of each cluster's rows. A vector times its length is {roughly}"
                "their mean, in the features' own units."
            )
        if summary.geometry == Geometry.TABLE and len(summary.vectors):
            said.append(
                "Each vector is a mean in the columns' own units. Left blank, for being over too few values: "
                f"{counted(int(np.isnan(summary.vectors).sum()), 'mean')}."
            )
        if summary.moments is not None:
            said.append(
                "For each feature, it gives the count, mean and deviation of the values in all those clusters"
                f"{'' if summary.geometry == Geometry.TABLE else ', with each row at unit length'}. "
                "A count of 0 tells that this site lacks the feature, or has too few values of it."
            )
        if summary.geometry in (Geometry.LENGTHS, Geometry.TABLE) and len(summary.vectors):
            said.append("One extreme value can be read from a mean that it dominates.")
        said.append(f"It says that this site compared its rows {_ALIKE[summary.geometry]}.")
        if len(summary.links):
            said.append(
                f"It has {counted(len(summary.links), 'link')}. A link says how alike two clusters are."
            )
        return [*said, "It holds no id, no feature name, and nothing on which row is in which cluster."]

    def _names(self) -> str:
        digest = self.envelope.feature_digest
        if digest == "":
            return "The job lists the features, so no digest of their names is sent."
        return (
            f"A digest of the features' names goes with it{f': {digest}' if digest else ''}. "
            "It hides the names, but confirms a guess of the whole list."
        )

    def _noise(self) -> str:
        epsilon, one = self.cost.epsilon, "person" if self.people else "row"
        if epsilon is None:
            return "It has no noise: whoever has a row can often tell whether it took part."
        factor = float(f"{math.exp(epsilon):.3g}")
        return (
            f"Noise makes all of it differentially private, at epsilon {epsilon:g} and delta "
            f"{self.cost.delta:g}. So whatever the recipient knows besides, one {one} changes the odds of "
            f"any conclusion by at most a factor of {factor:,g}, but for a chance of delta. "
            "A smaller epsilon protects more. The upload states the noise on each size: a standard deviation "
            f"of {self.summary.noise:.3g}."
        )

    def _closeness(self) -> list[str]:
        near, said = self.nearness, []
        if near is None:
            said.append("The file has changed or is gone, so the vectors cannot be compared with its rows.")
        elif len(self.summary.vectors):
            shares, closest = near.distances / near.spacing, int(near.distances.argmin())
            said.append(
                "Where 1 is the usual distance between neighbouring rows and 0 is a copy, a typical vector "
                f"is {np.median(shares):.2f} from its nearest row. The closest is {shares[closest]:.2f} from "
                f"the row {quoted(near.table.ids[int(near.rows[closest])])}."
            )
        if self.cost.epsilon is not None:
            said.append("With noise, the policy's min_distance does not apply: its check would tell on rows.")
        elif self.limit is not None:
            large = near is not None and near.table.n_rows > SAMPLE_ROWS
            said.append(
                f"The policy's limit is {self.limit:g} (min_distance): a vector that is closer to a row "
                f"{'of the sample that the site clustered ' * large}stays here."
            )
        if self.held_back:
            said.append(
                f"Held back for being nearly a copy of one row: {counted(self.held_back, 'cluster')}."
            )
        return said


def preview_of(
    saved: Saved,
    data: Prepared | None,
    envelope: Envelope,
    cost: Cost,
    policy: Policy | None,
    settings: LocalSettings,
    *,
    people: bool,
) -> Preview:
    summary, cause = decode_summary(saved.summary), ""
    data = data if data is not None and data.digest == saved.rows else None
    if data and not summary.n_clusters:
        cause = why_empty(data.table.rows, settings, features=data.table.features, people=data.people)
    return Preview(
        envelope=envelope,
        payload=saved.summary,
        summary=summary,
        cost=cost,
        limit=None if policy is None else policy.min_distance,
        held_back=decode_local(saved.local).held_back,
        cause=cause,
        nearness=nearness_of(summary, data.table) if data else None,
        people=people,
    )


def nearness_of(summary: SiteSummary, table: Table) -> Nearness:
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
