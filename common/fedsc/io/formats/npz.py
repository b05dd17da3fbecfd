"""NumPy's .npz: the array `X`, or a sparse matrix as `scipy.sparse.save_npz` writes it."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np

from fedsc.errors import InputError
from fedsc.io.formats.npy import checked_dtype
from fedsc.io.layout.arrays import array_table
from fedsc.io.limits import require_room_to_unzip, require_shape
from fedsc.io.options import ReadOptions
from fedsc.io.table import Table
from fedsc.words import listed

_SPARSE_PARTS = {
    "format",
    "shape",
    "data",
    "indices",
    "indptr",
    "row",
    "col",
    "coords",
    "offsets",
    "_is_array",
}


def read(path: Path, options: ReadOptions) -> Table:
    require_room_to_unzip(path, options)
    pickled = []
    with ZipFile(path) as archive:
        for entry in archive.infolist():
            with archive.open(entry) as member:
                if checked_dtype(member, entry.file_size, path).hasobject:
                    pickled.append(entry.filename.removesuffix(".npy"))
    name = options.matrix or "X"
    with np.load(path, allow_pickle=False) as arrays:
        if name in pickled:
            raise InputError(
                f"{path}: {name} holds pickled objects, which can run code. Save a numeric array."
            )
        if name in arrays:
            rows, used = arrays[name], {name}
        elif {"format", "shape", "data"} <= set(arrays):
            from scipy import sparse

            height, width = arrays["shape"].tolist()
            require_shape(height, width, path, options)
            rows, used = sparse.load_npz(path), _SPARSE_PARTS
        else:
            raise InputError(
                f"{path} has no array {name}, only {listed(arrays)}. Name the rows X, or pass --matrix."
            )
        others = {key: arrays[key] for key in arrays if key not in used and key not in pickled}
    table = array_table(rows, others, path, options)
    if pickled:
        return table.noting(
            f"Not opened, since they are pickles: {listed(pickled)}. Save text with dtype=str."
        )
    return table
