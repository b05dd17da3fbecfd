"""Noise covers one row's own effect. It cannot cover a step through which that row moves all the others."""

from fedsc.errors import InputError
from fedsc.io import ReadOptions, Recipe


def require_row_by_row(recipe: Recipe, reading: ReadOptions) -> None:
    if recipe.centre:
        step, cure = "--centre", "Leave it out"
    elif recipe.kind == "standardise" and recipe.standards is None:
        step, cure = "--recipe standardise", "Give public means and deviations with --standards"
    elif reading.impute in ("mean", "median"):
        step, cure = f"--impute {reading.impute}", "Use --impute zero"
    else:
        return
    raise InputError(f"{step} uses the site's own statistics, which --epsilon cannot cover. {cure}.")
