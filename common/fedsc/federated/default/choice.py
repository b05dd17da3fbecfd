"""The evidence for each number of clusters.

The widest eigengap alone names the two or three broadest groups of real data, and on a sheet of classes it is
noise. So the gap only adds to the modularity that a cut into K parts would have.
"""

import numpy as np
from scipy.special import softmax

from fedsc.arrays import Floats
from fedsc.subspace.spectral import Spectrum

# Higher resolutions favour more clusters.
_RESOLUTION = 0.7
_FIRST_RESOLUTION = 0.4
# Gaps narrow as K grows, so they are weighted by this times its root.
_GAP_WEIGHT = 0.63
# Real classes seldom end at one sharp gap: the gaps on either side count for this much.
_NEXT_GAPS = 0.5
# A gap in the links by distance means clumps with empty space between them. Two or three such
# clumps are often families of classes, so they count for less.
_CLUMP_WEIGHT = 0.3
_CLUMP_FLOOR = 0.003
# Scores that differ by this much differ in evidence by a factor of e.
_TEMPERATURE = 0.05


def first_guess(found: Spectrum) -> int:
    """A K of about the right size, with which to weigh the views."""
    return max(2, int(np.argmax(_modularity(found, _FIRST_RESOLUTION))) + 1)


def evidence(found: Spectrum, by_distance: Spectrum) -> Floats:
    """For K = 1, 2, ...: shares that add up to 1. K = 1 is left to the warning about structure."""
    gaps = found.gaps()
    counts = np.arange(1, len(gaps) + 1)
    wide = np.convolve(gaps, [_NEXT_GAPS, 1, _NEXT_GAPS])[1:-1]
    scores = _modularity(found, _RESOLUTION)[: len(gaps)] + _GAP_WEIGHT * np.sqrt(counts) * wide
    conductances = 1 - by_distance.values[: len(gaps) + 1].clip(max=1)
    clumps = np.diff(conductances) / (conductances[1:] + _CLUMP_FLOOR)
    scores[: len(clumps)] += _CLUMP_WEIGHT * (clumps * (1 - 1 / counts[: len(clumps)])) ** 2
    if len(scores) > 1:
        scores[0] = -np.inf
    shares: Floats = softmax(scores / _TEMPERATURE)
    return shares


def _modularity(found: Spectrum, resolution: float) -> Floats:
    """The spectral bound on the modularity of 1, 2, ... equal parts."""
    counts = np.arange(1, len(found.values) + 1)
    bound: Floats = (np.cumsum(found.values) - resolution) / counts
    return bound
