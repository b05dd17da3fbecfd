"""A site's rows and labels, checked against a job and split into training and held-out rows."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedsc.arrays import Ints, Rows, blocks, dense
from fedsc.errors import InputError
from fedsc.fedcg.layout import Array, Weights
from fedsc.fedcg.spec import MAX_CLASSES, TrainingSpec
from fedsc.io.features import shared_order
from fedsc.io.table import Table
from fedsc.scores import class_name
from fedsc.words import listed, quoted

# Squares of such values still fit in float64.
_LARGEST_VALUE = 1e99
# In standard deviations. It keeps an outlier, or a feature that is nearly always zero, from ruling a row.
_CLIP = 10.0


@dataclass(frozen=True, eq=False)
class SiteData:
    """It never leaves the site."""

    rows: Rows
    #: For each row, its place in the job's classes.
    classes: Ints
    #: Each row's label from a Fed-SC job (or -1), for `start="fedsc"`.
    clusters: Ints | None = None


def site_data(spec: TrainingSpec, rows: Rows, labels: Any, *, source: str = "The site") -> SiteData:
    """`rows` are dense or CSR, after the job's recipe. Errors may quote labels: keep them at the site."""
    check_rows(spec, rows, source)
    names = class_names(labels, source)
    if len(names) != rows.shape[0]:
        raise InputError(f"{source} has {rows.shape[0]:,} rows and {len(names):,} labels. Give each row one.")
    places = {name: place for place, name in enumerate(spec.classes)}
    if unknown := sorted(set(names) - places.keys()):
        raise InputError(
            f"{source} has the labels {listed(unknown)}, and the job's classes are {listed(spec.classes)}. "
            "Correct the labels, or add them to the job."
        )
    return SiteData(rows, np.array([places[name] for name in names], np.int64))


def training_job(
    tables: Mapping[str, Table], truth: str, settings: Mapping[str, Any]
) -> tuple[TrainingSpec, dict[str, SiteData]]:
    """The job that trains on these prepared tables. They give its classes and its features."""
    names = {name for table in tables.values() for name in class_names(table.column(truth), table.source)}
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(
            f"Training needs 2 to {MAX_CLASSES:,} classes, and column {quoted(truth)} has {len(names):,}. "
            "Give --truth a column of classes."
        )
    first = next(iter(tables.values()))
    found = {"n_features": first.n_features, "features": first.features, "image_shape": first.image_shape}
    spec = TrainingSpec.checked(classes=shared_order(sorted(names)), **{**found, **settings})
    return spec, {
        site: site_data(spec, table.rows, table.column(truth), source=table.source)
        for site, table in tables.items()
    }


def class_names(labels: Iterable[Any], source: str) -> list[str]:
    """The `class_name` of each label. Training takes no row without one."""
    names = [class_name(label) for label in labels]
    if "" in names:
        raise InputError(
            f"{source}, row {names.index('') + 1}: the label is missing. Fill it in or drop the row."
        )
    return names


def check_rows(spec: TrainingSpec, rows: Rows, source: str) -> None:
    if rows.shape[1] != spec.n_features:
        raise InputError(
            f"{source} has {rows.shape[1]:,} features, and the model has {spec.n_features:,}. "
            "Give rows with the features that the job uses."
        )
    for block in blocks(rows):
        usable = (np.abs(dense(rows[block]), dtype=np.float64) <= _LARGEST_VALUE).all(axis=1)
        if not usable.all():
            raise InputError(
                f"{source}, row {block.start + int(usable.argmin()) + 1}: a value is missing, infinite or "
                f"beyond {_LARGEST_VALUE:g}. Fill it in, or scale the feature down."
            )


def split_rows(spec: TrainingSpec, count: int, site: str, seed: int) -> tuple[Ints, Ints]:
    """The places of the training rows and of the held-out rows: the same in every round."""
    order = site_stream(seed, site, "split").permutation(count)
    held_out = int(count * spec.holdout)
    return np.sort(order[held_out:]), np.sort(order[:held_out])


def site_stream(seed: int, site: str, purpose: str) -> np.random.Generator:
    digest = hashlib.sha256(f"fedcg/{purpose}/{seed}/{site}".encode(errors="replace")).digest()
    return np.random.default_rng(int.from_bytes(digest))


def standardised(rows: Rows, weights: Weights) -> Array:
    with np.errstate(over="ignore"):
        scaled: Array = (dense(rows) - weights["input.shift"]) * weights["input.gain"]
    return scaled.clip(-_CLIP, _CLIP, out=scaled).astype(np.float32)
