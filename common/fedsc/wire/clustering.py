"""The values of a clustering job as bytes. Decoding checks all that later code relies on."""

import numpy as np

from fedsc.federated.values import (
    Diagnostics,
    GlobalResult,
    LocalResult,
    SiteAssignment,
    SiteSummary,
)
from fedsc.io import model_codec as codec
from fedsc.v1 import clustering_pb2 as pb
from fedsc.v1.admin_pb2 import Findings


def encode_summary(summary: SiteSummary) -> bytes:
    return codec.serialised(_summary_message(summary))


def decode_summary(data: bytes) -> SiteSummary:
    return _summary(codec.parsed(pb.Summary, data, "summary"))


def encode_assignment(assignment: SiteAssignment) -> bytes:
    model, offset = codec.model_message(assignment.model), assignment.offset
    return codec.serialised(pb.Assignment(model=model, labels=assignment.labels.tolist(), offset=offset))


def decode_assignment(data: bytes) -> SiteAssignment:
    message = codec.parsed(pb.Assignment, data, "assignment")
    model = codec.model_from(message.model)
    labels = codec.indices_from(message.labels, model.n_clusters, "labels")
    return SiteAssignment(model, labels, codec.optional_from(message.offset, len(model.axes), "offsets"))


def encode_result(result: GlobalResult) -> bytes:
    found = result.diagnostics
    sites = [
        pb.Result.Site(name=name, labels=own.tolist(), counts=counts, offset=result.offsets.get(name))
        for (name, own), counts in zip(result.labels.items(), result.counts.tolist(), strict=True)
    ]
    message = pb.Result(
        model=codec.model_message(result.model),
        sites=sites,
        evidence=[
            pb.Result.Evidence(clusters=count, strength=strength) for count, strength in found.evidence
        ],
        stability=found.stability.tolist(),
        quality=found.quality,
        warnings=found.warnings,
        affinity=codec.matrix_message(found.affinity),
    )
    return codec.serialised(message)


def decode_result(data: bytes) -> GlobalResult:
    message = codec.parsed(pb.Result, data, "result")
    model = codec.model_from(message.model)
    count = model.n_clusters
    codec.require(all(len(site.counts) == count for site in message.sites), "counts", "are not one a cluster")
    codec.require(len(message.stability) == count, "stabilities", "are not one a cluster")
    diagnostics = Diagnostics(
        evidence=tuple((item.clusters, item.strength) for item in message.evidence),
        stability=np.array(message.stability),
        quality=message.quality,
        warnings=tuple(message.warnings),
        affinity=codec.matrix_from(message.affinity, "affinities", rows=count, columns=count),
    )
    labels = {site.name: codec.indices_from(site.labels, count, "labels") for site in message.sites}
    counts = np.array([site.counts for site in message.sites], np.int64).reshape(-1, count)
    offsets = {
        site.name: codec.vector_from(site.offset, len(model.axes), "offsets")
        for site in message.sites
        if site.offset
    }
    return GlobalResult(model, labels, counts, diagnostics, offsets)


def encode_findings(result: GlobalResult, seconds: float) -> bytes:
    found = result.diagnostics
    return Findings(
        n_clusters=result.n_clusters,
        evidence=[Findings.Evidence(n_clusters=k, strength=strength) for k, strength in found.evidence],
        stability=found.stability.tolist(),
        quality=found.quality,
        warnings=found.warnings,
        seconds=seconds,
    ).SerializeToString()


def encode_local(local: LocalResult) -> bytes:
    summary = _summary_message(local.summary)
    return codec.serialised(
        pb.SavedLocal(clusters=local.clusters.tolist(), summary=summary, held_back=local.held_back)
    )


def decode_local(data: bytes) -> LocalResult:
    message = codec.parsed(pb.SavedLocal, data, "saved local step")
    summary = _summary(message.summary)
    clusters = codec.indices_from(message.clusters, summary.n_clusters, "local clusters", least=-1)
    return LocalResult(clusters, summary, message.held_back)


def _summary_message(summary: SiteSummary) -> pb.Summary:
    return pb.Summary(
        vectors=codec.matrix_message(summary.vectors),
        owners=summary.owners.tolist(),
        sizes=summary.sizes.tolist(),
        links=summary.links.ravel().tolist(),
        link_weights=summary.link_weights.tolist(),
        noise=summary.noise,
    )


def _summary(message: pb.Summary) -> SiteSummary:
    vectors = codec.matrix_from(message.vectors, "vectors")
    codec.require(vectors.shape[1] > 0, "vectors", "have no features")
    codec.require(len(message.owners) == len(vectors), "owners", "are not one a vector")
    owners = codec.indices_from(message.owners, len(vectors), "owners")
    steps = np.diff(owners, prepend=-1)
    codec.require(bool(np.isin(steps, (0, 1)).all()), "owners", "do not ascend from 0 with no gap")
    count = int(steps.sum())
    codec.require(len(message.sizes) in (0, count), "sizes", "are not one a local cluster")
    codec.require(len(message.links) == 2 * len(message.link_weights), "link weights", "are not one a link")
    codec.require(
        len(message.link_weights) <= count * count, "links", "outnumber the pairs of local clusters"
    )
    weights = np.array(message.link_weights, np.float32)
    codec.require(
        bool((np.isfinite(weights) & (weights >= 0)).all()), "link weights", "are negative or not finite"
    )
    sizes = codec.indices_from(message.sizes, 2**31, "sizes", least=1)
    codec.require(0 <= message.noise < np.inf, "noise's values", "are negative or not finite")
    links = codec.indices_from(message.links, count, "links").reshape(-1, 2)
    return SiteSummary(vectors, owners, sizes, links, weights, message.noise)
