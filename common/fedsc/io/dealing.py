"""Dealing one table out to pretend sites, for trials."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fedsc.arrays import Ints, blocks, dense
from fedsc.errors import InputError
from fedsc.io.labels import write_csv
from fedsc.io.table import Table
from fedsc.scores import known_classes
from fedsc.storage.atomic import replacing
from fedsc.words import counted, listed, quoted

_USUAL_TRUTHS = ("y", "label", "labels", "class", "target", "truth", "gnd", "folder")


def truth_column(table: Table) -> str | None:
    usual = (name for name in table.annotations if name.lower() in _USUAL_TRUTHS)
    return table.options.truth or next(usual, None)


def deal_by(table: Table, column: str) -> tuple[list[str], Ints]:
    """One site for each value of a column: the sites' names, and each row's site."""
    values, sites = np.unique(known_classes(table.column(column)), return_inverse=True)
    names = ["site-" + (re.sub(r"[^\w-]+", "_", value)[:50] or "unknown") for value in values.tolist()]
    if len({name.casefold() for name in names}) < len(names):
        raise InputError(
            f"Some values of {quoted(column)} would share a file name: {listed(values)}. Rename them."
        )
    return names, sites


def deal(
    classes: NDArray[Any], n_sites: int, classes_per_site: int | None, rng: Generator
) -> tuple[list[str], Ints]:
    """The sites' names, and each row's site. A class's rows go in equal shares to the sites that hold it."""
    too_few = InputError(f"{counted(len(classes), 'row')} are too few for {n_sites:,} sites. Lower --sites.")
    if n_sites > len(classes):
        raise too_few
    places = np.unique(classes, return_inverse=True)[1]
    count = int(places.max()) + 1
    each = min(classes_per_site or count, count)
    if each * n_sites < count:
        raise InputError(
            f"{counted(n_sites, 'site')} of {each} classes cannot hold all {count} classes. "
            "Raise --sites or --classes-per-site."
        )
    holds = np.zeros((n_sites, count), bool)
    for site in range(n_sites):
        holds[site, np.argsort(holds.sum(axis=0) + rng.random(count))[:each]] = True
    sites = np.empty(len(classes), np.int64)
    for place in range(count):
        holders = np.flatnonzero(holds[:, place])
        holders = holders[
            np.argsort(np.bincount(sites[places < place], minlength=n_sites)[holders], kind="stable")
        ]
        members = rng.permutation(np.flatnonzero(places == place))
        sites[members] = np.resize(holders, len(members))
    if len(np.unique(sites)) < n_sites:
        raise too_few
    return [f"site-{site + 1:0{len(str(n_sites))}}" for site in range(n_sites)], sites


def write_part(path: Path, table: Table, members: Ints, truth: dict[str, NDArray[Any]]) -> None:
    """Some rows of a table as .csv or .npz, with their ids and their part of the `truth` column."""
    rows, ids = table.rows[members], [table.ids[row] for row in members.tolist()]
    known = {name: values[members] for name, values in truth.items()}
    if path.suffix == ".csv":
        names = table.features or [f"feature_{at + 1}" for at in range(table.n_features)]
        values = (row for block in blocks(rows) for row in dense(rows[block]).tolist())
        lines = zip(ids, *known.values(), values, strict=True)
        write_csv(path, ("id", *known, *names), ((*line[:-1], *line[-1]) for line in lines))
        return
    arrays: dict[str, Any] = {name: np.array(values.tolist()) for name, values in known.items()}
    arrays["ids"] = np.array(ids)
    if table.features:
        arrays["features"] = np.array(table.features)
    if table.is_sparse:
        arrays |= {
            "format": "csr",
            "shape": rows.shape,
            "data": rows.data,
            "indices": rows.indices,
            "indptr": rows.indptr,
        }
    else:
        arrays |= {"X": rows, "shape": table.image_shape} if table.image_shape else {"X": rows}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **arrays)
