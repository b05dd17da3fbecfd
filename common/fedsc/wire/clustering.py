"""The values of a clustering job as bytes. Decoding checks all that later code relies on."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from fedsc.errors import InputError
from fedsc.federated.values import (
    Diagnostics,
    Floats,
    GlobalModel,
    GlobalResult,
    Ints,
    LocalResult,
    SiteAssignment,
    SiteModel,
    SiteSummary,
)
from fedsc.v1 import clustering_pb2 as pb

_VERSION = 1
Payload = TypeVar("Payload", pb.Summary, pb.Assignment, pb.Result, pb.SavedLocal, pb.SavedModel)


def encode_summary(summary: SiteSummary) -> bytes:
    return _bytes(_summary_message(summary))


def decode_summary(data: bytes) -> SiteSummary:
    return _summary(_parse(pb.Summary, data, "summary"))


def encode_assignment(assignment: SiteAssignment) -> bytes:
    return _bytes(pb.Assignment(model=_model_message(assignment.model), labels=assignment.labels.tolist()))


def decode_assignment(data: bytes) -> SiteAssignment:
    message = _parse(pb.Assignment, data, "assignment")
    model = _model(message.model)
    return SiteAssignment(model, _indices(message.labels, model.n_clusters, "labels"))


def encode_result(result: GlobalResult) -> bytes:
    found = result.diagnostics
    sites = zip(result.labels.items(), result.counts.tolist(), strict=True)
    message = pb.Result(
        model=_model_message(result.model),
        sites=[pb.Result.Site(name=name, labels=own.tolist(), counts=counts) for (name, own), counts in sites],
        evidence=[pb.Result.Evidence(clusters=count, strength=strength) for count, strength in found.evidence],
        stability=found.stability.tolist(),
        quality=found.quality,
        warnings=found.warnings,
        affinity=_matrix_message(found.affinity),
    )
    return _bytes(message)


def decode_result(data: bytes) -> GlobalResult:
    message = _parse(pb.Result, data, "result")
    model = _model(message.model)
    count = model.n_clusters
    _require(all(len(site.counts) == count for site in message.sites), "counts", "are not one a cluster")
    _require(len(message.stability) == count, "stabilities", "are not one a cluster")
    diagnostics = Diagnostics(
        evidence=tuple((item.clusters, item.strength) for item in message.evidence),
        stability=np.array(message.stability),
        quality=message.quality,
        warnings=tuple(message.warnings),
        affinity=_matrix(message.affinity, "affinities", rows=count, columns=count),
    )
    labels = {site.name: _indices(site.labels, count, "labels") for site in message.sites}
    counts = np.array([site.counts for site in message.sites], np.int64).reshape(-1, count)
    return GlobalResult(model, labels, counts, diagnostics)


def encode_local(local: LocalResult) -> bytes:
    return _bytes(pb.SavedLocal(clusters=local.clusters.tolist(), summary=_summary_message(local.summary)))


def decode_local(data: bytes) -> LocalResult:
    message = _parse(pb.SavedLocal, data, "saved local step")
    summary = _summary(message.summary)
    return LocalResult(_indices(message.clusters, summary.n_clusters, "local clusters", least=-1), summary)


def encode_site_model(model: SiteModel) -> bytes:
    return _bytes(pb.SavedModel(model=_model_message(model.model)))


def decode_site_model(data: bytes) -> SiteModel:
    return SiteModel(_model(_parse(pb.SavedModel, data, "model").model))


def _summary_message(summary: SiteSummary) -> pb.Summary:
    return pb.Summary(
        vectors=_matrix_message(summary.vectors),
        owners=summary.owners.tolist(),
        sizes=summary.sizes.tolist(),
        links=summary.links.ravel().tolist(),
        link_weights=summary.link_weights.tolist(),
    )


def _summary(message: pb.Summary) -> SiteSummary:
    vectors = _matrix(message.vectors, "vectors")
    _require(vectors.shape[1] > 0, "vectors", "have no features")
    _require(len(message.owners) == len(vectors), "owners", "are not one a vector")
    owners = _indices(message.owners, len(vectors), "owners")
    steps = np.diff(owners, prepend=-1)
    _require(bool(np.isin(steps, (0, 1)).all()), "owners", "do not ascend from 0 with no gap")
    count = int(steps.sum())
    _require(len(message.sizes) in (0, count), "sizes", "are not one a local cluster")
    _require(len(message.links) == 2 * len(message.link_weights), "link weights", "are not one a link")
    _require(len(message.link_weights) <= count * count, "links", "outnumber the pairs of local clusters")
    weights = np.array(message.link_weights, np.float32)
    _require(bool((np.isfinite(weights) & (weights >= 0)).all()), "link weights", "are negative or not finite")
    sizes = _indices(message.sizes, 2**31, "sizes", least=1)
    return SiteSummary(vectors, owners, sizes, _indices(message.links, count, "links").reshape(-1, 2), weights)


def _model_message(model: GlobalModel) -> pb.Model:
    return pb.Model(centres=_matrix_message(model.centres))


def _model(message: pb.Model) -> GlobalModel:
    centres = _matrix(message.centres, "centres")
    _require(centres.size > 0, "centres", "are missing")
    return GlobalModel(centres)


def _matrix_message(values: Floats) -> pb.Matrix:
    rows, columns = values.shape
    return pb.Matrix(rows=rows, columns=columns, values=values.astype("<f4", copy=False).tobytes())


def _matrix(message: pb.Matrix, what: str, *, rows: int | None = None, columns: int | None = None) -> Floats:
    shape, data = (message.rows, message.columns), message.values
    _require(len(data) == 4 * shape[0] * shape[1], what, "do not fill their stated shape")
    _require(rows in (None, shape[0]) and columns in (None, shape[1]), what, "have the wrong shape")
    values = np.frombuffer(data, "<f4").astype(np.float32).reshape(shape)
    _require(bool(np.isfinite(values).all()), what, "are not all finite")
    return values


def _indices(values: Iterable[int], end: int, what: str, *, least: int = 0) -> Ints:
    indices = np.fromiter(values, np.int64)
    _require(bool(((indices >= least) & (indices < end)).all()), what, "are out of range")
    return indices.astype(np.int32)


def _bytes(message: Payload) -> bytes:
    message.version = _VERSION
    return message.SerializeToString(deterministic=True)


def _parse(kind: type[Payload], data: bytes, what: str) -> Payload:
    try:
        message = kind.FromString(data)
    except DecodeError:
        raise InputError(f"The {what} is damaged, or was not written by fedsc. Run the job again.") from None
    if message.version > _VERSION:
        raise InputError(f"The {what} has format version {message.version}, from a newer fedsc. Upgrade fedsc.")
    _require(message.version == _VERSION, f"contents of the {what}", "carry no format version")
    return message


def _require(holds: bool, what: str, fault: str) -> None:
    if not holds:
        raise InputError(f"The {what} {fault}: the data is damaged, or was not written by fedsc.")
