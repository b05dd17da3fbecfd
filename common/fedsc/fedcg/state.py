"""All that the coordinator knows between two rounds, and its checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from fedsc.fedcg.guard import Shares
from fedsc.fedcg.layout import Weights, weight_shapes
from fedsc.fedcg.packing import check_arrays, pack, unpack
from fedsc.fedcg.spec import TrainingSpec


class Score(BaseModel):
    model_config = ConfigDict(frozen=True)

    held_out: int
    correct: int

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.held_out if self.held_out else None


class RoundRecord(Score):
    """One point of the curves. The score is that of the weights that the round began with, at its sites."""

    round: int
    sites: int
    loss: float
    #: The share of the round's rows in each domain; empty for FedAvg.
    domain_shares: tuple[float, ...] = ()
    #: Domains that the guard found starved after this round, and refilled.
    revived: tuple[int, ...] = ()


class SiteScore(Score):
    """The final model at one site."""

    training_rows: int


@dataclass(frozen=True, eq=False)
class TrainingState:
    spec: TrainingSpec
    #: The round to run next.
    round: int
    weights: Weights
    #: None until there is a teacher.
    shares: Shares | None = None
    history: tuple[RoundRecord, ...] = ()
    #: By site, in order of name. None until the job is done.
    scores: Mapping[str, SiteScore] | None = None

    @property
    def done(self) -> bool:
        return self.round > self.spec.scoring_round

    @property
    def accuracy(self) -> float | None:
        """The final model on the held-out rows of all sites."""
        scores = (self.scores or {}).values()
        return Score(
            held_out=sum(s.held_out for s in scores), correct=sum(s.correct for s in scores)
        ).accuracy


class _Header(BaseModel):
    spec: TrainingSpec
    round: int
    shares: Shares | None
    history: tuple[RoundRecord, ...]
    scores: Mapping[str, SiteScore] | None


def encode_checkpoint(state: TrainingState) -> bytes:
    header = _Header(**{name: getattr(state, name) for name in _Header.model_fields})
    return pack("checkpoint", header, state.weights)


def decode_checkpoint(data: bytes) -> TrainingState:
    header, weights = unpack("checkpoint", _Header, data)
    check_arrays("checkpoint", weights, weight_shapes(header.spec), ("input.",))
    return TrainingState(weights=weights, **dict(header))
