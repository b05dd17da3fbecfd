"""A table from bare arrays, as NumPy, MATLAB and HDF5 files hold them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsc.arrays import Rows
from fedsc.errors import InputError
from fedsc.io.options import ReadOptions
from fedsc.io.table import RowNumbers, Table
from fedsc.words import listed

_FEATURE_NAMES = ("features", "feature_names", "genes", "gene_names", "columns", "var_names")
_LABELS = ("y", "gnd", "gt", "label", "labels", "target", "truth")
_ROW_NAMES = ("ids", "id", "row_names", "sample_ids", "samples", "obs_names")


def array_table(
    rows: Rows, others: Mapping[str, NDArray[Any]], source: object, options: ReadOptions
) -> Table:
    """`others` may name the rows and the features, or annotate the rows. They are never features."""
    if rows.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {rows.dtype} values, not real numbers. Save a numeric matrix.")
    image_shape = None
    if rows.ndim == 3 and min(rows.shape[1:]) >= 8:
        image_shape, rows = rows.shape[1:], rows.reshape(rows.shape[0], rows.shape[1] * rows.shape[2])
    if rows.ndim != 2:
        raise InputError(
            f"{source} holds a {rows.ndim}-D array ({' x '.join(map(str, rows.shape))}), not a table. "
            "Save a 2-D array of rows x features."
        )
    transposed = options.features_in == "rows"
    if not isinstance(rows, np.ndarray):
        rows = checked_csr(rows)
        rows = rows.T.tocsr() if transposed else rows
    elif transposed:
        rows = rows.T
    # An .npz of flattened images may give their height and width.
    stated = others.get("shape", np.empty(0))
    if (
        stated.shape == (2,)
        and stated.dtype.kind in "iu"
        and stated.min() > 1
        and stated.prod() == rows.shape[1]
    ):
        image_shape = (int(stated[0]), int(stated[1]))
    vectors = {name: array.ravel() for name, array in others.items() if array.size == max(array.shape or [0])}
    features = _take_names(vectors, _FEATURE_NAMES, rows.shape[1])
    ids = None if options.id_column else _take_names(vectors, _ROW_NAMES, rows.shape[0])
    annotations = {name: values for name, values in vectors.items() if len(values) == rows.shape[0]}
    table = Table(
        rows=rows,
        ids=ids or RowNumbers(rows.shape[0]),
        features=features,
        annotations=annotations,
        image_shape=image_shape,
        transposed=transposed,
    )
    if image_shape:
        table = table.noting(f"Each row is read as an image of {image_shape[0]} x {image_shape[1]} pixels.")
    if annotations:
        return table.noting(f"Not features: {listed(annotations)}.")
    # Labels that fit the columns, and none that fit the rows, suggest a matrix stored the other way round.
    doubtful = any(
        len(v) == rows.shape[1] and v.dtype.kind in "iuf" and n.lower() in _LABELS for n, v in vectors.items()
    )
    return replace(table, transposed=None) if doubtful and options.features_in is None else table


def checked_csr(matrix: Rows) -> Rows:
    """Indices out of range would crash compiled code, so they are checked before anything uses them."""
    from scipy import sparse

    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    rows = sparse.csr_array(matrix)
    rows.sum_duplicates()
    return rows.astype(np.float32) if rows.dtype.kind == "b" else rows


def texts(values: Any) -> tuple[str, ...]:
    return tuple((v.decode(errors="replace") if isinstance(v, bytes) else str(v)).strip() for v in values)


def _take_names(vectors: dict[str, NDArray[Any]], keys: tuple[str, ...], size: int) -> tuple[str, ...] | None:
    for name in vectors:
        if name.lower() in keys and len(vectors[name]) == size:
            return texts(vectors.pop(name).tolist())
    return None
