"""NumPy's .npy. A private copy is mapped into memory, and read as it is needed."""

import math
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from fedsc.errors import FedSCError, InputError
from fedsc.io.layout.arrays import array_table
from fedsc.io.options import ReadOptions
from fedsc.io.table import Table
from fedsc.storage.faults import is_disk_full
from fedsc.storage.stamps import require_unchanged, stamp_of


def read(path: Path, options: ReadOptions) -> Table:
    """A map of the file itself would change with it, and end the process if the file were cut short."""
    stamp = stamp_of(path)
    with path.open("rb") as file, tempfile.TemporaryFile() as copy:
        shape, by_column, dtype = _checked_header(file, path.stat().st_size, path)
        if dtype.hasobject:
            raise InputError(f"{path} holds pickled objects, which can run code. Save a numeric array.")
        try:
            shutil.copyfileobj(file, copy, 1 << 20)
            copy.write(b"\0")  # An empty file cannot be mapped.
            copy.flush()
        except OSError as error:
            if not is_disk_full(error):
                raise
            raise FedSCError(
                f"{tempfile.gettempdir()} has no room for a working copy of {path}. Free some space, or set "
                "TMPDIR to a larger folder."
            ) from None
        require_unchanged(path, stamp)
        rows = np.memmap(copy, dtype, "r", shape=shape, order="F" if by_column else "C")
    return array_table(rows, {}, path, options)


def checked_dtype(file: IO[bytes], size: int, source: object) -> np.dtype[Any]:
    """The array's type, once its header is known to claim no more than the file holds."""
    return _checked_header(file, size, source)[2]


def _checked_header(
    file: IO[bytes], size: int, source: object
) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    old = npy_format.read_magic(file) == (1, 0)
    read_header = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > size - file.tell():
        raise InputError(
            f"{source} claims {math.prod(shape):,} cells but holds only {size:,} bytes. "
            "It is damaged or cut short: copy or save it again."
        )
    return shape, by_column, dtype
