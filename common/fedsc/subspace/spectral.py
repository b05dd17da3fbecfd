"""Spectral cuts of a sparse graph (Ng, Jordan and Weiss, 2002)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import sparse

from fedsc.subspace.arrays import Floats, Ints, Sparse, unit
from fedsc.subspace.compiled import kernel
from fedsc.subspace.kmeans import kmeans

# The block solver wins once a graph has this many times more nodes than the block has vectors.
_DENSE_RATIO = 6
# Spare vectors in the block: they cost time a pass, and save passes.
_SPARE = 6
_FILTER_DEGREE = 10
_MAX_PASSES = 12
# A cut depends on the span of the vectors, and only roughly.
_TOLERANCE = 2e-3


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The leading eigenpairs of `D^-1/2 W D^-1/2`, largest first."""

    values: Floats
    vectors: Floats

    def cut(self, count: int, rng: Generator, *, starts: int = 3) -> Ints:
        return kmeans(unit(self.vectors[:, :count]), count, rng, starts=starts)

    def leak(self) -> float:
        """Roughly, the share of edges that must cross when the graph is cut into as many parts as there are
        values. The floor keeps ratios of leaks finite."""
        return float(np.mean(1 - self.values[1:].clip(max=1))) + 1e-3 if len(self.values) > 1 else 1.0

    def gaps(self) -> Floats:
        """The eigengap after 1, 2, ... clusters."""
        return -np.diff(self.values) if len(self.values) > 1 else np.ones(1)


def spectrum(graph: Sparse, count: int, rng: Generator) -> Spectrum:
    """Both solvers find every copy of a repeated eigenvalue, so the graph may be in several components."""
    size = graph.shape[0]
    count = min(count, size)
    degrees = graph.sum(axis=1)
    scale = np.divide(1, np.sqrt(degrees), out=np.zeros(size), where=degrees > 0)
    weights = graph.data * scale[graph.indices] * np.repeat(scale, np.diff(graph.indptr))
    block = -(-(count + max(_SPARE, count // 4)) // 8) * 8
    if size <= _DENSE_RATIO * block:
        normalised = sparse.csr_array((weights, graph.indices, graph.indptr), graph.shape)
        values, vectors = np.linalg.eigh(normalised.toarray())
    else:
        matrix = (graph.indptr.astype(np.int32), graph.indices.astype(np.int32), weights.astype(np.float32))
        values, vectors = _filtered_iteration(matrix, rng.standard_normal((size, block)), count)
    return Spectrum(values[::-1][:count], vectors[:, ::-1][:, :count])


def _filtered_iteration(
    matrix: tuple[Ints, Ints, Floats], block: Floats, count: int
) -> tuple[Floats, Floats]:
    """Subspace iteration, with a Chebyshev polynomial that damps the eigenvalues below the block's."""
    edge, degree = 0.5, _FILTER_DEGREE // 2
    for _ in range(_MAX_PASSES):
        block = _chebyshev(*matrix, block.astype(np.float32), (edge - 1) / 2, (edge + 1) / 2, degree)
        block = np.linalg.qr(block)[0]
        image = _chebyshev(*matrix, block, 0.0, 1.0, 1)
        values, rotation = np.linalg.eigh(block.T @ image)
        block = block @ rotation
        errors = image @ rotation[:, -count:] - block[:, -count:] * values[-count:]
        if np.einsum("ij,ij->j", errors, errors).max() < _TOLERANCE**2:
            break
        edge = float(np.clip(values[0], -0.5, 0.999))
        # The filter may favour the top eigenvalue over the edge by no more than float32 can undo.
        degree = int(np.clip(10 / np.arccosh((3 - edge) / (1 + edge)), 2, 4 * _FILTER_DEGREE))
    return values, block


@kernel
def _chebyshev(
    starts: Ints, columns: Ints, weights: Floats, block: Floats, middle: float, radius: float, degree: int
) -> Floats:
    """`T_degree((A - middle) / radius) @ block`."""
    before, now = np.zeros_like(block), block.copy()
    width = block.shape[1]
    for order in range(degree):
        gain = np.float32((2 if order else 1) / radius)
        shift = gain * np.float32(middle)
        for i in range(len(block)):
            out = before[i]
            for k in range(width):
                out[k] = -out[k] - shift * now[i, k]
            for entry in range(starts[i], starts[i + 1]):
                weight, other = gain * weights[entry], now[columns[entry]]
                for k in range(width):
                    out[k] += weight * other[k]
        before, now = now, before
    return now
