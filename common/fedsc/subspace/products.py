"""Multiplying sparse points by a few dense columns, about three times as fast as SciPy does."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from fedsc.arrays import Floats, Ints, Rows, sliceable
from fedsc.subspace.compiled import bare_kernel

#: Columns are taken this many at a time, so that their sums fit in registers.
LANES = 32
_CACHE_LINE = 64


def product(points: Rows, columns: Floats) -> Floats:
    """`points @ columns`. For sparse points it is in float32."""
    if not sparse.issparse(points):
        return np.asarray(points @ columns)
    points = sliceable(points)
    starts, places = points.indptr.astype(np.int64), points.indices.astype(np.int32, copy=False)
    values = points.data.astype(np.float32, copy=False)
    found = np.empty((points.shape[0], columns.shape[1]), np.float32)
    panel, sums = _aligned(points.shape[1]), _aligned(points.shape[0])
    for first in range(0, columns.shape[1], LANES):
        some = columns[:, first : first + LANES]
        panel[:, : some.shape[1]] = some
        _multiply(starts, np.ascontiguousarray(places), np.ascontiguousarray(values), panel, sums)
        found[:, first : first + LANES] = sums[:, : some.shape[1]]
    return found


def _aligned(rows: int) -> Floats:
    """Zeros, in rows that start on cache lines. Other rows would each touch one line more."""
    room = np.zeros(rows * LANES + _CACHE_LINE, np.float32)
    first = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[first : first + rows * LANES].reshape(rows, LANES)


@bare_kernel
def _multiply(starts: Ints, places: Ints, values: Floats, panel: Floats, sums: Floats) -> None:
    for i in range(len(sums)):
        _weighted_sum(places, values, panel, sums[i], starts[i], starts[i + 1])


def _emit_weighted_sum(context: Any, builder: Any, signature: Any, given: Any) -> None:
    """`total = values[start:end] @ panel[places[start:end]]`, with each row as one of LLVM's vectors.

    From a loop in Python, numba would store the sums and load them again at every step.
    """
    places, values, panel, total = (
        context.make_array(kind)(context, builder, array).data
        for kind, array in zip(signature.args[:4], given[:4], strict=True)
    )
    row, lane = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
    panel, total = (builder.bitcast(each, row.as_pointer()) for each in (panel, total))
    sums = cgutils.alloca_once_value(builder, row(None))
    with cgutils.for_range(builder, start=given[4], count=given[5]) as entry:
        place, value = (builder.load(builder.gep(each, [entry.index])) for each in (places, values))
        in_first_lane = builder.insert_element(row(None), value, lane(0))
        weight = builder.shuffle_vector(in_first_lane, row(None), ir.VectorType(lane, LANES)(None))
        term = builder.fmul(weight, builder.load(builder.gep(panel, [place]), align=4), flags=["contract"])
        builder.store(builder.fadd(builder.load(sums), term, flags=["contract"]), sums)
    builder.store(builder.load(sums), total, align=4)


_weighted_sum = intrinsic(
    lambda _, places, values, panel, total, start, end: (
        numba.void(places, values, panel, total, start, end),
        _emit_weighted_sum,
    )
)
