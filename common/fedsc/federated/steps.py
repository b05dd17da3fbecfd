"""The three steps of a round. The estimator, the simulator and the network all run these."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Ints, Rows, sliceable
from fedsc.errors import TooFewClustersError
from fedsc.federated import kfed, paper
from fedsc.federated.default import central, local
from fedsc.federated.diagnostics import diagnose
from fedsc.federated.grouping import Grouping
from fedsc.federated.lineage import label, label_site
from fedsc.federated.model import fit_model, nearest_labels
from fedsc.federated.rows import draw_sample
from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.summary import nothing, released, smallest_cluster
from fedsc.federated.uploads import Uploads, stack
from fedsc.federated.values import (
    GlobalResult,
    Labelling,
    LocalResult,
    SiteAssignment,
    SiteModel,
    SiteSummary,
)
from fedsc.privacy.people import numbered, one_row_each
from fedsc.resources import single_threaded_blas
from fedsc.subspace.arrays import renumber

_PUBLISHED_LOCAL_STEPS = {
    "paper-ssc": paper.summarise,
    "paper-tsc": paper.summarise,
    "kfed": kfed.summarise,
}
CENTRAL_STEPS: dict[str, Callable[[Uploads, int | None, Generator], Grouping]] = {
    "default": central.group,
    "paper-ssc": partial(paper.group, "ssc"),
    "paper-tsc": partial(paper.group, "tsc"),
    "kfed": kfed.group,
}


def site_rng(seed: int, site: str) -> Generator:
    """A site's random stream, from its own seed (of any size) and its name."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(f"{seed}/{site}".encode()).digest()))


@single_threaded_blas()
def summarise(
    rows: Rows,
    settings: LocalSettings,
    rng: Generator,
    people: Ints | None = None,
    absent: tuple[int, ...] = (),
) -> LocalResult:
    """Cluster one site's rows, and sample each cluster's subspace.

    `people` has the person of each row. With it, sizes and epsilon count people. `absent` has the features
    that the site lacks.
    """
    rows = sliceable(rows)
    people = None if people is None else numbered(people, rows.shape[0])
    if settings.epsilon is not None:
        from fedsc.federated import private_step
        from fedsc.privacy import accounting, noise

        budget = noise.Budget(accounting.rho_of(settings.epsilon, settings.delta))
        return private_step.summarise(rows, settings, rng, people, budget)
    if people is None:
        return _summarise_without_noise(rows, settings, rng, absent)
    chosen = one_row_each(people, rng)
    local = _summarise_without_noise(rows[chosen], settings, rng, absent)
    clusters = np.full(rows.shape[0], -1, np.int32)
    clusters[chosen] = local.clusters
    return replace(local, clusters=clusters)


def _summarise_without_noise(
    rows: Rows, settings: LocalSettings, rng: Generator, absent: tuple[int, ...]
) -> LocalResult:
    if settings.method == "default":
        return local.summarise(rows, settings, rng, absent)
    sample = draw_sample(rows, rng)
    if sample.size < smallest_cluster(settings):
        return nothing(rows)
    return released(sample, *_PUBLISHED_LOCAL_STEPS[settings.method](sample, settings, rng), settings, rng)


@single_threaded_blas()
def cluster(summaries: Mapping[str, SiteSummary], settings: CentralSettings) -> GlobalResult:
    """Group the local clusters of all sites. Raises InputError if there are fewer than K.

    Noised summaries give fewer clusters instead, since asking again would cost the sites more privacy.
    """
    uploaded, count = sum(summary.n_clusters for summary in summaries.values()), settings.n_clusters
    noised = any(summary.noise for summary in summaries.values())
    if count is not None and noised:
        count = min(count, uploaded)
    _check_enough(uploaded, count, noised)
    uploads, rng = stack(summaries), np.random.default_rng(settings.seed)
    grouping = numbered_by_size(CENTRAL_STEPS[settings.method](uploads, count, rng), uploads)
    model, offsets = fit_model(uploads, grouping, rng, reassign=settings.method == "default")

    labels = grouping.labels[grouping.nodes].astype(np.int32)
    left_out = np.flatnonzero(grouping.nodes < 0)
    vectors = (grouping.scale.vectors if grouping.scale else uploads.firsts)[left_out]
    labels[left_out] = nearest_labels(
        model, vectors, None if offsets is None else offsets[uploads.sites[left_out]]
    )
    counts = np.zeros((len(uploads.names), model.n_clusters), np.int64)
    np.add.at(counts, (uploads.sites, labels), uploads.sizes)
    shifted = [] if offsets is None else zip(uploads.names, offsets, strict=True)
    found = diagnose(uploads, grouping, model, counts, settings.n_clusters, rng)
    return GlobalResult(
        model=replace(model, retention=found.retention),
        labels={name: labels[own] for name, own in zip(uploads.names, uploads.by_site, strict=True)},
        counts=counts,
        diagnostics=found.diagnostics,
        offsets={name: offset for name, offset in shifted if offset.any()},
        trust=found.trust,
        misfits=found.misfits,
    )


@single_threaded_blas()
def relabel(rows: Rows, local: LocalResult | None, assignment: SiteAssignment) -> tuple[Labelling, SiteModel]:
    """Label one site's rows. `local` is None at a site whose summary is not in the result."""
    return label_site(rows, local, assignment)


@single_threaded_blas()
def predict(rows: Rows, model: SiteModel) -> Labelling:
    """Label new rows, offline."""
    return label(rows, model)


def _check_enough(uploaded: int, count: int | None, noised: bool) -> None:
    if uploaded == 0 and noised:
        raise TooFewClustersError(
            "No site uploaded a local cluster: at this epsilon, the noise hides them all. "
            "Use a larger --epsilon, or more rows a site.",
            uploaded,
        )
    if uploaded == 0:
        raise TooFewClustersError(
            "No site uploaded a local cluster. Either each has too few distinct rows, so add rows; or one "
            "column, such as an id, dwarfs the others and makes all rows look alike, so pass it to --drop.",
            uploaded,
        )
    if count is not None and uploaded < count:
        raise TooFewClustersError(
            f"The sites uploaded {uploaded} local clusters, too few for {count} clusters. "
            f"Ask for at most {uploaded}, or add sites or rows.",
            uploaded,
        )


def numbered_by_size(grouping: Grouping, uploads: Uploads) -> Grouping:
    labels, used = renumber(grouping.labels), grouping.nodes >= 0
    sizes = np.bincount(labels[grouping.nodes[used]], uploads.sizes[used])
    return replace(grouping, labels=np.argsort(np.argsort(-sizes, kind="stable"))[labels])
