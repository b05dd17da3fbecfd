"""The guard against collapse: a steady push towards the first shares, and help for a starved domain."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict

from fedsc.fedcg.layout import Array, Weights

# How far the aim leans from the first teacher's shares to even ones. More would cut up a large real domain.
_EVENNESS = 0.25
# A round sees few sites, so shares are averaged. A domain with no rows starves in 12 rounds.
_MEMORY = 0.87
# As a part of the domain's aim. Higher breaks up real domains that few sites hold; lower lets some idle.
_STARVED = 0.2
# The most that a round moves a domain's logit. Training undoes it where domains are well apart.
_PUSH = 0.2
# The spread of the logit that parts two halves of a domain, for features of unit variance.
_PARTING = 2.0


class Shares(BaseModel):
    """Each domain's share of the rows: what the guard aims for, and a running mean of what it sees."""

    model_config = ConfigDict(frozen=True)

    aim: tuple[float, ...]
    seen: tuple[float, ...]

    @classmethod
    def starting_at(cls, first: Array) -> "Shares":
        aim = ((1 - _EVENNESS) * first + _EVENNESS / len(first)).tolist()
        return cls(aim=aim, seen=aim)

    def after(self, counts: Array) -> "Shares":
        if not counts.any():
            return self
        seen = _MEMORY * np.array(self.seen) + (1 - _MEMORY) * counts / counts.sum()
        return Shares(aim=self.aim, seen=seen.tolist())


@dataclass(frozen=True, eq=False)
class Revival:
    weights: Weights
    shares: Shares
    domains: tuple[int, ...]


def pushed(weights: Weights, shares: Shares, rounds: int) -> Weights:
    """Self-training lets a large domain swallow the doubtful rows of the others. This leans against it."""
    excess = np.log(np.divide(shares.seen, shares.aim).clip(1 / np.e, np.e))
    return {"student.head.bias": weights["student.head.bias"] - min(1, _PUSH * rounds) * excess}


def revive_starved(
    weights: Weights, shares: Shares, counts: Array, sums: Array, rng: np.random.Generator
) -> Revival:
    """`counts` and `sums` are this round's rows and the student's features, by domain.

    A starved domain becomes the twin of the largest, but for a random plane through that one's mean.
    The plane halves it however sure the student was, and the twins start with equal parameters.
    """
    changed = {name: array.copy() for name, array in weights.items()}
    head, bias = changed["student.head.weight"], changed["student.head.bias"]
    seen, aim = np.array(shares.seen), np.array(shares.aim)
    donors = (counts >= 1) & (seen >= aim)
    starved = np.flatnonzero(seen < _STARVED * aim).tolist() if donors.any() else []
    for domain in starved:
        donor = int(np.argmax(seen * donors))
        normal = rng.normal(0, _PARTING / np.sqrt(head.shape[1]), head.shape[1])
        head[domain] = head[donor] + normal
        bias[domain] = bias[donor] - (normal * sums[donor]).sum() / counts[donor]
        seen[[domain, donor]] = seen[[domain, donor]].mean()
        for name, values in changed.items():
            if name.endswith(".values"):
                values[domain] = values[donor]
    return Revival(changed, Shares(aim=shares.aim, seen=seen.tolist()), tuple(starved))
