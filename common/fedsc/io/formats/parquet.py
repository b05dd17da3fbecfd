"""Apache Parquet."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from fedsc.io.layout.grid import Grid, grid_from_columns
from fedsc.io.limits import require_room
from fedsc.io.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Grid:
    with pq.ParquetFile(path) as file:
        about = file.metadata
        groups = [about.row_group(group) for group in range(about.num_row_groups)]
        cells = sum(group.column(at).num_values for group in groups for at in range(about.num_columns))
        cells = max(cells, about.num_rows * about.num_columns)
        require_room(max(8 * cells, sum(group.total_byte_size for group in groups)), path, options)
        stored = file.read()
    # pandas stores its index last; a CSV would have it first.
    index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
    named = sorted(
        zip(stored.column_names, stored.columns, strict=True), key=lambda pair: pair[0] not in index
    )
    if options.id_column is None and named and named[0][0] in index and not named[0][0].startswith("__"):
        options = options.model_copy(update={"id_column": named[0][0]})
    names: list[str] = []
    columns, labels = [], {}
    for name, column in named:
        if pa.types.is_boolean(column.type):
            labels[len(names)] = column.cast(pa.string()).fill_null("").to_numpy()
        for suffix, values in _plain_columns(column):
            names.append("" if name == "__index_level_0__" else name + suffix)
            columns.append(values)
    return replace(grid_from_columns(names, columns, path, options), labels=labels)


def _plain_columns(column: Any) -> list[tuple[str, NDArray[Any]]]:
    kind = column.type
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind) or pa.types.is_large_list(kind):
        lists = column.combine_chunks()
        numeric = pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
        if numeric and not lists.null_count and len(lists.value_lengths().unique()) == 1:
            vectors = lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), -1)
            return [(f"[{place}]", values) for place, values in enumerate(vectors.T)]
    if pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        return [("", column.cast(pa.float64()).to_numpy())]
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return [("", column.to_numpy())]
    return [("", np.fromiter(column.to_pylist(), object, len(column)))]
