"""What is suspect in a table's values."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fedsc.arrays import blocks, dense
from fedsc.errors import InputError
from fedsc.io.feature_list import is_table_list, read_feature_list
from fedsc.io.features import match_features
from fedsc.io.layout.by_names import guarded, oriented, settled
from fedsc.io.layout.lookalikes import DWARFING
from fedsc.io.missing import find_gaps, without_gaps
from fedsc.io.options import ReadOptions
from fedsc.io.reading import read_table
from fedsc.io.recipes.preparation import prepare_for_job
from fedsc.io.recipes.recipe import Recipe
from fedsc.io.table import Table
from fedsc.words import counted, listed, quoted

_SAMPLE_CELLS = 4_000_000
# One feature with this share of the rows' squared length decides their directions alone.
_DOMINANT_SHARE = 0.9
_CODES = (-999, -9999, -99, 9999, 99999)


def inspect_file(path: Path, options: ReadOptions, feature_list: Path | None) -> tuple[Table, int, list[str]]:
    """The table, how many cells the file lacks, and what is suspect. Only an unreadable file is refused."""
    table, doubts = read_table(path, options, gaps=True), []
    if feature_list is not None:
        wanted = read_feature_list(feature_list)
        table = oriented(settled(table, wanted), None)
        try:
            if is_table_list(feature_list):
                table = prepare_for_job(table, wanted, Recipe(kind="table"))
                return table, find_gaps(table).missing, []
            match_features(guarded(table, wanted), wanted)
            table = table.noting(f"It has all {len(wanted):,} features of {feature_list}.")
        except InputError as mismatch:
            doubts.append(str(mismatch))
    gaps = find_gaps(table)
    if options.impute is not None and not gaps.infinite:
        table = without_gaps(table, options)
    elif gaps.message:
        doubts.append(gaps.message)
    return table, gaps.missing, [*doubts, *(_suspicions(table) if table.n_features else ())]


def _suspicions(table: Table) -> Iterator[str]:
    """Plain sentences. Those about features are judged from a sample of a large table."""
    rows, names = table.rows, list(table.column_names)
    blank = np.concatenate([np.asarray((rows[block] != 0).sum(axis=1)) == 0 for block in blocks(rows)])
    if blank.any():
        ids = listed(table.ids[row] for row in np.flatnonzero(blank).tolist())
        yield f"All zero, and so never given a cluster: {counted(int(blank.sum()), 'row')} ({ids})."
    step = -(-table.n_rows * table.n_features // _SAMPLE_CELLS)
    some = np.nan_to_num(dense(rows[::step]).astype(np.float64), posinf=0, neginf=0)
    among = f" (in a sample of {len(some):,} rows)" if step > 1 else ""
    if copies := len(some) - len({row.tobytes() for row in some}):
        yield f"The same as an earlier row{among}: {counted(copies, 'row')}."
    if len(some) > 1 and len(flat := np.flatnonzero((some == some[0]).all(axis=0))):
        yield f"Constant{among}: {counted(len(flat), 'feature')} ({listed((names[at] for at in flat), 5)})."
    for code in _CODES:
        hits = (some == code).any(axis=0)
        if hits.any() and np.abs(some[:, hits][some[:, hits] != code]).max(initial=0) < abs(code) / 2:
            yield f"{code} is far from the other values. If it means missing, pass --missing={code}."
    squares = ((some / (np.abs(some).max() or 1)) ** 2).sum(axis=0)
    counts = some.min() >= 0 and some.max() > 1 and (some % 1 == 0).all() and table.n_features >= 100
    if DWARFING in table.suspects.values():
        return
    if table.n_features > 2 and squares.max() > _DOMINANT_SHARE * squares.sum():
        name = quoted(names[squares.argmax()])
        yield f"{name} dwarfs the other features. Consider --recipe standardise, or --drop {name} for an id."
    elif counts and table.image_shape is None and some.max() != 255:
        yield "The values are whole and never negative. If they are counts, consider --recipe counts."
