"""A model and its arrays as bytes, the same in a file and on the wire. Decoding checks all of it."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from fedsc.arrays import Floats, Ints
from fedsc.errors import InputError
from fedsc.federated.values import GlobalModel, SiteModel
from fedsc.v1 import clustering_pb2 as pb

_VERSION = 1
_LARGEST = 1000
Payload = TypeVar("Payload", pb.Summary, pb.Assignment, pb.Result, pb.SavedLocal, pb.SavedModel)


def encode_site_model(model: SiteModel) -> bytes:
    return serialised(
        pb.SavedModel(model=model_message(model.model), shares=model.shares, offset=model.offset)
    )


def decode_site_model(data: bytes) -> SiteModel:
    message = parsed(pb.SavedModel, data, "model")
    model = model_from(message.model)
    shares = optional_from(message.shares, model.n_clusters, "shares")
    require(shares is None or bool((shares >= 0).all()), "shares", "are negative")
    return SiteModel(model, shares, optional_from(message.offset, len(model.axes), "offsets"))


def model_message(model: GlobalModel) -> pb.Model:
    return pb.Model(
        centres=matrix_message(model.centres),
        origin=model.origin.tolist(),
        axes=matrix_message(model.axes),
        means=matrix_message(model.means),
        directions=matrix_message(model.directions.reshape(-1, len(model.axes))),
        site_offsets=model.site_offsets,
        reassign=model.reassign,
    )


def model_from(message: pb.Model) -> GlobalModel:
    centres = matrix_from(message.centres, "centres")
    require(centres.size > 0, "centres", "are missing")
    count, features = centres.shape
    origin = vector_from(message.origin, features, "origin's values")
    axes = matrix_from(message.axes, "axes", columns=features)
    require(len(axes) > 0, "axes", "are missing")
    means = matrix_from(message.means, "means", rows=count, columns=len(axes))
    directions = matrix_from(message.directions, "directions", columns=len(axes))
    require(len(directions) % count == 0, "directions", "are not the same number for each cluster")
    directions = directions.reshape(count, len(directions) // count, len(axes))
    # Rows have unit length, so an honest model is small, and a small one cannot overflow.
    largest = max(np.abs(part).max(initial=0) for part in (origin, axes, means, directions))
    require(largest <= _LARGEST, "model's values", "are out of range")
    return GlobalModel(centres, origin, axes, means, directions, message.site_offsets, message.reassign)


def optional_from(values: Sequence[float], size: int, what: str) -> Floats | None:
    return vector_from(values, size, what) if values else None


def vector_from(values: Sequence[float], size: int, what: str) -> Floats:
    require(len(values) == size, what, "have the wrong shape")
    vector = np.fromiter(values, np.float32, size)
    require(bool((np.abs(vector) <= _LARGEST).all()), what, "are not all finite and in range")
    return vector


def matrix_message(values: Floats) -> pb.Matrix:
    rows, columns = values.shape
    return pb.Matrix(rows=rows, columns=columns, values=values.astype("<f4", copy=False).tobytes())


def matrix_from(
    message: pb.Matrix, what: str, *, rows: int | None = None, columns: int | None = None
) -> Floats:
    shape, data = (message.rows, message.columns), message.values
    require(len(data) == 4 * shape[0] * shape[1], what, "do not fill their stated shape")
    require(rows in (None, shape[0]) and columns in (None, shape[1]), what, "have the wrong shape")
    values = np.frombuffer(data, "<f4").astype(np.float32).reshape(shape)
    require(bool(np.isfinite(values).all()), what, "are not all finite")
    return values


def indices_from(values: Iterable[int], end: int, what: str, *, least: int = 0) -> Ints:
    indices = np.fromiter(values, np.int64)
    require(bool(((indices >= least) & (indices < end)).all()), what, "are out of range")
    return indices.astype(np.int32)


def serialised(message: Payload) -> bytes:
    message.version = _VERSION
    return message.SerializeToString(deterministic=True)


def parsed(kind: type[Payload], data: bytes, what: str) -> Payload:
    try:
        message = kind.FromString(data)
    except DecodeError:
        raise InputError(f"The {what} is damaged, or was not written by fedsc. Run the job again.") from None
    if message.version > _VERSION:
        raise InputError(
            f"The {what} has format version {message.version}, from a newer fedsc. Upgrade fedsc."
        )
    require(message.version == _VERSION, f"contents of the {what}", "carry no format version")
    return message


def require(holds: bool, what: str, fault: str) -> None:
    if not holds:
        raise InputError(f"The {what} {fault}: the data is damaged, or was not written by fedsc.")
