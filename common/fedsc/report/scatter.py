"""Drawing the joint map: its points in one frame for all, and a number for each cluster that hides none."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedsc.arrays import Floats, Ints

WIDTH, HEIGHT = 660, 500
#: Of the disc that holds a cluster's number.
DISC = 10
# A number may stand this far from its cluster, in steps of a disc, and in this many directions.
_REACH, _DIRECTIONS = 8, 16
# A number moves a step away rather than cover this share of a cluster.
_STEP_COST = 0.04


@dataclass(frozen=True)
class Number:
    label: int
    #: Where it stands, and the point of its cluster that it belongs to.
    place: tuple[float, float]
    anchor: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Scatter:
    #: Points x 2, within WIDTH x HEIGHT.
    places: Floats
    labels: Ints
    radius: float
    numbers: list[Number]
    #: The label and the place of each cluster that has no point here.
    elsewhere: list[tuple[int, float, float]]


def scatter(coordinates: Floats, labels: Ints, elsewhere: Mapping[int, Floats] | None = None) -> Scatter:
    """`coordinates` are in the unit square, as are the centres of the clusters that are `elsewhere`."""
    places, radius = _framed(coordinates), float(np.clip(70 / len(labels) ** 0.5, 2, 4.5))
    framed = {label: _framed(centre).tolist() for label, centre in (elsewhere or {}).items()}
    absent = [(label, x, y) for label, (x, y) in framed.items()]
    return Scatter(places, labels, radius, _numbers(places, labels, radius), absent)


def _framed(coordinates: Floats) -> Floats:
    return np.asarray(coordinates * [WIDTH, -HEIGHT] + [0, HEIGHT])


def _numbers(places: Floats, labels: Ints, radius: float) -> list[Number]:
    """The smallest clusters choose first, since their numbers most need to be near."""
    from scipy.spatial.distance import cdist

    found, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    steps = np.repeat(np.arange(_REACH), _DIRECTIONS)
    moves = DISC * steps[:, None] * np.tile(np.column_stack([np.sin(angles), -np.cos(angles)]), (_REACH, 1))
    numbers: list[Number] = []
    for cluster in np.argsort(sizes, kind="stable"):
        if found[cluster] < 0:
            continue
        members = places[own == cluster]
        anchor = members[np.linalg.norm(members - np.median(members, axis=0), axis=1).argmin()]
        spots = np.clip(anchor + moves, DISC + 1, [WIDTH - DISC - 1, HEIGHT - DISC - 1])
        costs = _STEP_COST * steps + (cdist(spots, places) < DISC + radius) @ (1 / sizes[own])
        if numbers:
            costs += 10 * (cdist(spots, [number.place for number in numbers]) < 2 * DISC + 1).sum(axis=1)
        numbers.append(Number(int(found[cluster]), tuple(spots[costs.argmin()]), tuple(anchor)))
    return numbers
