"""From a site's table to the cells and features that a profile asks for."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsc.arrays import Floats, Ints, Rows, dense
from fedsc.errors import InputError
from fedsc.io.layout.by_names import settled
from fedsc.io.layout.categories import column_key, column_of
from fedsc.io.missing import missing_spellings
from fedsc.io.reading import read_table
from fedsc.io.recipes.mixed import _missing_among
from fedsc.io.recipes.preparation import prepare, read_for
from fedsc.io.recipes.recipe import Recipe
from fedsc.io.table import Table
from fedsc.profile.cohort import Cells, Cohort, MissingColumn, OutcomeIsFeature, cohort_of
from fedsc.profile.settings import ProfileSettings
from fedsc.words import listed, quoted

#: A number, such as -9, that --missing may name.
_CODE = re.compile(r"-?\d+(\.\d*)?")


@dataclass(frozen=True, eq=False, kw_only=True)
class Unlabelled:
    """What a profile takes from one site's file."""

    settings: ProfileSettings
    source: str
    cells: list[Cells]
    features: Rows | None

    def cohort(self, labels: Ints, people: Ints | None = None) -> Cohort:
        return cohort_of(self.settings, self.source, labels, self.cells, self.features, people)


def read_again(settings: ProfileSettings, clustered: Table, recipe: Recipe) -> Unlabelled:
    """A recipe leaves neither a column's own units nor its gaps, so the file is read as it stands."""
    assert clustered.path is not None
    require_held_out(settings, clustered.features or (), recipe)
    cells, features = [], clustered.rows if settings.markers else None
    if settings.columns:
        read = read_table(clustered.path, clustered.options, image_size=recipe.image_side, gaps=True)
        table = settled(read, clustered.features)
        if list(table.ids) != list(clustered.ids):
            raise InputError(f"{clustered.source} changed while it was being read. Try again.")
        cells = cells_of(settings, table)
    if settings.markers and (unscaled := _marker_recipe(recipe)) != recipe:
        names = None if recipe.kind == "images" else clustered.features
        features = prepare(read_for(recipe, clustered.path, clustered.options), names, unscaled).rows
    return Unlabelled(settings=settings, source=clustered.source, cells=cells, features=features)


def _marker_recipe(recipe: Recipe) -> Recipe:
    """Without the steps by which each site moves its features in its own way."""
    if recipe.kind == "standardise":
        return Recipe()
    return recipe.model_copy(update={"centre": False})


def require_held_out(settings: ProfileSettings, features: tuple[str, ...], recipe: Recipe) -> None:
    """An outcome that shaped the clusters would differ between them whatever the truth."""
    clustered = set(map(column_key, map(column_of, features) if recipe.kind == "table" else features))
    for name in settings.held_out:
        if column_key(name) in clustered:
            raise OutcomeIsFeature(
                f"{quoted(name)} is a feature of the clustering, so it cannot be an outcome or its time. "
                "Cluster again with a --features list that lacks it, or pass it to --describe."
            )


def cells_of(settings: ProfileSettings, table: Table) -> list[Cells]:
    """`table` is as read, with its gaps, and before any recipe."""
    others = {column_key(name): cells for name, cells in {**table.annotations, **table.categories}.items()}
    features = {
        column_key(name): place
        for names in (table.aliases or (), table.column_names)
        for place, name in enumerate(names)
    }
    found = []
    for name in settings.columns:
        if (key := column_key(name)) in others:
            found.append(_parsed(np.asarray(others[key]), table, name))
        elif key in features:
            found.append(_parsed(dense(table.rows[:, [features[key]]]).ravel(), table, name))
        else:
            known = listed((*table.annotations, *table.column_names), 20)
            raise MissingColumn(
                f"{table.source} has no column {quoted(name)}. It has {known}. Add the column, or correct "
                "the name."
            )
    return found


def _parsed(cells: NDArray[Any], table: Table, name: str) -> Cells:
    import pyarrow as pa

    from fedsc.io.layout.numbers import NumberReader

    numbers: Floats
    text = None
    if cells.dtype.kind in "iuf":
        # By its shortest text, a float32 2.3 stays 2.3.
        numbers = (cells.astype(str) if cells.dtype == np.float32 else cells).astype(np.float64)
    else:
        text = np.char.strip(cells.astype(str))
        where = f"{table.source}, column {quoted(name)}"
        reader = NumberReader(table.options)
        numbers, _ = reader.read(pa.array(text, pa.large_string()), lambda row: f"{where}, row {row + 1}")
        worded = np.isnan(numbers)
        gaps = _missing_among(set(text[worded].tolist()), table)
        text = np.where(worded & ~np.isin(text, list(gaps)), text, "")
    codes = [float(code) for code in missing_spellings(table.options) if _CODE.fullmatch(code)]
    return Cells(np.where(np.isin(numbers, codes), np.nan, numbers), text)
