"""The evidence for each number of clusters.

The widest eigengap alone names the two or three broadest groups of real data, and on a sheet of classes it is
noise. So the gap only adds to the modularity that a cut into K parts would have.
"""

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from fedsc.arrays import Floats, Sparse
from fedsc.federated.default.cuts import along_links, scatter
from fedsc.federated.default.joining import Joiner
from fedsc.federated.grouping import FIRST_GUESS, chosen
from fedsc.subspace.kmeans import kmeans
from fedsc.subspace.spectral import CLEAN, spectrum

# Higher resolutions favour more clusters.
_RESOLUTION = 0.33
_GAP_WEIGHT = 0.5
# Sites' links close each class, however many there are. So there a gap is weighted by this times K.
_LINKED_GAP_WEIGHT = 0.15
# Scores that differ by this much differ in evidence by a factor of e.
_TEMPERATURE = 0.02


def evidence_for(joiner: Joiner, most: int, rng: Generator) -> Floats:
    """For K = 1, 2, ... `most`: shares that add up to 1."""
    # What a site lacks only shows among many clusters.
    joining = joiner.joining(min(2 * FIRST_GUESS, most), rng)
    if joining.leading.shape[1] <= 2 and most > 1:
        return _by_empty_space(joining.position, most, rng)
    plain = evidence(sum(joining.views), most, rng)
    if joining.linked is None or along_links(joining, chosen(plain), rng) is None:
        return plain
    # Links also close any few nodes of one site, so here a cluster needs twice as many.
    return evidence(joining.linked, most_clusters(most, len(joining.leading) // 2), rng, linked=True)


def evidence_by_means(variance: float, joiner: Joiner, most: int, rng: Generator) -> Floats:
    """For a table with categories, where a graph would count the combinations of their levels.

    It is the variance between k-means clusters over that within them (Caliński and Harabasz, 1974). Nodes
    are means, which hide most of the latter, so it is taken from the rows' whole `variance`.
    """
    points, counts = joiner.leading, np.arange(1, min(most, 3 * FIRST_GUESS) + 1)
    left = np.array([scatter(points, kmeans(points, int(k), rng)) for k in counts]) / len(points)
    between = left[0] - left
    ratios = between / np.maximum(variance - between, left) / np.maximum(counts - 1, 1)
    return _shares(np.log10(ratios.clip(min=1e-30)))


def evidence(graph: Sparse, most: int, rng: Generator, *, linked: bool = False) -> Floats:
    found = spectrum(graph, most + 1, rng)
    gaps = found.gaps()
    counts = np.arange(1, len(gaps) + 1)
    scores = (np.cumsum(found.values)[: len(gaps)] - _RESOLUTION) / counts
    # Real classes seldom end at one sharp gap, so the gaps on either side count for half.
    nearby = np.convolve(gaps, [0.5, 1, 0.5])[1:-1]
    scores += (_LINKED_GAP_WEIGHT * counts if linked else _GAP_WEIGHT) * nearby
    return _shares(scores)


def _by_empty_space(graph: Sparse, most: int, rng: Generator) -> Floats:
    """In a plane even one blob has borders that few edges cross. So only a leap in conductance counts."""
    conductances = 1 - spectrum(graph, most + 1, rng).values.clip(max=1)
    return _shares(np.diff(conductances) / (conductances[1:] + CLEAN))


def _shares(scores: Floats) -> Floats:
    """K = 1 is left to the warning about structure."""
    if len(scores) > 1:
        scores[0] = -np.inf
    shares: Floats = softmax(scores / _TEMPERATURE)
    return shares


def most_clusters(wanted: int, nodes: int) -> int:
    """A cluster needs about three nodes to show in a graph."""
    return max(1, min(wanted, max(nodes // 3, min(4, nodes - 1))))
