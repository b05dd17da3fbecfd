"""Many lasso problems over one dictionary, by least-angle regression (Efron et al., 2004)."""

import numpy as np
from scipy import sparse

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.subspace.compiled import bare_kernel, inlined

# An atom this close to the span of the active ones, in units of rounding error, would make their Gram
# matrix singular. It adds nothing to the fit, so it is passed over.
_COLLINEAR = 100
# Rounding can make the path add and drop one atom for ever. A true path is a few times its support.
_STEPS_PER_ATOM = 16


def lasso(
    gram: Floats,
    correlations: Floats,
    penalties: Floats,
    *,
    max_atoms: int,
    barred: Ints | None = None,
    positive: bool = False,
    relative: bool = False,
) -> Sparse:
    """Minimise `|y - D c|^2 / 2 + penalty |c|_1` for each target `y`. Returns targets x atoms.

    `gram` is `D^T D`, and `correlations` has a row `D^T y` for each target. Target `t` may not use the
    atoms from `barred[t, 0]` up to `barred[t, 1]`. A path stops where it would need more than `max_atoms`
    atoms; its answer is then the exact one for a larger penalty. A `relative` penalty is a share of the
    target's largest correlation with an atom that it may use.
    """
    targets, atoms = correlations.shape
    if gram.shape != (atoms, atoms) or penalties.shape != (targets,):
        raise ValueError("gram must be atoms x atoms, with one penalty for each row of correlations")
    if barred is None:
        barred = np.zeros((targets, 2), np.int64)
    width = max(1, min(max_atoms, atoms))
    support = np.zeros((targets, width), np.int32)
    values = np.zeros((targets, width))
    if atoms:
        _solve_all(
            np.ascontiguousarray(gram),
            np.ascontiguousarray(correlations, gram.dtype),
            np.ascontiguousarray(penalties, np.float64),
            np.ascontiguousarray(barred, np.int64),
            positive,
            relative,
            _COLLINEAR * float(np.finfo(gram.dtype).eps),
            support,
            values,
            np.zeros((5, atoms), gram.dtype),
            np.zeros((width + 2, width)),
        )
    used = values != 0
    starts = np.concatenate([[0], np.cumsum(used.sum(axis=1))]).astype(np.int32)
    return sparse.csr_array((values[used], support[used], starts), shape=(targets, atoms))


@bare_kernel
def _solve_all(
    gram: Floats,
    correlations: Floats,
    penalties: Floats,
    barred: Ints,
    positive: bool,
    relative: bool,
    collinear: float,
    support: Ints,
    values: Floats,
    by_atom: Floats,
    by_active: Floats,
) -> None:
    atoms, width = len(gram), support.shape[1]
    residual = by_atom[0]  # each atom's correlation with what is left of the target
    slope, slope_before = by_atom[1], by_atom[2]  # how fast that falls as the penalty does
    urgency, free = by_atom[3], by_atom[4]
    factor = by_active[:width]  # Cholesky factor of the active atoms' Gram matrix
    signs, direction = by_active[width], by_active[width + 1]
    real = gram.dtype.type
    below = real(0 if positive else 1)

    for t in range(len(correlations)):
        active, code = support[t], values[t]
        free[:] = 1
        free[barred[t, 0] : barred[t, 1]] = 0
        for j in range(atoms):
            residual[j] = correlations[t, j]
            urgency[j] = free[j] * max(residual[j], -below * residual[j])
        entering = _argmax(urgency)
        level = float(urgency[entering])
        penalty = penalties[t] * level if relative else penalties[t]
        size, owed = 0, real(0)  # the residual is brought up to date in the pass that next reads it
        for _ in range(_STEPS_PER_ATOM * (width + 1)):
            if level <= penalty or (entering >= 0 and size == width):
                break
            if entering >= 0:
                free[entering] = 0
                active[size], code[size], signs[size] = (
                    entering,
                    0.0,
                    np.sign(residual[entering] - owed * slope_before[entering]),
                )
                if _extend(factor, gram, active, size, collinear):
                    size += 1
            _back_solve(factor, signs, size, direction)
            _combine(gram, active, direction, size, slope)

            # Urgency is 1 / (the step at which an atom's correlation meets the level). An atom that is
            # moving away from the level, as one just dropped is, has none.
            top, one, zero, tiny = real(level), real(1), real(0), real(1e-30)
            for j in range(atoms):
                left = residual[j] - owed * slope_before[j]
                residual[j] = left
                # Of the two levels, + and -, the one on whose side the correlation would end is met first.
                side = one if positive or left - top * slope[j] >= zero else -one
                urgency[j] = free[j] * max((one - side * slope[j]) / max(top - side * left, tiny), zero)
            entering, leaving, step = _argmax(urgency), -1, level - penalty
            if urgency[entering] * step > 1:
                step = 1 / float(urgency[entering])
            else:
                entering = -1
            for k in range(size):
                if signs[k] * direction[k] < 0 and -code[k] / direction[k] < step:
                    step, leaving, entering = -code[k] / direction[k], k, -1

            for k in range(size):
                code[k] += step * direction[k]
            owed, slope, slope_before = real(step), slope_before, slope
            level -= step
            if leaving >= 0:
                size -= 1
                for k in range(leaving, size):
                    active[k], code[k], signs[k] = active[k + 1], code[k + 1], signs[k + 1]
                    _extend(factor, gram, active, k, 0.0)
                code[size] = 0.0
                # The span has shrunk, so atoms that were passed over as collinear may count again.
                free[:] = 1
                free[barred[t, 0] : barred[t, 1]] = 0
                for k in range(size):
                    free[active[k]] = 0
            elif entering < 0:
                break


@inlined
def _argmax(values: Floats) -> int:
    """For values that are not negative. The bits of float32 then order as integers do, which vectorises."""
    bits = values.view(np.int32)
    best = place = np.int32(0)
    if len(bits) != len(values):
        for j in range(len(values)):
            place = np.int32(j) if values[j] > values[place] else place
        return int(place)
    for j in range(len(bits)):
        best = np.int32(max(best, bits[j]))
    for j in range(len(bits)):
        place = np.int32(max(place, np.int32(j) if bits[j] == best else np.int32(0)))
    return int(place)


@inlined
def _extend(factor: Floats, gram: Floats, active: Ints, size: int, collinear: float) -> bool:
    """Add `active[size]` to the Cholesky factor, unless it lies in the span of those before it."""
    atom = active[size]
    left = float(gram[atom, atom])
    for k in range(size):
        value = float(gram[atom, active[k]])
        for m in range(k):
            value -= factor[k, m] * factor[size, m]
        factor[size, k] = value * factor[k, k]
        left -= factor[size, k] ** 2
    factor[size, size] = 1 / np.sqrt(max(left, 1e-300))  # the diagonal is kept inverted
    return bool(left > collinear * gram[atom, atom])


@inlined
def _back_solve(factor: Floats, right: Floats, size: int, out: Floats) -> None:
    for k in range(size):
        value = right[k]
        for m in range(k):
            value -= factor[k, m] * out[m]
        out[k] = value * factor[k, k]
    for k in range(size - 1, -1, -1):
        out[k] *= factor[k, k]
        for m in range(k):
            out[m] -= factor[k, m] * out[k]


@inlined
def _combine(gram: Floats, active: Ints, weights: Floats, size: int, out: Floats) -> None:
    """`weights @ gram[active]`, four rows a pass."""
    real = gram.dtype.type
    out[:] = 0
    whole = size - size % 4
    for k in range(0, whole, 4):
        a, b, c, d = gram[active[k]], gram[active[k + 1]], gram[active[k + 2]], gram[active[k + 3]]
        p, q, r, s = real(weights[k]), real(weights[k + 1]), real(weights[k + 2]), real(weights[k + 3])
        for j in range(len(out)):
            out[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for k in range(whole, size):
        a, p = gram[active[k]], real(weights[k])
        for j in range(len(out)):
            out[j] += p * a[j]
