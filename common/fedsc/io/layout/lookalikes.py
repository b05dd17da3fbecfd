"""Features whose values, though not their names, look like ids or labels."""

from collections.abc import Callable, Collection

import numpy as np

from fedsc.arrays import Floats
from fedsc.io.names import name_key
from fedsc.words import listed

_SAMPLE_ROWS, _SAMPLE_CELLS = 1000, 2_000_000
# A column with more values than this is not taken for a label.
_FEW_VALUES = 20


def lookalike_notes(rows: Floats, name: Callable[[int], str], insisted: Collection[str] = ()) -> list[str]:
    size, width = rows.shape
    if size < 8 or width < 3:
        return []
    some = np.array(rows[:: 1 + size // max(8, min(_SAMPLE_ROWS, _SAMPLE_CELLS // width))])
    whole = np.flatnonzero((np.isfinite(some) & (some == np.trunc(some.astype(float)))).all(axis=0))
    # Among counts or codes whole numbers mean little, except at the edges, where ids and labels are put.
    stand_out = len(whole) <= max(2, width // 4)
    usual = np.median([len(np.unique(column)) for column in some.T[:: 1 + width // 50]])
    suspects = []
    for column in (whole if stand_out else np.intersect1d(whole, (0, width - 1))).tolist():
        values = some[:, column].astype(float)
        counts = np.unique(values, return_counts=True)[1]
        ascending = bool((np.diff(values) >= 0).all())
        like_ids = len(counts) == len(values) and (ascending or (stand_out and column == 0))
        balanced = len(counts) < usual and 4 * counts.min() > counts.max()
        like_labels = 1 < len(counts) <= min(_FEW_VALUES, len(values) // 2) and (
            ascending or stand_out or balanced
        )
        if (like_ids or like_labels) and name_key(name(column)) not in insisted:
            suspects.append(name(column))
    if not suspects:
        return []
    return [
        f"Used as features, though their values look like ids or labels: {listed(suspects)}. "
        "Pass --drop or --truth if they are."
    ]
