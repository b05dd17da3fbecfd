"""Self-expression of a whole set of points, spread over the cores."""

from collections.abc import Callable

from scipy import sparse

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.resources import parallel_map
from fedsc.subspace.affinity import own_places, ssc_codes, tsc_codes

#: Writes targets (their correlations with the points, and the points barred to each) in terms of points.
Coder = Callable[[Floats, Ints], Sparse]

_TARGETS_PER_TASK = 512


def coder(kind: str, gram: Floats, neighbours: int, *, positive: bool = False) -> Coder:
    """SSC with at most `neighbours` atoms, or TSC with that many neighbours."""
    if kind == "tsc":
        return lambda correlations, barred: tsc_codes(correlations, barred, neighbours)
    return lambda correlations, barred: ssc_codes(
        gram, correlations, barred, max_atoms=neighbours, positive=positive
    )


def self_expression(code: Coder, gram: Floats, barred: Ints | None = None) -> Sparse:
    """Each point in terms of the others."""
    ranges = own_places(len(gram)) if barred is None else barred
    if len(gram) <= _TARGETS_PER_TASK:
        return code(gram, ranges)
    blocks = [slice(start, start + _TARGETS_PER_TASK) for start in range(0, len(gram), _TARGETS_PER_TASK)]
    return sparse.vstack(parallel_map(lambda block: code(gram[block], ranges[block]), blocks), "csr")
