"""MATLAB's .mat: version 5 through SciPy, and 7.3, which is HDF5."""

import math
import struct
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import io, sparse

from fedsc.errors import InputError
from fedsc.io.formats.hdf5 import load
from fedsc.io.layout.arrays import array_table
from fedsc.io.limits import require_room, require_shape
from fedsc.io.options import ReadOptions
from fedsc.io.table import Table
from fedsc.words import listed, quoted

_NUMERIC = {
    "double",
    "single",
    "logical",
    "sparse",
    *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)),
}
_USUAL_NAMES = ("X", "x", "fea", "data")
_COMPRESSED = 15
#: Each variable's shape and class.
_Directory = dict[str, tuple[tuple[int, ...], str]]


def read(path: Path, options: ReadOptions) -> Table:
    if not h5py.is_hdf5(path):
        require_room(_unpacked_size(path), path, options)
        directory = {name: (shape, kind) for name, shape, kind in io.whosmat(path, appendmat=False)}
        return _table(directory, lambda name: _load_v5(path, name), path, options)
    with h5py.File(path, "r") as file:
        directory = {name: _describe(node) for name, node in file.items() if not name.startswith("#")}
        return _table(directory, lambda name: _load_v73(file[name], options), path, options)


def _table(directory: _Directory, fetch: Callable[[str], Any], path: Path, options: ReadOptions) -> Table:
    matrices = [
        name for name, (shape, kind) in directory.items() if kind in _NUMERIC and sorted(shape)[-2] > 1
    ]
    # Under noise, the choice must not turn on whether a variable has a second row.
    usual = [name for name in _USUAL_NAMES if name in (directory if options.noised else matrices)]
    name = options.matrix or next(iter(usual or (matrices if len(matrices) == 1 else [])), None)
    if name is None or name not in directory or directory[name][1] not in _NUMERIC:
        found = listed(
            f"{key}: {' x '.join(map(str, shape))} {kind}" for key, (shape, kind) in directory.items()
        )
        cure = (
            "Pass --matrix NAME to choose one."
            if matrices
            else "Save a numeric matrix, outside any cell or struct."
        )
        raise InputError(f"{path} has no one matrix to read. It holds {found or 'nothing'}. {cure}")
    shape = directory[name][0]
    if len(shape) != 2:
        raise InputError(
            f"{path}: {quoted(name)} is a {len(shape)}-D array ({' x '.join(map(str, shape))}), not a table. "
            f"In MATLAB, save one slice as rows x features, such as X = {name}(:,:,1)'."
        )
    require_shape(max(shape), min(shape), path, options)
    others = {
        key: fetch(key)
        for key, (size, kind) in directory.items()
        if key != name and kind in {*_NUMERIC, "cell"} - {"sparse"} and math.prod(size) == max(size) in shape
    }
    table = array_table(
        fetch(name), {k: v for k, v in others.items() if isinstance(v, np.ndarray)}, path, options
    )
    return replace(table, notes=(f"Read the variable {quoted(name)}.", *table.notes))


def _unpacked_size(path: Path) -> int:
    """The sum of the sizes that the variables declare, read from the first bytes of each."""
    total = 0
    with path.open("rb") as file:
        order = "<" if file.read(128)[126:] == b"IM" else ">"
        while len(tag := file.read(8)) == 8:
            kind, size = struct.unpack(order + "II", tag)
            end = file.tell() + size
            if kind == _COMPRESSED:
                size = struct.unpack(order + "II", zlib.decompressobj().decompress(file.read(1024), 8))[1]
            total += size
            file.seek(end)
    return total


def _load_v5(path: Path, name: str) -> Any:
    value = io.loadmat(path, appendmat=False, variable_names=[name], spmatrix=False)[name]
    if isinstance(value, np.ndarray) and value.dtype == object:
        if not all(isinstance(cell, np.ndarray) and cell.dtype.kind == "U" for cell in value.flat):
            return None
        return np.array(["".join(cell.ravel().tolist()) for cell in value.flat])
    return value


def _describe(node: Any) -> tuple[tuple[int, ...], str]:
    if "MATLAB_sparse" in node.attrs:
        return (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1), "sparse"
    kind = node.attrs.get("MATLAB_class", b"")
    shape = node.shape[::-1] if isinstance(node, h5py.Dataset) and node.ndim > 1 else (1, 1)
    return shape, kind.decode() if isinstance(kind, bytes) else str(kind)


def _load_v73(node: Any, options: ReadOptions) -> Any:
    shape, kind = _describe(node)
    if kind == "sparse":
        return sparse.csc_array(tuple(load(node[part], options) for part in ("data", "ir", "jc")), shape)
    values = load(node, options)
    if kind != "cell":
        return values.T
    cells = [node.file[reference] for reference in values.flat]
    if any(_describe(cell)[1] != "char" for cell in cells):
        return None
    return np.array([load(cell, options).astype("<u2").tobytes().decode("utf-16-le") for cell in cells])
