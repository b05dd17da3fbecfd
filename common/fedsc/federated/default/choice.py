"""The evidence for each number of clusters.

The widest eigengap alone names the two or three broadest groups of real data, and on a sheet of classes it is
noise. So the gap only adds to the modularity that a cut into K parts would have.
"""

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from fedsc.arrays import Floats, Sparse
from fedsc.federated.default.joining import Joiner
from fedsc.federated.grouping import FIRST_GUESS, chosen
from fedsc.subspace.spectral import CLEAN, Spectrum, spectrum

# Higher resolutions favour more clusters.
_RESOLUTION = 0.5
# Gaps narrow as K grows, so they are weighted by this times its root.
_GAP_WEIGHT = 0.6
# The weight of clumps with empty space between them.
_CLUMP_WEIGHT = 0.2
# Scores that differ by this much differ in evidence by a factor of e.
_TEMPERATURE = 0.05
_LINKED = 0.7


def evidence_for(joiner: Joiner, most: int, rng: Generator) -> Floats:
    """For K = 1, 2, ... `most`: shares that add up to 1. The views depend on K, so it is guessed first."""
    first = joiner.joining(min(FIRST_GUESS, most), rng)
    clumps = spectrum(first.position, min(most, 3 * FIRST_GUESS) + 1, rng)
    guess = chosen(evidence(first.graph, min(most, 5 * FIRST_GUESS), rng, clumps, first.linked is not None))
    second = joiner.joining(guess, rng)
    return evidence(second.graph, most, rng, clumps, second.linked is not None)


def evidence(
    graph: Sparse, most: int, rng: Generator, clumps: Spectrum | None = None, linked: bool = False
) -> Floats:
    """K = 1 is left to the warning about structure."""
    found = spectrum(graph, most + 1, rng)
    gaps = found.gaps()
    counts = np.arange(1, len(gaps) + 1)
    modularity = (np.cumsum(found.values)[: len(gaps)] - (_LINKED if linked else _RESOLUTION)) / counts
    # Real classes seldom end at one sharp gap, so the gaps on either side count for half.
    scores = modularity + _GAP_WEIGHT * np.sqrt(counts) * np.convolve(gaps, [0.5, 1, 0.5])[1:-1]
    if clumps is not None:
        conductances = 1 - clumps.values[: len(gaps) + 1].clip(max=1)
        jumps = np.diff(conductances) / (conductances[1:] + CLEAN)
        # Two or three clumps are often families of classes, so they count for less.
        scores[: len(jumps)] += _CLUMP_WEIGHT * (jumps * (1 - 1 / counts[: len(jumps)])) ** 2
    if len(scores) > 1:
        scores[0] = -np.inf
    shares: Floats = softmax(scores / _TEMPERATURE)
    return shares


def most_clusters(wanted: int, nodes: int) -> int:
    """A cluster needs about three nodes to show in a graph."""
    return max(1, min(wanted, max(nodes // 3, min(4, nodes - 1))))
