"""The frozen values that flow through one round. Importing them loads numpy alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fedsc.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class SiteSummary:
    """All that leaves a site. A site too small to upload sends one with no vectors."""

    #: Vectors x features, float32.
    vectors: Floats
    #: The local cluster of each vector: ascending, from 0, with no gap.
    owners: Ints
    #: Distinct rows in each local cluster. The paper's methods leave it empty.
    sizes: Ints
    #: Links x 2: pairs of local clusters that the site's own graph joins.
    links: Ints
    #: For each link, the share of the first cluster's edges that lead to the second.
    link_weights: Floats
    #: The deviation of the noise on each size, in a differentially private summary; else 0.
    noise: float = 0.0

    @property
    def n_features(self) -> int:
        return int(self.vectors.shape[1])

    @property
    def n_clusters(self) -> int:
        return int(self.owners[-1]) + 1 if len(self.owners) else 0

    def keeping(self, kept: Mask) -> tuple["SiteSummary", Ints]:
        """The summary of some local clusters, and each one's new number, or -1.

        Every field that tells of a local cluster must be cut down here.
        """
        numbers = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
        sent, linked = kept[self.owners], kept[self.links].all(axis=1)
        return replace(
            self,
            vectors=self.vectors[sent],
            owners=numbers[self.owners[sent]],
            sizes=self.sizes[kept] if len(self.sizes) else self.sizes,
            links=numbers[self.links[linked]],
            link_weights=self.link_weights[linked],
        ), numbers


@dataclass(frozen=True, eq=False)
class LocalResult:
    """What the local step gives. Only `summary` leaves the site."""

    #: The local cluster of each row, or -1.
    clusters: Ints
    summary: SiteSummary
    #: How many local clusters were left out of the summary, for being too near to one row.
    held_back: int = 0


@dataclass(frozen=True, eq=False)
class GlobalModel:
    """The global subspaces, the same for every site. They live in a reduced space of a few axes."""

    #: Clusters x features: each cluster's typical row, at unit length.
    centres: Floats
    #: A unit-length row has the coordinates `(row - origin) @ axes.T`.
    origin: Floats
    axes: Floats
    #: Clusters x axes: a point of each cluster's subspace.
    means: Floats
    #: Clusters x directions x axes: orthogonal, and the nearer to length 1 the more the cluster varies.
    directions: Floats
    #: Whether sites were found to have offsets of their own.
    site_offsets: bool
    #: Whether each row goes to its nearest subspace, or follows its local cluster as the papers have it.
    reassign: bool

    @property
    def n_clusters(self) -> int:
        return len(self.centres)

    @property
    def n_features(self) -> int:
        return int(self.centres.shape[1])


@dataclass(frozen=True, eq=False)
class SiteAssignment:
    """All that comes down to a site."""

    model: GlobalModel
    #: The label of each local cluster; empty for a site that uploaded none.
    labels: Ints
    #: The site's offset along the model's axes, if the coordinator found one.
    offset: Floats | None = None


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """How far to trust a result, judged without true labels."""

    #: (K, evidence for it), strongest first.
    evidence: tuple[tuple[int, float], ...]
    #: For each cluster, from 0 to 1: how well it holds together when the summaries are resampled.
    stability: Floats
    #: From 0 (no cluster structure) to 1.
    quality: float
    #: Plain sentences for the operator.
    warnings: tuple[str, ...]
    #: Clusters x clusters: the share of each cluster's links that lead to each other cluster.
    affinity: Floats


@dataclass(frozen=True, eq=False)
class GlobalResult:
    """What the central step gives."""

    model: GlobalModel
    #: For each site, in order of name, the label of each of its local clusters.
    labels: Mapping[str, Ints]
    #: Sites (in the order of `labels`) x clusters: rows, before the sites' own reassignment.
    #: Where summaries carry no sizes, it counts local clusters.
    counts: Ints
    diagnostics: Diagnostics
    #: The offset of each site that has one.
    offsets: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def n_clusters(self) -> int:
        return self.model.n_clusters

    def assignment_for(self, site: str) -> SiteAssignment:
        """A site that sent no summary gets the global subspaces alone."""
        return SiteAssignment(
            self.model, self.labels.get(site, np.empty(0, np.int32)), self.offsets.get(site)
        )


@dataclass(frozen=True, eq=False)
class SiteModel:
    """What a site keeps in order to label new rows."""

    model: GlobalModel
    #: How common each cluster is at the site. None takes them as equal.
    shares: Floats | None = None
    #: The site's offset along the model's axes.
    offset: Floats | None = None


@dataclass(frozen=True, eq=False)
class Labelling:
    """A label (or -1) and a confidence from 0 to 1 for each row."""

    labels: Ints
    confidence: Floats
