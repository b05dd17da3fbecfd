"""From a table as read to the rows that a job clusters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedsc.arrays import Rows, blocks, dense
from fedsc.errors import InputError
from fedsc.io.features import match_features, name_key, shared_order
from fedsc.io.layout.by_names import guarded, oriented
from fedsc.io.limits import require_room
from fedsc.io.missing import place
from fedsc.io.recipes.recipe import Recipe
from fedsc.io.table import Scaling, Table
from fedsc.words import counted, listed


def prepare(
    table: Table, features: Sequence[str] | None, recipe: Recipe, *, scaling: Scaling | None = None
) -> Table:
    """Match features by name, put them in the order that all sites share, and apply the recipe.

    `scaling` comes from a saved model: new rows are then shifted and scaled as its own rows were.
    """
    if recipe.kind == "images":
        from fedsc.io.recipes.images import image_features

        table = image_features(replace(table, lay_out=None), recipe)
    else:
        table = _matched(oriented(table, features), features or None)
    if recipe.kind == "counts":
        table = replace(table, rows=_log_normalised(table, recipe.library_size))
    if recipe.kind == "standardise" or recipe.centre:
        table = _scaled(table, scaling or _learn_scaling(table, recipe))
    return table


def prepare_for_job(table: Table, features: Sequence[str] | None, recipe: Recipe) -> Table:
    """`prepare`, as the agent and the simulator run it: the list of features is not the site's own."""
    return prepare(guarded(table, features), features, recipe)


def _matched(table: Table, wanted: Sequence[str] | None) -> Table:
    if wanted is None:
        if table.features is None:
            return table
        wanted = shared_order(table.features)
    columns = match_features(table, wanted)
    if extra := sorted(set(range(table.n_features)) - set(columns)):
        names = listed(table.features[column] for column in extra if table.features)
        table = table.noting(f"Dropped {counted(len(extra), 'feature')} that the job does not use: {names}.")
    if columns != list(range(table.n_features)):
        rows = (
            table.rows[:, columns].sorted_indices() if table.is_sparse else table.rows.take(columns, axis=1)
        )
        table = replace(table, rows=rows, image_shape=None, lines=None)
    return replace(table, features=tuple(wanted), aliases=None)


def _log_normalised(table: Table, library_size: float) -> Rows:
    rows = table.rows
    if rows.min() < 0:
        raise InputError(
            f"{place(table, *divmod(int(rows.argmin()), table.n_features))} is negative, so these are not "
            "counts. Give the raw counts (in an h5ad, --matrix raw or a layer), or use another --recipe."
        )
    sums = np.asarray((rows.astype(np.float64) if table.is_sparse else rows).sum(axis=1, dtype=np.float64))
    gains = library_size / np.where(sums > 0, sums, 1)
    if table.is_sparse:
        values = np.log1p(rows.data * np.repeat(gains, np.diff(rows.indptr))).astype(np.float32)
        return type(rows)((values, rows.indices, rows.indptr), shape=rows.shape)
    result = _room_for(table)
    for block in blocks(rows):
        result[block] = np.log1p(rows[block] * gains[block, None])
    return result


def _learn_scaling(table: Table, recipe: Recipe) -> Scaling:
    rows = table.rows
    mean = np.sum([dense(rows[block]).sum(axis=0, dtype=np.float64) for block in blocks(rows)], axis=0)
    mean /= table.n_rows
    if recipe.kind != "standardise":
        return Scaling(mean, np.ones_like(mean))
    if recipe.standards is None:
        squares = np.sum([((dense(rows[block]) - mean) ** 2).sum(axis=0) for block in blocks(rows)], axis=0)
        deviation = np.sqrt(squares / table.n_rows)
        # The deviation of a constant feature is rounding error, which must not be scaled up.
        return Scaling(mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1))
    standards = {name_key(name): values for name, *values in recipe.standards}
    names = table.features or [str(column) for column in range(table.n_features)]
    if absent := [name for name in names if name_key(name) not in standards]:
        raise InputError(
            f"The job gives no mean and deviation for {listed(absent)} of {table.source}. "
            "Add them to the --standards file, or fix the features with --features."
        )
    shift, scale = np.array([standards[name_key(name)] for name in names]).T
    return Scaling(mean if recipe.centre else shift, scale)


def _scaled(table: Table, scaling: Scaling) -> Table:
    table.require_width(len(scaling.shift))
    result = _room_for(table)
    for block in blocks(table.rows):
        result[block] = (dense(table.rows[block]) - scaling.shift) / scaling.scale
    if table.is_sparse:
        table = table.noting("Subtracting means made the sparse rows dense.")
    return replace(table, rows=result, scaling=scaling)


def _room_for(table: Table) -> Rows:
    require_room(4 * table.n_rows * table.n_features, f"{table.source}, after the recipe,", table.options)
    return np.empty(table.rows.shape, np.float32)
