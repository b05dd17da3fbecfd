"""Reading HDF5 datasets within the limits. A dataset of any size may be declared in a few bytes."""

import math
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fedsc.errors import InputError
from fedsc.io.layout.arrays import texts
from fedsc.io.limits import require_room
from fedsc.io.options import ReadOptions


def load(dataset: Any, options: ReadOptions) -> NDArray[Any]:
    source = f"{dataset.file.filename} ({dataset.name})"
    if not isinstance(dataset, h5py.Dataset):
        raise InputError(f"{source} is a group where an array should be. Save the file again.")
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{source} keeps its values in other files. Save it as one file.")
    require_room(math.prod(dataset.shape) * dataset.dtype.itemsize, source, options)
    values: NDArray[Any] = dataset[...]
    return values


def decoded(values: NDArray[Any]) -> NDArray[Any]:
    return np.array(texts(values), object) if values.dtype.kind in "SO" else values
