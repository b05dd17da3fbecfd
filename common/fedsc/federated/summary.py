"""Building summaries at a site, and stacking them at the coordinator."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedsc.federated.settings import LocalSettings
from fedsc.federated.values import Floats, Ints, SiteSummary
from fedsc.subspace.arrays import renumber

_NONE = np.empty(0, np.int32)


def smallest_cluster(settings: LocalSettings) -> int:
    """A cluster must be large enough for one vector."""
    return max(settings.min_cluster_rows, settings.rows_per_vector)


def absorb_small(labels: Ints, similarity: Floats, least: int) -> Ints:
    """Join each cluster of under `least` points to the cluster that holds its points' nearest neighbours."""
    labels = renumber(labels)
    while (sizes := np.bincount(labels)).min() < least and len(sizes) > 1:
        inside = labels == sizes.argmin()
        nearest = np.where(inside, -np.inf, similarity[inside]).argmax(axis=1)
        labels = renumber(np.where(inside, np.bincount(labels[nearest]).argmax(), labels))
    return labels


def one_vector_each(vectors: Floats, sizes: Ints = _NONE) -> SiteSummary:
    """Values take their wire types here, so that a simulation sees what a coordinator would."""
    owners = np.arange(len(vectors), dtype=np.int32)
    no_links = _NONE.reshape(0, 2), np.empty(0, np.float32)
    return SiteSummary(vectors.astype(np.float32), owners, sizes.astype(np.int32), *no_links)


@dataclass(frozen=True, eq=False)
class Uploads:
    """All summaries as one, with local clusters numbered through the sites in order of name."""

    names: tuple[str, ...]
    vectors: Floats
    #: The local cluster of each vector.
    owners: Ints
    #: The site of each local cluster.
    sites: Ints
    #: Rows in each local cluster, or 1 where the summary does not say.
    sizes: Ints
    links: Ints
    link_weights: Floats

    @property
    def n_clusters(self) -> int:
        return len(self.sites)


def stack(summaries: Mapping[str, SiteSummary]) -> Uploads:
    names = tuple(sorted(summaries))
    parts = [summaries[name] for name in names]
    counts = [part.n_clusters for part in parts]
    starts = np.cumsum([0, *counts[:-1]])
    return Uploads(
        names=names,
        vectors=np.concatenate([part.vectors for part in parts]),
        owners=np.concatenate([part.owners + start for part, start in zip(parts, starts, strict=True)]),
        sites=np.repeat(np.arange(len(parts)), counts),
        sizes=np.concatenate(
            [part.sizes if len(part.sizes) else np.ones(part.n_clusters, int) for part in parts], dtype=np.int64
        ),
        links=np.concatenate([part.links + start for part, start in zip(parts, starts, strict=True)]),
        link_weights=np.concatenate([part.link_weights for part in parts]),
    )
