"""A trained model: its file, and labels for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedsc.arrays import Floats, Rows
from fedsc.errors import InputError
from fedsc.fedcg.layout import Weights, weight_shapes
from fedsc.fedcg.packing import check_arrays, metadata_key, pack, unpack
from fedsc.fedcg.site import check_rows
from fedsc.fedcg.spec import TrainingSpec
from fedsc.io.labels import write_csv
from fedsc.io.text import readable
from fedsc.storage.atomic import replacing


@dataclass(frozen=True, eq=False)
class TrainedModel:
    spec: TrainingSpec
    weights: Weights


@dataclass(frozen=True, eq=False)
class Prediction:
    """Probabilities, one row for each row. FedAvg has one domain."""

    classes: Floats
    domains: Floats


def predict(
    model: TrainedModel, rows: Rows, *, one_site: bool = False, source: str = "The input"
) -> Prediction:
    """Each row by itself or, with `one_site`, in the light of the mix of domains among these rows."""
    from fedsc.fedcg.network import Network, one_thread

    check_rows(model.spec, rows, source)
    with one_thread():
        network = Network(model.spec, model.weights)
        return Prediction(*network.probabilities(rows, np.arange(rows.shape[0]), one_site=one_site))


def write_predictions(path: Path, ids: Sequence[str], model: TrainedModel, found: Prediction) -> None:
    labels = (model.spec.classes[place] for place in found.classes.argmax(axis=1))
    confidence = (f"{value:.4f}" for value in found.classes.max(axis=1))
    lines = zip(ids, labels, confidence, found.domains.argmax(axis=1).tolist(), strict=True)
    write_csv(path, ("id", "label", "confidence", "domain"), lines)


def encode_model(model: TrainedModel) -> bytes:
    return pack("model", model.spec, model.weights)


def decode_model(data: bytes) -> TrainedModel:
    spec, weights = unpack("model", TrainingSpec, data)
    check_arrays("model", weights, weight_shapes(spec), ("input.",))
    return TrainedModel(spec, weights)


def save_model(path: Path, model: TrainedModel) -> None:
    with replacing(path) as draft:
        draft.write_bytes(encode_model(model))


def load_model(path: Path) -> TrainedModel:
    with readable(path, "a FedCG model"):
        if not is_model(path):
            path.stat()  # a missing file has a message of its own
            raise InputError(f"{path} is not a FedCG model. Pass the model.safetensors that training wrote.")
        data = path.read_bytes()
    try:
        return decode_model(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def is_model(path: Path) -> bool:
    """Whether the file starts as a FedCG model does. It needs neither torch nor safetensors."""
    try:
        with path.open("rb") as file:
            start = file.read(128)
    except OSError:
        return False
    return start[8:9] == b"{" and f'"{metadata_key("model")}"'.encode() in start
