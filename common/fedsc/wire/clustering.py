"""The values of a clustering job as bytes. Decoding checks all that later code relies on."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from fedsc.arrays import Floats, Ints
from fedsc.errors import InputError
from fedsc.federated.values import (
    Diagnostics,
    GlobalModel,
    GlobalResult,
    LocalResult,
    SiteAssignment,
    SiteModel,
    SiteSummary,
)
from fedsc.v1 import clustering_pb2 as pb

_VERSION = 1
_LARGEST = 1000
Payload = TypeVar("Payload", pb.Summary, pb.Assignment, pb.Result, pb.SavedLocal, pb.SavedModel)


def encode_summary(summary: SiteSummary) -> bytes:
    return _bytes(_summary_message(summary))


def decode_summary(data: bytes) -> SiteSummary:
    return _summary(_parse(pb.Summary, data, "summary"))


def encode_assignment(assignment: SiteAssignment) -> bytes:
    model, offset = _model_message(assignment.model), _listed(assignment.offset)
    return _bytes(pb.Assignment(model=model, labels=assignment.labels.tolist(), offset=offset))


def decode_assignment(data: bytes) -> SiteAssignment:
    message = _parse(pb.Assignment, data, "assignment")
    model = _model(message.model)
    labels = _indices(message.labels, model.n_clusters, "labels")
    return SiteAssignment(model, labels, _optional(message.offset, len(model.axes), "offsets"))


def encode_result(result: GlobalResult) -> bytes:
    found = result.diagnostics
    sites = [
        pb.Result.Site(
            name=name, labels=own.tolist(), counts=counts, offset=_listed(result.offsets.get(name))
        )
        for (name, own), counts in zip(result.labels.items(), result.counts.tolist(), strict=True)
    ]
    message = pb.Result(
        model=_model_message(result.model),
        sites=sites,
        evidence=[
            pb.Result.Evidence(clusters=count, strength=strength) for count, strength in found.evidence
        ],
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
    offsets = {
        site.name: _vector(site.offset, len(model.axes), "offsets") for site in message.sites if site.offset
    }
    return GlobalResult(model, labels, counts, diagnostics, offsets)


def encode_local(local: LocalResult) -> bytes:
    summary = _summary_message(local.summary)
    return _bytes(pb.SavedLocal(clusters=local.clusters.tolist(), summary=summary, held_back=local.held_back))


def decode_local(data: bytes) -> LocalResult:
    message = _parse(pb.SavedLocal, data, "saved local step")
    summary = _summary(message.summary)
    clusters = _indices(message.clusters, summary.n_clusters, "local clusters", least=-1)
    return LocalResult(clusters, summary, message.held_back)


def encode_site_model(model: SiteModel) -> bytes:
    shares, offset = _listed(model.shares), _listed(model.offset)
    return _bytes(pb.SavedModel(model=_model_message(model.model), shares=shares, offset=offset))


def decode_site_model(data: bytes) -> SiteModel:
    message = _parse(pb.SavedModel, data, "model")
    model = _model(message.model)
    shares = _optional(message.shares, model.n_clusters, "shares")
    _require(shares is None or bool((shares >= 0).all()), "shares", "are negative")
    return SiteModel(model, shares, _optional(message.offset, len(model.axes), "offsets"))


def _summary_message(summary: SiteSummary) -> pb.Summary:
    return pb.Summary(
        vectors=_matrix_message(summary.vectors),
        owners=summary.owners.tolist(),
        sizes=summary.sizes.tolist(),
        links=summary.links.ravel().tolist(),
        link_weights=summary.link_weights.tolist(),
        noise=summary.noise,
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
    _require(
        bool((np.isfinite(weights) & (weights >= 0)).all()), "link weights", "are negative or not finite"
    )
    sizes = _indices(message.sizes, 2**31, "sizes", least=1)
    _require(0 <= message.noise < np.inf, "noise's values", "are negative or not finite")
    links = _indices(message.links, count, "links").reshape(-1, 2)
    return SiteSummary(vectors, owners, sizes, links, weights, message.noise)


def _model_message(model: GlobalModel) -> pb.Model:
    return pb.Model(
        centres=_matrix_message(model.centres),
        origin=model.origin.tolist(),
        axes=_matrix_message(model.axes),
        means=_matrix_message(model.means),
        directions=_matrix_message(model.directions.reshape(-1, len(model.axes))),
        site_offsets=model.site_offsets,
        reassign=model.reassign,
    )


def _model(message: pb.Model) -> GlobalModel:
    centres = _matrix(message.centres, "centres")
    _require(centres.size > 0, "centres", "are missing")
    count, features = centres.shape
    origin = _vector(message.origin, features, "origin's values")
    axes = _matrix(message.axes, "axes", columns=features)
    _require(len(axes) > 0, "axes", "are missing")
    means = _matrix(message.means, "means", rows=count, columns=len(axes))
    directions = _matrix(message.directions, "directions", columns=len(axes))
    _require(len(directions) % count == 0, "directions", "are not the same number for each cluster")
    directions = directions.reshape(count, len(directions) // count, len(axes))
    # Rows have unit length, so an honest model is small, and a small one cannot overflow.
    largest = max(np.abs(part).max(initial=0) for part in (origin, axes, means, directions))
    _require(largest <= _LARGEST, "model's values", "are out of range")
    return GlobalModel(centres, origin, axes, means, directions, message.site_offsets, message.reassign)


def _listed(values: Floats | None) -> list[float]:
    return [] if values is None else list(values.tolist())


def _optional(values: Sequence[float], size: int, what: str) -> Floats | None:
    return _vector(values, size, what) if values else None


def _vector(values: Sequence[float], size: int, what: str) -> Floats:
    _require(len(values) == size, what, "have the wrong shape")
    vector = np.fromiter(values, np.float32, size)
    _require(bool((np.abs(vector) <= _LARGEST).all()), what, "are not all finite and in range")
    return vector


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
        raise InputError(
            f"The {what} has format version {message.version}, from a newer fedsc. Upgrade fedsc."
        )
    _require(message.version == _VERSION, f"contents of the {what}", "carry no format version")
    return message


def _require(holds: bool, what: str, fault: str) -> None:
    if not holds:
        raise InputError(f"The {what} {fault}: the data is damaged, or was not written by fedsc.")
