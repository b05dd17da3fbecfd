"""NumPy's .npy, mapped into memory and read as it is needed."""

import math
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from fedsc.errors import InputError
from fedsc.io.layout.arrays import array_table
from fedsc.io.options import ReadOptions
from fedsc.io.table import Table


def read(path: Path, options: ReadOptions) -> Table:
    with path.open("rb") as file:
        if checked_dtype(file, path.stat().st_size, path).hasobject:
            raise InputError(f"{path} holds pickled objects, which can run code. Save a numeric array.")
    return array_table(np.load(path, mmap_mode="r", allow_pickle=False), {}, path, options)


def checked_dtype(file: IO[bytes], size: int, source: object) -> np.dtype[Any]:
    """The array's type, once its header is known to claim no more than the file holds."""
    old = npy_format.read_magic(file) == (1, 0)
    shape, _, dtype = (npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0)(file)
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > size - file.tell():
        raise InputError(
            f"{source} claims {math.prod(shape):,} cells but holds only {size:,} bytes. "
            "It is damaged or cut short: copy or save it again."
        )
    return dtype
