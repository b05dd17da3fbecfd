"""The three steps of a round. The estimator, the simulator and the network all run these."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from fedsc.errors import InputError
from fedsc.federated import kfed, paper
from fedsc.federated.rows import dense, directions, draw_sample, over_blocks, sliceable
from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.summary import one_vector_each, smallest_cluster, stack
from fedsc.federated.values import (
    Diagnostics,
    GlobalModel,
    GlobalResult,
    Labelling,
    LocalResult,
    Rows,
    SiteAssignment,
    SiteModel,
    SiteSummary,
)
from fedsc.resources import single_threaded_blas
from fedsc.subspace.arrays import members, renumber, unit


def site_rng(seed: int, site: str) -> Generator:
    """A site's random stream, from its own seed (of any size) and its name."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(f"{seed}/{site}".encode()).digest()))


@single_threaded_blas()
def summarise(rows: Rows, settings: LocalSettings, rng: Generator) -> LocalResult:
    """Cluster one site's rows, and sample each cluster's subspace."""
    sample = draw_sample(sliceable(rows), rng)
    if sample.size < smallest_cluster(settings):
        return LocalResult(np.full(rows.shape[0], -1, np.int32), one_vector_each(np.empty((0, rows.shape[1]))))
    if settings.method == "default":
        settings = replace(settings, max_local_clusters=max(1, sample.size // 20))
    labels, summary = (kfed if settings.method == "kfed" else paper).summarise(sample, settings, rng)
    return LocalResult(sample.to_rows(labels), summary)


@single_threaded_blas()
def cluster(summaries: Mapping[str, SiteSummary], settings: CentralSettings) -> GlobalResult:
    """Group the local clusters of all sites. Raises InputError if there are fewer than K."""
    uploads, rng, count = stack(summaries), np.random.default_rng(settings.seed), settings.n_clusters
    if uploads.n_clusters < (count or 1):
        raise InputError(
            f"The sites uploaded {uploads.n_clusters} local clusters, too few for {count or 1} clusters. "
            "Ask for fewer clusters, or add sites or rows."
        )
    if settings.method == "kfed":
        labels = renumber(kfed.group(uploads, count, rng))
    else:
        labels = renumber(paper.group(uploads, "tsc" if settings.method == "paper-tsc" else "ssc", count, rng))
    labels = np.argsort(np.argsort(-np.bincount(labels, uploads.sizes), kind="stable"))[labels].astype(np.int32)
    count = labels.max() + 1
    vectors = uploads.vectors * np.sign(uploads.vectors.sum(axis=1, keepdims=True))
    centres = unit(np.array([vectors[own].mean(axis=0) for own in members(labels)]))
    counts = np.zeros((len(uploads.names), count), np.int64)
    np.add.at(counts, (uploads.sites, labels), uploads.sizes)
    by_site = dict(zip(uploads.names, (labels[own] for own in members(uploads.sites, len(counts))), strict=True))
    found = Diagnostics(((int(count), 1.0),), np.zeros(count), 0.0, (), np.eye(count, dtype=np.float32))
    return GlobalResult(GlobalModel(centres), by_site, counts, found)


@single_threaded_blas()
def relabel(rows: Rows, local: LocalResult | None, assignment: SiteAssignment) -> tuple[Labelling, SiteModel]:
    """Label one site's rows. `local` is None at a site whose summary is not in the result."""
    model = SiteModel(assignment.model)
    found = predict(rows, model)
    if local is not None and len(assignment.labels):
        found = replace(found, labels=np.where(local.clusters < 0, found.labels, assignment.labels[local.clusters]))
    return found, model


@single_threaded_blas()
def predict(rows: Rows, model: SiteModel) -> Labelling:
    """Label new rows, offline."""
    fit = np.concatenate(
        over_blocks(lambda block: np.abs(dense(directions(block)) @ model.model.centres.T), sliceable(rows), None)
    )
    return Labelling(np.where(fit.any(axis=1), fit.argmax(axis=1), -1).astype(np.int32), fit.max(axis=1).clip(0, 1))
