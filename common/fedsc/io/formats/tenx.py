"""Cell Ranger's folder of matrix.mtx, barcodes.tsv and features.tsv, or a bare Matrix Market file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np
from scipy.io import mmread

from fedsc.arrays import Rows
from fedsc.errors import InputError
from fedsc.io.layout.arrays import array_table
from fedsc.io.limits import require_room, require_shape
from fedsc.io.names import repeated
from fedsc.io.options import ReadOptions
from fedsc.io.table import Table
from fedsc.io.text import Text, unpacked
from fedsc.words import listed, quoted


def read(path: Path, options: ReadOptions) -> Table:
    if path.is_dir():
        matrices = sorted(path.glob("[!.]*.mtx*"))
        if len({matrix.name.removesuffix(".gz") for matrix in matrices}) > 1:
            raise InputError(
                f"{path} holds several matrices: {listed(m.name for m in matrices)}. Pass one of them."
            )
        matrix = matrices[0]
    else:
        matrix = path
    counts = _read_matrix(matrix, options)
    notes: list[str] = []
    tenx = path.is_dir() or (any(matrix.parent.glob("*barcodes*")) and "matrix" in matrix.name)
    barcodes, genes = (
        _companion(matrix, options, names, notes, any_prefix=tenx)
        for names in (("barcodes",), ("features", "genes"))
    )
    if barcodes is None and genes is None and not path.is_dir():
        table = array_table(counts, {}, path, options)
        return replace(table, transposed=None) if options.features_in is None else table
    if barcodes is None or genes is None:
        raise InputError(
            f"{matrix} needs barcodes.tsv and features.tsv beside it. Copy the whole 10x folder."
        )
    if counts.shape != (len(genes), len(barcodes)):
        raise InputError(
            f"{matrix} is {counts.shape[0]:,} x {counts.shape[1]:,}, but beside it are {len(genes):,} "
            f"features and {len(barcodes):,} barcodes. Take all three files from one run."
        )
    table = array_table(counts, {}, path, options.changed(features_in="rows"))
    return with_genes(replace(table.noting(*notes), ids=[cells[0] for cells in barcodes]), genes)


def with_genes(table: Table, genes: Sequence[Sequence[str]]) -> Table:
    """Name the features from lines of id, symbol and kind. Symbols are preferred, where they are distinct."""
    ids, symbols = tuple(gene[0] for gene in genes), tuple(gene[:2][-1] for gene in genes)
    names, aliases = (ids, symbols) if repeated(symbols) else (symbols, ids)
    table = replace(table, features=names, aliases=aliases)
    kinds, sizes = np.unique([gene[2] for gene in genes if len(gene) > 2], return_counts=True)
    if len(kinds) > 1:
        mix = listed(f"{kind} ({size:,})" for kind, size in zip(kinds, sizes, strict=True))
        return table.noting(
            f"The features are of several kinds: {mix}. A feature list can choose among them."
        )
    return table


def _read_matrix(path: Path, options: ReadOptions) -> Rows:
    with unpacked(path) as (stream, _):
        start = stream.read(1 << 20)
        if not start.startswith(b"%%"):
            raise InputError(
                f"{path} does not start with %%MatrixMarket. Use the file as it was written, unedited."
            )
        sizes = next((line for line in start.splitlines() if line.strip() and line[:1] != b"%"), b"")
        height, width, *entries = map(int, sizes.split())
        require_shape(max(height, width), min(height, width), path, options)
        require_room(28 * entries[0] if entries else 8 * height * width, path, options)
        stream.seek(0)
        return mmread(stream, spmatrix=False)


def _companion(
    matrix: Path, options: ReadOptions, names: tuple[str, ...], notes: list[str], *, any_prefix: bool
) -> list[list[str]] | None:
    """The file with the matrix's prefix. GEO's often have others, and then it is the one that is nearest."""
    prefix = matrix.name.partition("matrix.mtx")[0] if "matrix.mtx" in matrix.name else ""
    own = [matrix.with_name(f"{prefix}{name}.tsv{end}") for name in names for end in (".gz", "")]
    if (path := next(filter(Path.exists, own), None)) is None and any_prefix:
        pattern = re.compile(rf"(?!\.).*({'|'.join(names)}).*\.(tsv|txt)(\.gz)?")
        near = {
            other: len(list(takewhile(bool, map(str.__eq__, other.name, matrix.name))))
            for other in sorted(matrix.parent.iterdir())
            if pattern.fullmatch(other.name)
        }
        nearest = [other for other in near if near[other] == max(near.values())]
        if len({other.name.removesuffix(".gz") for other in nearest}) > 1:
            raise InputError(
                f"{matrix} may go with any of {listed(other.name for other in nearest)}. "
                f"Name the right one {own[1].name}, or {own[0].name} if it is packed."
            )
        if path := next(iter(nearest), None):
            notes.append(f"The {names[0]} come from {quoted(path.name)}.")
    return [line.strip().split("\t") for line in Text(path, options) if line.strip()] if path else None
