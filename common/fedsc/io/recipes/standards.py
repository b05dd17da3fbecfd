"""The file of means and standard deviations that a job may fix for all sites."""

from pathlib import Path

from fedsc.arrays import dense
from fedsc.errors import InputError
from fedsc.io.options import ReadOptions
from fedsc.io.reading import read_table
from fedsc.io.recipes.recipe import Standard
from fedsc.words import listed


def read_standards(path: Path) -> tuple[Standard, ...]:
    table = read_table(path, ReadOptions(features_in="columns", id_column="feature"))
    if [name.lower() for name in table.features or ()] != ["mean", "sd"]:
        raise InputError(f"{path} must have the columns feature, mean and sd, in that order.")
    standards = tuple(zip(table.ids, *dense(table.rows).T.tolist(), strict=True))
    if flat := [name for name, _, deviation in standards if deviation <= 0]:
        raise InputError(f"{path}: the sd of {listed(flat)} is not above 0. Write 1 for a constant feature.")
    return standards
