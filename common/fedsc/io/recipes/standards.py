"""The file of means and standard deviations that a job may fix for all sites."""

from pathlib import Path

import numpy as np

from fedsc.arrays import dense
from fedsc.errors import InputError
from fedsc.io.options import ReadOptions
from fedsc.io.reading import read_table
from fedsc.io.recipes.recipe import Standard
from fedsc.words import listed


def read_standards(path: Path) -> tuple[Standard, ...]:
    table = read_table(path, ReadOptions(features_in="columns", id_column="feature"), gaps=True)
    names = [name.lower() for name in table.features or ()]
    if sorted(names) != ["mean", "sd"]:
        raise InputError(f"{path} must have the columns feature, mean and sd, with numbers in the last two.")
    values = dense(table.rows)[:, np.argsort(names)]
    if lacking := [table.ids[row] for row in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist()]:
        raise InputError(f"{path} lacks the mean or the sd of {listed(lacking)}. Fill it in.")
    standards = tuple(zip(table.ids, *values.T.tolist(), strict=True))
    if flat := [name for name, _, deviation in standards if deviation <= 0]:
        raise InputError(f"{path}: the sd of {listed(flat)} is not above 0. Write 1 for a constant feature.")
    return standards
