"""A site's final counts, in a form that it can share."""

from pathlib import Path

import numpy as np

from fedsc.arrays import Ints
from fedsc.io.labels import write_csv


def write_site_counts(path: Path | str, labels: Ints, *, min_count: int = 5) -> None:
    """Write `label,rows` for each label that the site has. Counts below `min_count` read "hidden".

    The site's total may be known, and a small count would follow from it by subtraction. So the smallest
    other counts are hidden too, until the hidden ones are at least two and sum to more than `min_count`.
    """
    found, sizes = np.unique(labels, return_counts=True)
    hidden = sizes < min_count
    for place in np.argsort(sizes, kind="stable"):
        if hidden.any() and (hidden.sum() < 2 or sizes[hidden].sum() <= max(min_count, hidden.sum())):
            hidden[place] = True
    cells = ("hidden" if hide else size for size, hide in zip(sizes.tolist(), hidden, strict=True))
    write_csv(Path(path), ("label", "rows"), zip(found.tolist(), cells, strict=True))
