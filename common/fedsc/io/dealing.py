"""Dealing one table out to pretend sites, for trials."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fedsc.arrays import Ints, dense
from fedsc.errors import InputError
from fedsc.io.labels import write_csv
from fedsc.io.table import Table, blocks
from fedsc.storage.atomic import replacing
from fedsc.words import counted


def deal(classes: NDArray[Any], n_sites: int, classes_per_site: int | None, rng: Generator) -> Ints:
    """Each row's site. A class's rows go in equal shares to the sites that hold it."""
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
        raise InputError(f"{counted(len(classes), 'row')} are too few for {n_sites:,} sites. Lower --sites.")
    return sites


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
