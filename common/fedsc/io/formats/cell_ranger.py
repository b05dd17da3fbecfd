"""Cell Ranger's .h5: one matrix from version 3 on, and one for each genome before."""

from dataclasses import replace
from pathlib import Path

import h5py
from scipy import sparse

from fedsc.errors import InputError
from fedsc.io.formats.hdf5 import load
from fedsc.io.formats.tenx import with_genes
from fedsc.io.layout.arrays import array_table, texts
from fedsc.io.limits import require_shape
from fedsc.io.options import ReadOptions
from fedsc.io.table import Table
from fedsc.words import listed


def read(path: Path, options: ReadOptions) -> Table:
    with h5py.File(path, "r") as file:
        groups = [name for name in file if f"{name}/barcodes" in file]
        if (name := options.matrix or (groups[0] if len(groups) == 1 else None)) not in groups:
            raise InputError(f"{path} has the matrices {listed(groups)}. Pass --matrix NAME to choose one.")
        group = file[name]
        width, height = load(group["shape"], options).tolist()
        require_shape(height, width, path, options)
        parts = tuple(load(group[part], options) for part in ("data", "indices", "indptr"))
        about = ("features/id", "features/name", "features/feature_type", "genes", "gene_names")
        columns = [texts(load(group[part], options)) for part in about if part in group]
        ids = texts(load(group["barcodes"], options))
    table = array_table(sparse.csr_array(parts, (height, width)), {}, path, options)
    return with_genes(replace(table, ids=ids), list(zip(*columns, strict=True)))
