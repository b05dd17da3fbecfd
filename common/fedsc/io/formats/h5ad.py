"""AnnData's .h5ad."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fedsc.arrays import Rows
from fedsc.errors import InputError
from fedsc.io.formats.hdf5 import decoded, load
from fedsc.io.layout.arrays import array_table, texts
from fedsc.io.limits import require_shape
from fedsc.io.options import ReadOptions
from fedsc.io.table import Table
from fedsc.words import listed, quoted

_ALIASES = ("gene_ids", "gene_id", "feature_name", "gene_symbols", "gene_name", "gene_symbol", "ensembl_id")


def read(path: Path, options: ReadOptions) -> Table:
    with h5py.File(path, "r") as file:
        places = {"X": "X", "raw": "raw/X" if "raw" in file else "raw.X"}
        places |= {name: f"{part}/{name}" for part in ("obsm", "layers") for name in _members(file, part)}
        places = {name: place for name, place in places.items() if place in file}
        name = options.matrix or "X"
        if name not in places:
            raise InputError(
                f"{path} has no matrix {quoted(name)}. Pass --matrix with one of {listed(places)}."
            )
        place = places.pop(name)
        table = array_table(_matrix(file[place], path, options), {}, path, options)
        ids, annotations = _frame(file["obs"], options)
        table = replace(table, ids=ids, annotations=annotations)
        if not place.startswith("obsm"):
            features, details = _frame(file[place[:-1] + "var" if name == "raw" else "var"], options)
            aliases = next((texts(details[key]) for key in _ALIASES if key in details), None)
            table = replace(table, features=features, aliases=aliases)
    if options.id_column is not None:
        table = replace(table, ids=texts(table.column(options.id_column)))
    if places:
        table = table.noting(f"Read the matrix {quoted(name)}. --matrix also takes {listed(places)}.")
    return table


def _members(file: Any, name: str) -> list[str]:
    return list(file[name]) if isinstance(file.get(name), h5py.Group) else []


def _matrix(node: Any, path: Path, options: ReadOptions) -> Rows:
    if isinstance(node, h5py.Dataset):
        return load(node, options)
    kind = texts([node.attrs.get("encoding-type", node.attrs.get("h5sparse_format", ""))])[0]
    if not kind.startswith(("csr", "csc")):
        raise InputError(f"{path}: {quoted(node.name)} is not a matrix. Choose another with --matrix.")
    height, width = map(int, node.attrs.get("shape", node.attrs.get("h5sparse_shape")))
    require_shape(height, width, path, options)
    parts = tuple(load(node[part], options) for part in ("data", "indices", "indptr"))
    return (sparse.csr_array if kind.startswith("csr") else sparse.csc_array)(parts, (height, width))


def _frame(node: Any, options: ReadOptions) -> tuple[tuple[str, ...], dict[str, NDArray[Any]]]:
    """The index and the columns of obs or var."""
    if isinstance(node, h5py.Dataset):  # before anndata 0.7
        stored = load(node, options)
        index, *names = stored.dtype.names or ()
        return texts(stored[index]), {name: decoded(stored[name]) for name in names}
    index = texts([node.attrs.get("_index", "_index")])[0]
    columns = {name: _column(node[name], options) for name in node if name != "__categories"}
    known = {name: values for name, values in columns.items() if values is not None}
    return texts(known.pop(index)), known


def _column(node: Any, options: ReadOptions) -> NDArray[Any] | None:
    if isinstance(node, h5py.Dataset):
        if "categories" not in node.attrs:
            return decoded(load(node, options))
        codes, categories = node, node.file[node.attrs["categories"]]
    elif "codes" in node:
        codes, categories = node["codes"], node["categories"]
    elif "values" in node:
        values = decoded(load(node["values"], options)).astype(object)
        return np.where(load(node["mask"], options), "", values) if "mask" in node else values
    else:
        return None
    names = _column(categories, options)
    # A missing value has the code -1.
    return None if names is None else np.append(names.astype(object), "")[load(codes, options)]
