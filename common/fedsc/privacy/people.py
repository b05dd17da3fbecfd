"""Counting people, and not their biopsies, cells or repeated rows."""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Rows, dense
from fedsc.errors import InputError
from fedsc.federated.rows import directions

_BLOCK_CELLS = 1 << 20


def numbered(people: Ints, n_rows: int) -> Ints:
    if len(people) != n_rows:
        raise InputError(f"There are {n_rows} rows and {len(people)} people. Name one person for each row.")
    return np.unique(people, return_inverse=True)[1]


def one_row_each(people: Ints, rng: Generator) -> Ints:
    """A random row of each person, in the order of the rows."""
    order = rng.permutation(len(people))
    return np.sort(order[np.unique(people[order], return_index=True)[1]])


def unit_blocks(rows: Rows) -> Iterator[tuple[slice, Floats]]:
    """All rows, dense and at unit length, a few at a time."""
    size = max(1, _BLOCK_CELLS // rows.shape[1])
    for start in range(0, rows.shape[0], size):
        block = slice(start, start + size)
        yield block, dense(directions(rows[block]))


def weights_of(rows: Rows, people: Ints | None) -> Floats:
    """Each person's rows share a weight of 1. Without people, exact copies of a row count as one row.

    A zero row weighs nothing. Adding a person changes no other's weights; adding a copy changes no sum.
    """
    weights, seen = np.zeros(rows.shape[0]), set()
    for block, points in unit_blocks(rows):
        weights[block] = points.any(axis=1)
        if people is None:
            for place, point in enumerate(points, block.start):
                mark = hashlib.sha256(point.tobytes()).digest()
                weights[place] *= mark not in seen
                seen.add(mark)
    return weights if people is None else weights / np.maximum(np.bincount(people, weights), 1)[people]
