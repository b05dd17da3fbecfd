"""The guard against collapse: a domain that starves takes half of the largest one."""

from dataclasses import dataclass

import numpy as np

from fedsc.fedcg.layout import Array, Weights

# As a part of an even share. Higher breaks up real domains that are rare; lower leaves domains idle.
_STARVED = 0.2
# A round sees few sites, so shares are averaged. A domain with no rows starves in 12 rounds.
_MEMORY = 0.87
# The spread of the logit that parts the two halves, for features of unit variance.
_PARTING = 2.0


@dataclass(frozen=True, eq=False)
class Revival:
    weights: Weights
    shares: tuple[float, ...]
    domains: tuple[int, ...]


def track_shares(shares: tuple[float, ...], counts: Array) -> tuple[float, ...]:
    if not counts.any():
        return shares
    return tuple((_MEMORY * np.array(shares) + (1 - _MEMORY) * counts / counts.sum()).tolist())


def revive_starved(
    weights: Weights, shares: tuple[float, ...], counts: Array, sums: Array, rng: np.random.Generator
) -> Revival:
    """`counts` and `sums` are this round's rows and the student's features, by domain.

    A starved domain becomes the twin of the largest, but for a random plane through that one's mean.
    The plane halves it however sure the student was, and the twins start with equal parameters.
    """
    changed = {name: array.copy() for name, array in weights.items()}
    head, bias, share = changed["student.head.weight"], changed["student.head.bias"], np.array(shares)
    donors = (counts >= 1) & (share >= 1 / len(share))
    starved = np.flatnonzero(share < _STARVED / len(share)).tolist() if donors.any() else []
    for domain in starved:
        donor = int(np.argmax(share * donors))
        normal = rng.normal(0, _PARTING / np.sqrt(head.shape[1]), head.shape[1])
        head[domain] = head[donor] + normal
        bias[domain] = bias[donor] - (normal * sums[donor]).sum() / counts[donor]
        share[[domain, donor]] = share[[domain, donor]].mean()
        for name, values in changed.items():
            if name.endswith(".values"):
                values[domain] = values[donor]
    return Revival(changed, tuple(share.tolist()), tuple(starved))
