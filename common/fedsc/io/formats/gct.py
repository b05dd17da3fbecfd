"""The Broad Institute's GCT 1.2 and 1.3."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from fedsc.errors import InputError
from fedsc.io.formats.delimited import TABS, records
from fedsc.io.layout.body import Layout
from fedsc.io.layout.grid import Grid, grid_from_layout
from fedsc.io.layout.numbers import NUMBER_LIKE
from fedsc.io.limits import require_room
from fedsc.io.names import places_of
from fedsc.io.options import ReadOptions
from fedsc.io.text import Text
from fedsc.words import counted, quoted

# The headings of the ids, and of GCT 1.2's one annotation.
_LEADING = ({"id", "name"}, {"description"})


def read(path: Path, options: ReadOptions, text: Text) -> Grid:
    filled = (r for r in records(text, options.separator or "\t", path) if any(r[1]))
    head = list(islice(filled, 3))
    sizes = " ".join(head[1][1]).split() if len(head) == 3 else []
    if len(sizes) not in (2, 4) or not all(map(str.isdigit, sizes)):
        raise InputError(f"{path} starts as GCT, but its second line is not its sizes. {TABS}")
    n_features, n_samples, n_details, n_side_rows = (*map(int, sizes), 1, 0)[:4]
    require_room(8 * n_features * n_samples, path, options)
    header = [name.strip() for name in head[2][1]]
    while not header[-1]:
        header.pop()
    side_rows = {
        cells[0]: (cells + [""] * len(header))[: len(header)] for _, cells in islice(filled, n_side_rows)
    }
    layout = Layout(header, len(header), filled, path, options)
    layout.side_rows.update(side_rows)
    grid = grid_from_layout(layout, details=range(min(1 + n_details, len(header))))
    if grid.values.shape != (n_features, 1 + n_details + n_samples):
        raise InputError(
            f"{path} declares {n_features:,} rows of {n_samples:,} samples, and holds {len(grid.values):,} "
            f"of {len(header) - 1 - n_details:,}. Correct its second line, or copy it again if cut short."
        )
    _require_order(grid, 1 + n_details, options)
    return replace(grid, transposed=True, id_column=0, keep=tuple(header[1 + n_details :]))


def _require_order(grid: Grid, first_sample: int, options: ReadOptions) -> None:
    """GCT gives roles by place, so with its columns moved, a sample would name the features."""
    names = [grid.name(column) for column in grid.columns]
    leading = {name.lower() for name in names[:first_sample]}
    absent = {name for spellings in _LEADING if spellings.isdisjoint(leading) for name in spellings}
    wordy = {
        column
        for column, (_, word) in grid.first_word.items()
        if not NUMBER_LIKE.fullmatch(word) and np.isnan(grid.values[:, column]).all()
    } - places_of(names, (*options.drop, options.truth))
    for column in range(first_sample, len(names)):
        if names[column].lower() in absent or column in wordy:
            raise InputError(
                f"{grid.source} is GCT, where the ids and {counted(first_sample - 1, 'column')} of "
                f"annotation come first, and {quoted(names[column])} stands among the samples. Restore the "
                "order of the columns, or delete the first two lines to have it read as a plain table."
            )
