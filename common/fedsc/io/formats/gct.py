"""The Broad Institute's GCT 1.2 and 1.3."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

from fedsc.errors import InputError
from fedsc.io.formats.delimited import TABS, records
from fedsc.io.layout.body import Layout
from fedsc.io.layout.grid import Grid, grid_from_layout
from fedsc.io.layout.numbers import NumberReader
from fedsc.io.limits import require_room
from fedsc.io.options import ReadOptions
from fedsc.io.text import Text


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
    details, keep = header[1 : 1 + n_details], tuple(header[1 + n_details :])
    verbatim = options.changed(drop=(*options.drop, *details))
    grid = grid_from_layout(layout, verbatim, NumberReader(options))
    if grid.values.shape != (n_features, 1 + n_details + n_samples):
        raise InputError(
            f"{path} declares {n_features:,} rows of {n_samples:,} samples, and holds {len(grid.values):,} "
            f"of {len(header) - 1 - n_details:,}. Correct its second line, or copy it again if cut short."
        )
    described = dict.fromkeys(range(1 + n_details), "detail")
    return replace(grid, transposed=True, id_column=0, details=described, keep=keep)
