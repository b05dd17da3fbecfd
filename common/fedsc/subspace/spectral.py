"""Spectral cuts of a sparse graph (Ng, Jordan and Weiss, 2002)."""

import logging
import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.linalg import lapack

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.subspace.arrays import unit
from fedsc.subspace.compiled import bare_kernel, inlined
from fedsc.subspace.kmeans import kmeans

log = logging.getLogger(__name__)

Single = np.float32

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
    graph = _normalised(codes)
    width = -(-(count + max(_SPARE, count // 4)) // _LANES) * _LANES
    if size <= _DENSE_RATIO * width:
        values, vectors = np.linalg.eigh(sparse.csr_array(graph[::-1], codes.shape).toarray())
    else:
        start = rng.random((size, width), np.float32) - 0.5
        values, vectors, converged = _filtered_iteration(graph, start, count)
        if not converged:
            log.warning("The eigensolver did not converge in %d passes, so a cut may be rough.", _MAX_PASSES)
    return Spectrum(values[::-1][:count].astype(float), vectors[:, ::-1][:, :count])


def _normalised(codes: Sparse) -> tuple[Ints, Ints, Floats]:
    """`D^-1/2 (|C| + |C|^T) D^-1/2`, as CSR with each pair of nodes once in each of their rows."""
    size, room = codes.shape[0], 2 * len(codes.data)
    ends, others, weights = np.zeros(size + 1, np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
    _normalise(
        codes.indptr.astype(np.int32, copy=False),
        codes.indices.astype(np.int32, copy=False),
        codes.data.astype(np.float64, copy=False),
        *(ends, others, weights),
        np.zeros(size),
        np.empty((2, size), np.int32),
    )
    return ends, others[: ends[size]], weights[: ends[size]]


@bare_kernel
def _normalise(
    starts: Ints,
    columns: Ints,
    values: Floats,
    ends: Ints,
    others: Ints,
    weights: Floats,
    degrees: Floats,
    scratch: Ints,
) -> None:
    size, filled, seen = len(degrees), scratch[0], scratch[1]
    for i in range(size):
        for entry in range(starts[i], starts[i + 1]):
            for node in (i, np.int64(columns[entry])):
                degrees[node] += abs(values[entry])
                ends[node + 1] += 1
    scales = degrees
    for i in range(size):
        ends[i + 1] += ends[i]
        filled[i], seen[i], scales[i] = ends[i], -1, 1 / math.sqrt(max(degrees[i], 1e-150))
    for i in range(size):
        for entry in range(starts[i], starts[i + 1]):
            j = np.int64(columns[entry])
            for node, other in ((i, j), (j, i)):
                others[filled[node]] = other
                weights[filled[node]] = abs(values[entry]) * scales[i] * scales[j]
                filled[node] += 1
    kept = 0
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


def _filtered_iteration(
    graph: tuple[Ints, Ints, Floats], block: Floats, count: int
) -> tuple[Floats, Floats, bool]:
    """Subspace iteration, with a Chebyshev polynomial that damps the eigenvalues below the block's.

    The dense steps call LAPACK directly: they take seconds to compile, and less time than NumPy's checks.
    """
    edge, spare = 0.6, np.empty_like(block)
    for _ in range(_MAX_PASSES):
        # The filter may favour the top eigenvalue over the edge by no more than float32 can undo.
        degree = int(min(max(9 / math.acosh((3 - edge) / (1 + edge)), 2), _MAX_DEGREE))
        _chebyshev(*graph, block, spare, (edge - 1) / 2, (edge + 1) / 2, degree)
        block = _orthonormal(spare if degree % 2 else block)
        _chebyshev(*graph, block, spare, 0.0, 1.0, 1)
        values, rotation, _ = lapack.ssyevd(block.T @ spare, lower=True)
        block = block @ rotation
        errors = spare @ rotation[:, -count:] - block[:, -count:] * values[-count:]
        if np.einsum("ij,ij->j", errors, errors).max() < _TOLERANCE**2:
            return values, block, True
        edge = min(max(float(values[0]), -0.5), 0.999)
    return values, block, False


def _orthonormal(block: Floats) -> Floats:
    """By Cholesky QR. A slight ridge keeps it defined for a block that has lost rank."""
    precise = block.astype(np.float64)
    overlaps = precise.T @ precise
    diagonal = overlaps.reshape(-1)[:: len(overlaps) + 1]
    diagonal += 1e-12 * diagonal + 1e-300
    factor, failed = lapack.dpotrf(overlaps)
    if failed:
        raise np.linalg.LinAlgError("The eigensolver's block is not finite.")
    return np.asarray(precise @ lapack.dtrtri(factor)[0], np.float32)


@bare_kernel
def _chebyshev(
    starts: Ints,
    columns: Ints,
    weights: Floats,
    block: Floats,
    spare: Floats,
    middle: float,
    radius: float,
    degree: int,
) -> None:
    """`T_degree((A - middle) / radius) @ block`, for a block whose width is a multiple of the lanes.

    The two arrays take turns, so an odd degree ends in `spare` and an even one in `block`.
    """
    before, now = spare, block
    for i in range(len(block)):
        for k in range(block.shape[1]):
            before[i, k] = 0
    for order in range(degree):
        gain = np.float32((2 if order else 1) / radius)
        shift = np.float32(middle)
        for i in range(len(block)):
            if block.shape[1] == _LANES:
                _narrow_step(starts, columns, weights, now, before, i, gain, shift)
            else:
                _wide_step(starts, columns, weights, now, before, i, gain, shift)
        before, now = now, before


@inlined
def _narrow_step(
    starts: Ints,
    columns: Ints,
    weights: Floats,
    now: Floats,
    out: Floats,
    i: int,
    gain: Single,
    shift: Single,
) -> None:
    """One row of the recurrence. Eight named sums stay in registers, which a loop over so few would not."""
    a = b = c = d = e = f = g = h = np.float32(0)
    for entry in range(np.uint32(starts[i]), np.uint32(starts[i + 1])):
        w, other = weights[entry], now[np.uint32(columns[entry])]
        a, b, c, d = a + w * other[0], b + w * other[1], c + w * other[2], d + w * other[3]
        e, f, g, h = e + w * other[4], f + w * other[5], g + w * other[6], h + w * other[7]
    for lane, total in enumerate((a, b, c, d, e, f, g, h)):
        out[i, lane] = gain * (total - shift * now[i, lane]) - out[i, lane]


@inlined
def _wide_step(
    starts: Ints,
    columns: Ints,
    weights: Floats,
    now: Floats,
    out: Floats,
    i: int,
    gain: Single,
    shift: Single,
) -> None:
    """The same for longer rows, four neighbours a pass."""
    row, own, end = out[i], now[i], starts[i + 1]
    for k in range(len(row)):
        row[k] = -gain * shift * own[k] - row[k]
    whole = end - (end - starts[i]) % 4
    for e in range(starts[i], whole, 4):
        a, b, c, d = now[columns[e]], now[columns[e + 1]], now[columns[e + 2]], now[columns[e + 3]]
        p, q, r, s = weights[e], weights[e + 1], weights[e + 2], weights[e + 3]
        for k in range(len(row)):
            row[k] += gain * (p * a[k] + q * b[k] + r * c[k] + s * d[k])
    for e in range(whole, end):
        a, p = now[columns[e]], gain * weights[e]
        for k in range(len(row)):
            row[k] += p * a[k]
