"""What one site's upload gives away: who is in it, and how near its vectors come to real rows."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sklearn.metrics import roc_auc_score

from fedsc.arrays import Floats
from fedsc.federated.rows import draw_sample
from fedsc.federated.settings import LocalSettings
from fedsc.federated.steps import summarise
from fedsc.privacy.copies import nearest_rows, spacing
from fedsc.subspace.arrays import unit


@dataclass(frozen=True)
class Exposure:
    #: 0.5 is a coin's toss, and 1 tells every member from every other row.
    auc: float
    #: The share of members found when 1% of the other rows are wrongly named.
    found: float
    #: From a vector to its nearest row, where 1 is the usual distance between neighbouring rows.
    nearest: float
    median: float


def measure(pool: Floats, settings: LocalSettings, uploads: int, rng: Generator) -> Exposure:
    """Each upload comes from a random half of the pool, which the observer knows in full.

    A row's score is its likeness to the nearest vector, less the same in the other uploads that lacked it.
    Of two measures of likeness, the one that tells more is reported.
    """
    points = unit(pool.astype(np.float32))
    middle = points.mean(axis=0)
    halves = [rng.permutation(len(pool)) < len(pool) // 2 for _ in range(uploads // 2)]
    members = np.array([side for half in halves for side in (half, ~half)])
    likeness, distances = np.zeros((2, *members.shape)), [np.empty(0)]
    for place, inside in enumerate(members):
        vectors = unit(summarise(pool[inside], settings, rng).summary.vectors)
        if len(vectors):
            vectors *= np.where(vectors @ middle < 0, -1, 1)[:, None]
            likeness[0, place] = (points @ vectors.T).max(axis=1)
            likeness[1, place] = (unit(points - middle) @ unit(vectors - middle).T).max(axis=1)
            distances.append(
                nearest_rows(vectors, points[inside])[1]
                / spacing(draw_sample(pool[inside], rng).gram, pool.shape[1])
            )
    auc, found = max(_told(scores, members) for scores in likeness)
    every = np.concatenate(distances)
    return Exposure(auc, found, float(every.min()), float(np.median(every)))


def _told(scores: Floats, members: Floats) -> tuple[float, float]:
    scores = scores - scores.mean(axis=1, keepdims=True)
    outside = np.where(members, 0, scores)
    usual = (outside.sum(axis=0) - outside) / (np.sum(members == 0, axis=0) - (members == 0))
    scores, inside = (scores - usual).ravel(), members.ravel() == 1
    return float(roc_auc_score(inside, scores)), float(
        np.mean(scores[inside] > np.quantile(scores[~inside], 0.99))
    )
