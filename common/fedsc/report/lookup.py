"""The rows that a site's report shows: those on its map, and those that a reader can look up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsc.arrays import Ints
from fedsc.federated.values import Labelling

# More points make a slower map and no clearer one.
MOST_POINTS = 1500
# The map keeps this many rows of a rare cluster, which a random draw would miss.
_LEAST_POINTS = 10
# A browser opens a page with this many rows, or this much text in their ids, in a few seconds.
MOST_ROWS, _MOST_CHARACTERS = 1_000_000, 40_000_000
# As in the labels file.
_CONFIDENCE_STEPS = 10_000


def mapped_rows(labels: Ints, most: int = MOST_POINTS) -> Ints:
    """A random draw, in which every cluster shows. A row with no cluster has no place."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))
    if len(order) > most:
        grouped = np.argsort(labels[order], kind="stable")
        sizes = np.bincount(labels[order])
        ranks = np.empty(len(order), int)
        ranks[grouped] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        order = order[np.argsort(np.minimum(ranks, _LEAST_POINTS), kind="stable")[:most]]
    return np.sort(order)


def least_certain_first(labelling: Labelling) -> Ints:
    """Rows with no cluster come last: nothing about them is in doubt."""
    return np.argsort(np.where(labelling.labels < 0, np.inf, labelling.confidence), kind="stable")


def listed_rows(ids: Sequence[str], doubtful: Ints, mapped: Ints) -> Ints:
    """All rows or, if they are too many, those on the map and the least certain. In the file's order."""
    length = float(np.mean([len(ids[row]) for row in doubtful[:: len(doubtful) // 1000 + 1].tolist()]))
    kept = np.zeros(len(doubtful), bool)
    kept[doubtful[: min(MOST_ROWS, int(_MOST_CHARACTERS / max(length, 1)))]] = kept[mapped] = True
    return np.flatnonzero(kept)


def columns_of(
    rows: Ints, ids: Sequence[str], labelling: Labelling, classes: NDArray[Any] | None
) -> dict[str, Any]:
    """What the page's script reads."""
    columns = {
        "ids": list(ids) if len(rows) == len(ids) else [ids[row] for row in rows.tolist()],
        "labels": labelling.labels[rows].tolist(),
        "confidence": np.rint(labelling.confidence[rows] * _CONFIDENCE_STEPS).astype(int).tolist(),
        "steps": _CONFIDENCE_STEPS,
        "unknown": [] if labelling.unknown is None else np.flatnonzero(labelling.unknown[rows]).tolist(),
    }
    if classes is not None:
        names, codes = np.unique(classes[rows].astype(str), return_inverse=True)
        columns |= {"classNames": names.tolist(), "classes": codes.tolist()}
    return columns
