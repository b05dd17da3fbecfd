"""Counting people, and not their biopsies, cells or repeated rows."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints
from fedsc.errors import InputError


def numbered(people: Ints, n_rows: int) -> Ints:
    if len(people) != n_rows:
        raise InputError(f"There are {n_rows} rows and {len(people)} people. Name one person for each row.")
    return np.unique(people, return_inverse=True)[1]


def one_row_each(people: Ints, rng: Generator) -> Ints:
    """A random row of each person, in the order of the rows."""
    order = rng.permutation(len(people))
    return np.sort(order[np.unique(people[order], return_index=True)[1]])


def weights_of(unit_blocks: Iterable[tuple[slice, Floats]], n_rows: int, people: Ints | None) -> Floats:
    """Each person's rows share a weight of 1. Without people, exact copies of a row count as one row.

    A zero row weighs nothing. Adding a person changes no other's weights; adding a copy changes no sum.
    """
    weights, seen = np.zeros(n_rows), set()
    for block, points in unit_blocks:
        weights[block] = points.any(axis=1)
        if people is None:
            for place, point in enumerate(points, block.start):
                mark = hashlib.sha256(point.tobytes()).digest()
                weights[place] *= mark not in seen
                seen.add(mark)
    return weights if people is None else weights / np.maximum(np.bincount(people, weights), 1)[people]
