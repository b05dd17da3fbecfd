"""The two things that cross the network in a round: the global weights, and a site's update."""

import math
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

from fedsc.errors import InputError
from fedsc.fedcg.layout import Array, Shapes, Weights, is_trained, weight_shapes
from fedsc.fedcg.packing import check_arrays, pack, unpack
from fedsc.fedcg.spec import DOMAIN_ROUND, SCALE_ROUND, TrainingSpec

#: No array that leaves a site rests on fewer rows.
MIN_ROWS = 5
_MAX_ROWS = 10**9
# Groups of a site's rows for the first teacher: enough that few of them mix domains.
_GROUPS = 8
# Sums over rows of the domain classifier's features, and of their products, stay far below this.
_MAX_SUM = 1e24


class _WeightsHeader(BaseModel):
    round: int


class UpdateHeader(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    round: int
    #: The site's training rows, which weigh its update. With 0 it sends no arrays.
    rows: int = Field(ge=0, le=_MAX_ROWS)
    loss: float = Field(default=0, ge=0, le=1e30)
    #: Held-out rows, and how many of them the weights that came down got right.
    held_out: int = Field(default=0, ge=0, le=_MAX_ROWS)
    correct: int = Field(default=0, ge=0, le=_MAX_ROWS)


@dataclass(frozen=True, eq=False)
class Update:
    """All that leaves a site in one round. `update_shapes` lists its arrays."""

    header: UpdateHeader
    arrays: Weights


def update_shapes(spec: TrainingSpec, number: int) -> Shapes:
    if number == SCALE_ROUND:
        return dict.fromkeys(("input.mean", "input.variance"), (spec.n_features,))
    if number == spec.scoring_round:
        return {}
    shapes = weight_shapes(spec)
    if number == DOMAIN_ROUND:
        (hidden,) = shapes["hidden.shift"]
        groups = {"sites": max(_GROUPS, spec.n_domains), "fedsc": spec.n_domains, "random": 1}[spec.start]
        return {
            "sum.products": (hidden, hidden),
            "sum.rows": (groups,),
            "sum.hidden": (groups, hidden),
        }
    trained = {name: shape for name, shape in shapes.items() if is_trained(name)}
    if spec.has_domains:
        trained |= {"sum.rows": (spec.n_domains,), "sum.hidden": shapes["student.head.weight"]}
    return trained


def largest_update(spec: TrainingSpec) -> int:
    """A bound in bytes on any update of this job, for the receiver to enforce."""
    rounds = (SCALE_ROUND, DOMAIN_ROUND, 1) if spec.has_domains else (SCALE_ROUND, 1)
    return 16_384 + 8 * max(sum(map(math.prod, update_shapes(spec, n).values())) for n in rounds)


def encode_update(update: Update) -> bytes:
    return pack("update", update.header, update.arrays)


def check_update(spec: TrainingSpec, number: int, data: bytes) -> Update:
    """Decode an update. Raises InputError unless it is one that round `number` of this job can use."""
    header, arrays = unpack("update", UpdateHeader, data)
    if header.round != number:
        raise InputError(f"The update is for round {header.round}, not {number}. Send the present round's.")
    check_arrays("update", arrays, update_shapes(spec, number) if header.rows else {}, ("input.", "sum."))
    counts = arrays.get("sum.rows")
    if (
        header.correct > header.held_out
        or (counts is not None and ((counts[counts != 0] < MIN_ROWS).any() or counts.sum() > header.rows))
        or any(abs(array).max() > _MAX_SUM for name, array in arrays.items() if name.startswith("sum."))
        or ("input.mean" in arrays and (abs(arrays["input.mean"]).max() > 1e100))
        or ("input.variance" in arrays and arrays["input.variance"].min() < 0)
    ):
        raise InputError(
            "The update's counts or statistics are impossible. Check the site's release of fedsc."
        )
    return Update(header, arrays)


def encode_weights(number: int, weights: Weights) -> bytes:
    return pack("weights", _WeightsHeader(round=number), weights)


def decode_weights(spec: TrainingSpec, number: int, data: bytes) -> dict[str, Array]:
    header, weights = unpack("weights", _WeightsHeader, data)
    if header.round != number:
        raise InputError(f"The weights are for round {header.round}, not {number}. Fetch them again.")
    check_arrays("weights", weights, weight_shapes(spec), ("input.",))
    return weights
