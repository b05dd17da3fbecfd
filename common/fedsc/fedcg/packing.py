"""Arrays with a typed, versioned header, as safetensors. Nothing in the bytes is ever run."""

import json
from collections.abc import Mapping
from typing import Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, deserialize
from safetensors.numpy import save

from fedsc.errors import InputError
from fedsc.fedcg.layout import Array, Shapes, Weights

Kind = Literal["weights", "update", "checkpoint", "model"]
Header = TypeVar("Header", bound=BaseModel)

_VERSION = 1
_TYPES = {"F32": "<f4", "F64": "<f8"}
# Far above what training reaches, and low enough that sums and products of checked values stay finite.
_LARGEST = {4: 1e6, 8: 1e200}


def metadata_key(kind: Kind) -> str:
    return f"fedsc-fedcg-{kind}"


def pack(kind: Kind, header: BaseModel, arrays: Weights) -> bytes:
    # One key only: safetensors writes several in an order that changes from run to run.
    text = json.dumps({"version": _VERSION, "header": header.model_dump(mode="json")})
    return save(
        {name: np.ascontiguousarray(array) for name, array in arrays.items()}, {metadata_key(kind): text}
    )


def unpack(kind: Kind, header_type: type[Header], data: bytes) -> tuple[Header, dict[str, Array]]:
    try:
        arrays = {
            name: np.frombuffer(entry["data"], _TYPES[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in sorted(deserialize(data))  # type: ignore[no-untyped-call, unused-ignore]
        }
        # The library reads metadata from files only. It has just validated this part.
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        envelope = json.loads(metadata[metadata_key(kind)])
        version, fields = envelope["version"], envelope["header"]
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"These bytes are not a whole FedCG {kind} file. Copy or send it again.") from None
    if version != _VERSION:
        raise InputError(
            f"The FedCG {kind} file has format version {version!r:.20}, and this fedsc reads {_VERSION}. "
            "Run the same release of fedsc everywhere."
        )
    try:
        return header_type.model_validate(fields), arrays
    except ValidationError:
        raise InputError(f"The FedCG {kind} file has a faulty header. Copy or send it again.") from None


def check_arrays(kind: Kind, arrays: Mapping[str, Array], shapes: Shapes, wide: tuple[str, ...]) -> None:
    """Require exactly these shapes, with values in range. Names that start as in `wide` are float64."""
    cure = "Check that it comes from this job and from the same release of fedsc."
    if arrays.keys() != shapes.keys():
        odd = min(arrays.keys() ^ shapes.keys())
        raise InputError(f"The {kind} file {'lacks' if odd in shapes else 'adds'} {odd!r:.60}. {cure}")
    for name, array in arrays.items():
        size = 8 if name.startswith(wide) else 4
        if array.shape != shapes[name] or array.itemsize != size:
            raise InputError(
                f"In the {kind} file, {name} is {array.dtype} of shape {array.shape}, not "
                f"float{8 * size} of shape {shapes[name]}. {cure}"
            )
        if not (np.abs(array) <= _LARGEST[size]).all():
            raise InputError(
                f"In the {kind} file, {name} has values that are not finite or are far too large. "
                "If training diverged, lower the learning rate."
            )
