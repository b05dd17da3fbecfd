"""pandas frames, read through their own methods so that pandas is no dependency."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsc.io.options import DEFAULTS, ReadOptions
from fedsc.io.reading import finished
from fedsc.io.table import RowNumbers, Table

_SOURCE = "the frame"


def from_frame(frame: Any, options: ReadOptions = DEFAULTS) -> Table:
    """The frame's columns get roles as a file's do. Its index gives the ids, unless it only counts."""
    return frame_table(frame, options, gaps=False)


def frame_table(frame: Any, options: ReadOptions, *, gaps: bool) -> Table:
    from fedsc.io.layout.assembly import table_from_grid
    from fedsc.io.layout.grid import grid_from_columns

    names = [str(name) for name in frame.columns]
    counting = type(frame.index).__name__ == "RangeIndex" and frame.index.start == 0 and frame.index.step == 1
    ids = RowNumbers(len(frame)) if counting else [str(name) for name in frame.index]
    if names and all(
        type(dtype).__name__ == "SparseDtype" and dtype.fill_value == 0 for dtype in frame.dtypes
    ):
        from fedsc.io.layout.arrays import checked_csr

        table = Table(rows=checked_csr(frame.sparse.to_coo()), ids=ids, features=tuple(names))
    else:
        columns = [_values(column) for _, column in frame.items()]
        if options.features_in == "rows" and not counting:
            names, columns, counting = ["", *names], [np.array(ids, object), *columns], True
        grid = grid_from_columns(names, columns, _SOURCE, options)
        for place, (_, column) in enumerate(frame.items(), len(columns) - frame.shape[1]):
            if column.dtype.kind == "b" or (column.dtype.name == "category" and not grid.words[place]):
                grid.labels[place] = np.where(column.isna(), "", column.astype(str)).astype(object)
        table = table_from_grid(replace(grid, transposed=False), options)
        if not counting and options.id_column is None:
            table = replace(table, ids=ids)
    return finished(replace(table, source=_SOURCE, options=options), gaps)


def _values(column: Any) -> NDArray[Any]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column)
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    return np.where(column.isna(), "", column.astype(object))
