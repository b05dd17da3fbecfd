"""Spectral cuts of a sparse graph (Ng, Jordan and Weiss, 2002)."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import sparse

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.subspace.arrays import unit
from fedsc.subspace.compiled import kernel
from fedsc.subspace.kmeans import kmeans

log = logging.getLogger(__name__)

#: A border with less conductance than this is as good as none.
CLEAN = 0.003
# The block solver wins once a graph has this many times more nodes than the block has vectors.
_DENSE_RATIO = 6
# Spare vectors in the block: they cost time a pass, and save passes.
_SPARE = 3
_LANES = 8
_MAX_DEGREE = 40
_MAX_PASSES = 12
# A cut depends on the span of the vectors, and only roughly.
_TOLERANCE = 1e-2


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The leading eigenpairs of `D^-1/2 W D^-1/2`, largest first."""

    values: Floats
    vectors: Floats

    def cut(self, count: int, rng: Generator, *, starts: int = 3) -> Ints:
        return kmeans(unit(self.vectors[:, :count]), count, rng, starts=starts)

    def conductance(self) -> float:
        """Roughly, the share of edges that must cross when the graph is cut into as many parts as there are
        values. The floor keeps their ratios finite."""
        return float(np.mean(1 - self.values[1:].clip(max=1))) + 1e-3 if len(self.values) > 1 else 1.0

    def gaps(self) -> Floats:
        """The eigengap after 1, 2, ... clusters."""
        return -np.diff(self.values) if len(self.values) > 1 else np.ones(1)


def spectrum(codes: Sparse, count: int, rng: Generator) -> Spectrum:
    """Of the graph `|C| + |C|^T`, for any square CSR matrix `C`.

    Both solvers find every copy of a repeated eigenvalue, so the graph may be in several components.
    """
    size = codes.shape[0]
    count = min(count, size)
    graph = _normalised(
        codes.indptr.astype(np.int32, copy=False),
        codes.indices.astype(np.int32, copy=False),
        codes.data.astype(np.float64, copy=False),
    )
    width = -(-(count + max(_SPARE, count // 4)) // _LANES) * _LANES
    if size <= _DENSE_RATIO * width:
        values, vectors = np.linalg.eigh(sparse.csr_array(graph[::-1], codes.shape).toarray())
    else:
        start = rng.random((size, width), np.float32) - 0.5
        values, vectors, converged = _filtered_iteration(*graph, start, count, _MAX_PASSES)
        if not converged:
            log.warning("The eigensolver did not converge in %d passes, so a cut may be rough.", _MAX_PASSES)
    return Spectrum(values[::-1][:count].astype(float), vectors[:, ::-1][:, :count])


@kernel
def _normalised(starts: Ints, columns: Ints, values: Floats) -> tuple[Ints, Ints, Floats]:
    """`D^-1/2 (|C| + |C|^T) D^-1/2`, as CSR with each pair of nodes once in each of their rows."""
    size = len(starts) - 1
    degrees, ends = np.zeros(size), np.zeros(size + 1, np.int32)
    for i in range(size):
        for entry in range(starts[i], starts[i + 1]):
            for node in (i, np.int64(columns[entry])):
                degrees[node] += abs(values[entry])
                ends[node + 1] += 1
    scales = 1 / np.sqrt(np.maximum(degrees, 1e-150))
    ends = np.cumsum(ends).astype(np.int32)
    filled, others, weights = ends.copy(), np.empty(ends[-1], np.int32), np.empty(ends[-1], np.float32)
    for i in range(size):
        for entry in range(starts[i], starts[i + 1]):
            j = np.int64(columns[entry])
            for node, other in ((i, j), (j, i)):
                others[filled[node]], weights[filled[node]] = (
                    other,
                    abs(values[entry]) * scales[i] * scales[j],
                )
                filled[node] += 1
    seen, kept = np.full(size, -1), 0
    for i in range(size):
        first, ends[i] = ends[i], kept
        for entry in range(first, filled[i]):
            other = others[entry]
            if seen[other] >= ends[i]:
                weights[seen[other]] += weights[entry]
            else:
                seen[other], others[kept], weights[kept] = kept, other, weights[entry]
                kept += 1
    ends[size] = kept
    return ends, others[:kept], weights[:kept]


@kernel
def _filtered_iteration(
    starts: Ints, columns: Ints, weights: Floats, block: Floats, count: int, passes: int
) -> tuple[Floats, Floats, bool]:
    """Subspace iteration, with a Chebyshev polynomial that damps the eigenvalues below the block's."""
    edge = 0.6
    values = np.zeros(block.shape[1])
    for _ in range(passes):
        # The filter may favour the top eigenvalue over the edge by no more than float32 can undo.
        degree = int(min(max(9 / np.arccosh((3 - edge) / (1 + edge)), 2), _MAX_DEGREE))
        block = _chebyshev(starts, columns, weights, block, (edge - 1) / 2, (edge + 1) / 2, degree)
        precise = block.astype(np.float64)
        overlaps = precise.T @ precise
        overlaps += np.diag(1e-12 * np.diag(overlaps) + 1e-300)
        block = (precise @ np.linalg.inv(np.linalg.cholesky(overlaps)).T).astype(np.float32)
        image = _chebyshev(starts, columns, weights, block, 0.0, 1.0, 1)
        found, rotation = np.linalg.eigh(block.T @ image)
        values = found.astype(np.float64)
        block = block @ rotation
        image = image @ rotation
        if ((image - block * found) ** 2).sum(axis=0)[-count:].max() < _TOLERANCE**2:
            return values, block, True
        edge = min(max(values[0], -0.5), 0.999)
    return values, block, False


@kernel
def _chebyshev(
    starts: Ints, columns: Ints, weights: Floats, block: Floats, middle: float, radius: float, degree: int
) -> Floats:
    """`T_degree((A - middle) / radius) @ block`, for a block whose width is a multiple of the lanes."""
    before, now = np.zeros_like(block), block.copy()
    for order in range(degree):
        gain = np.float32((2 if order else 1) / radius)
        shift = np.float32(middle)
        for i in range(len(block)):
            for k in range(0, block.shape[1], _LANES):
                # Eight named sums stay in registers, which a loop over so few would not.
                a = b = c = d = e = f = g = h = np.float32(0)
                for entry in range(np.uint32(starts[i]), np.uint32(starts[i + 1])):
                    weight, other = weights[entry], now[np.uint32(columns[entry]), k : k + _LANES]
                    a, b, c, d = (
                        a + weight * other[0],
                        b + weight * other[1],
                        c + weight * other[2],
                        d + weight * other[3],
                    )
                    e, f, g, h = (
                        e + weight * other[4],
                        f + weight * other[5],
                        g + weight * other[6],
                        h + weight * other[7],
                    )
                for lane, total in enumerate((a, b, c, d, e, f, g, h)):
                    before[i, k + lane] = gain * (total - shift * now[i, k + lane]) - before[i, k + lane]
        before, now = now, before
    return now
