"""Noised sums. The private local step learns about the rows in no other way."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from fedsc.arrays import Floats, Ints
from fedsc.privacy.accounting import gaussian

# Terms are cut to whole multiples of 1 / GRID and summed as integers, so that neither the sum nor the
# noise has rounding errors that could tell on a row.
GRID = 1 << 30
# Keeps rounding on the safe side: that of a length, of a share, and of other rows' coordinates.
_MARGIN = 1 - 1e-4
# Integers add up exactly in float64 for this many terms.
_EXACT_TERMS = 1 << 16

#: Some rows: the group that each adds to, the vector that it adds, and its weight.
Terms = tuple[Ints, Floats, Floats]


class Budget:
    """A loss of rho, spent in shares. It holds for any unit whose rows' weights add up to at most 1."""

    def __init__(self, rho: float) -> None:
        self.rho = rho
        self.spent = 0.0

    def deviation(self, share: float) -> float:
        """Of the noise on each number that this share buys."""
        return float((2 * self.rho * share * _MARGIN) ** -0.5)

    def sums(self, terms: Iterable[Terms], shape: tuple[int, int], share: float) -> Floats:
        """Groups x values. Longer vectors are shortened to length 1, so no caller can exceed the bound."""
        mechanism = gaussian(self.deviation(share) * GRID)
        self.spent += mechanism.map(float(GRID))
        if self.spent > self.rho:
            raise RuntimeError("The shares of the privacy budget add up to more than 1.")
        noised = mechanism(exact_sums(terms, shape).ravel())
        return np.asarray(np.reshape(noised, shape) / GRID)


def exact_sums(terms: Iterable[Terms], shape: tuple[int, int]) -> Ints:
    total = np.zeros(shape, np.int64)
    for groups, vectors, weights in terms:
        for start in range(0, len(groups), _EXACT_TERMS):
            block = slice(start, start + _EXACT_TERMS)
            values = vectors[block].astype(float)
            lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
            values *= (_MARGIN * GRID * weights[block] / np.maximum(lengths, 1))[:, None]
            values[~np.isfinite(lengths)] = 0
            count = len(values)
            member = sparse.csc_array(
                (np.ones(count), groups[block], np.arange(count + 1)), (shape[0], count)
            )
            total += (member @ np.trunc(values, out=values)).astype(np.int64)
    return total
