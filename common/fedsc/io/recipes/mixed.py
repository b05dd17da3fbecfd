"""The recipe `table`: numbers in their own units, one 0/1 feature a level, and NaN for what is missing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsc.arrays import Floats, dense
from fedsc.errors import InputError
from fedsc.io.features import lacking_message, name_key, repeated, shared_order
from fedsc.io.layout.categories import (
    CATEGORIES_NOTE,
    MIN_LEVEL_ROWS,
    column_key,
    column_name,
    column_of,
    level_key,
)
from fedsc.io.limits import require_room
from fedsc.io.missing import find_gaps, missing_spellings, without_gaps
from fedsc.io.table import Table
from fedsc.words import counted, listed, quoted

#: The share of sites that must have a column, unless the operator says otherwise.
TABLE_MIN_SHARE = 0.5
NEEDS_LIST = (
    "--recipe table takes the levels of categories from the job's feature list. Have each site run "
    "`fedsc features export FILE --recipe table`, join the lists with `fedsc features common`, and pass "
    "that as --features."
)
_TRUTH_VALUES = {"true": 1, "false": 0}


def own_features(table: Table, members: Any = slice(None)) -> list[str]:
    """What a site may tell of its rows: its numeric columns, and the levels that are not rare."""
    present = np.count_nonzero(~np.isnan(dense(table.rows[members])), axis=0)
    names = [
        column_name(name)
        for name, has_values in zip(table.features or (), present, strict=False)
        if has_values and name not in table.categories
    ]
    for column, cells in table.categories.items():
        spellings = Counter(cells[members].tolist())
        levels: dict[str, Counter[str]] = defaultdict(Counter)
        for spelling in spellings.keys() - _missing_among(set(spellings), table):
            levels[level_key(spelling)][" ".join(spelling.split())] += spellings[spelling]
        names += [
            f"{column_name(column)}={max(sorted(counts), key=counts.__getitem__)}"
            for counts in levels.values()
            if counts.total() >= MIN_LEVEL_ROWS
        ]
    return shared_order(names)


def common_columns(lists: Sequence[Sequence[str]], min_share: float = TABLE_MIN_SHARE) -> list[str]:
    """The columns that enough of the lists have, each with every level that any list names."""
    holders = Counter(key for names in lists for key in {column_key(column_of(name)) for name in names})
    spelled: dict[str, str] = {}
    chosen: dict[tuple[str, str | None], str] = {}
    for name in (name for names in lists for name in names):
        column, sign, level = name.partition("=")
        key = column_key(column)
        if holders[key] / len(lists) >= min_share:
            column = spelled.setdefault(key, column)
            chosen.setdefault((key, level_key(level) if sign else None), column + sign + level)
    # One site's TRUE and FALSE are another's 1 and 0.
    for key in {key for key, level in chosen if level in _TRUTH_VALUES}:
        chosen.pop((key, None), None)
    if mixed := {spelled[key] for key, level in chosen if level is not None and (key, None) in chosen}:
        raise InputError(
            f"{listed(sorted(mixed))}: some sites have numbers there and others have words. "
            "Have them write it alike, or leave it out with --drop."
        )
    return shared_order(chosen.values())


def encoded(table: Table, wanted: Sequence[str] | None) -> Table:
    """The table's rows as the wanted features. With no list, its own features are used."""
    if (gaps := find_gaps(table)).infinite:
        raise InputError(gaps.message)
    if table.features is None and not wanted:
        require_room(4 * table.n_rows * table.n_features, table.source, table.options)
        return _finished(replace(table, rows=dense(table.rows).astype(np.float32)))
    wanted = wanted or own_features(table)
    require_room(4 * table.n_rows * len(wanted), table.source, table.options)
    numbers = {column_key(name): place for place, name in enumerate(table.features or ())}
    # Only the site's own list gets here with an annotation among its names.
    words = {column_key(name): cells for name, cells in {**table.annotations, **table.categories}.items()}
    places: dict[str, list[int]] = defaultdict(list)
    for place, name in enumerate(wanted):
        places[column_key(name if column_key(name) in numbers else column_of(name))].append(place)
    _require_columns(table, [column_of(wanted[own[0]]) for own in places.values()], {*numbers, *words})
    rows = np.full((table.n_rows, len(wanted)), np.nan, np.float32)
    notes = []
    for key, own in places.items():
        name, levels = column_of(wanted[own[0]]), [wanted[place].partition("=")[2] for place in own]
        values = dense(table.rows[:, [numbers[key]] if key in numbers else []])
        if column_key(wanted[own[0]]) == key:
            if key in numbers:
                rows[:, own] = values
            elif key in words and set(cells := words[key].tolist()) - missing_spellings(table.options):
                raise _mismatch(table, name, f"words, such as {quoted(max(cells))}", "numbers")
        elif key in words or key in numbers:
            cells = words[key] if key in words else _as_levels(np.ravel(values), levels, name, table)
            rows[:, own] = _indicators(cells, levels, table)
            if others := int((rows[:, own].sum(axis=1) == 0).sum()):
                notes.append(f"{quoted(name)}: {counted(others, 'row')} with a level that is not listed.")
    used = [name for name in table.categories if column_key(name) in places]
    table = replace(table, notes=tuple(_notes_left(table, places)))
    if used:
        table = table.noting(f"Read as categories: {listed(used, 20)}.", *notes)
    return _finished(
        replace(table, rows=rows, features=tuple(wanted), aliases=None, image_shape=None, lines=None)
    )


def _finished(table: Table) -> Table:
    absent = np.flatnonzero(np.isnan(table.rows).all(axis=0))
    if len(absent) == table.n_features:
        raise InputError(f"{table.source} has no value for any feature. See how it reads: `fedsc inspect`.")
    if table.options.impute is not None:
        table = without_gaps(table, table.options)
        table.rows[:, absent] = np.nan
    if len(absent):
        columns = dict.fromkeys(column_of(table.column_names[place]) for place in absent.tolist())
        table = table.noting(f"Lacking or empty here, and so missing in every row: {listed(columns)}.")
    return replace(table, absent=tuple(absent.tolist()))


def _notes_left(table: Table, used: dict[str, list[int]]) -> Iterator[str]:
    yield from (note for note in table.notes if not note.startswith(CATEGORIES_NOTE))
    offered = dict.fromkeys((*(table.features or ()), *table.categories))
    if extra := [name for name in offered if column_key(name) not in used]:
        yield f"Dropped {counted(len(extra), 'column')} that the job does not use: {listed(extra)}."


def _require_columns(table: Table, columns: list[str], known: set[str]) -> None:
    lacking = [name for name in columns if column_key(name) not in known]
    if 2 * len(lacking) > len(columns):
        raise InputError(lacking_message(table, lacking, len(columns)))
    keys = set(map(name_key, columns))
    if twice := [name for name in repeated(table.features or ()) if name_key(name) in keys]:
        raise InputError(f"{table.source} repeats the columns {listed(twice)}. Rename them.")


def _missing_among(spellings: set[str], table: Table) -> set[str]:
    """Among words, "None" is a level, and so is "-" beside "+"."""
    missing = spellings & missing_spellings(table.options)
    levels = {"None", "none", "NONE", *(["-"] if "+" in spellings else [])} if spellings - missing else set()
    return missing - levels.difference(table.options.missing)


def _indicators(cells: NDArray[Any], levels: list[str], table: Table) -> Floats:
    spellings, which = np.unique(cells.astype(str), return_inverse=True)
    keys = [level_key(level) for level in levels]
    missing = missing_spellings(table.options)
    codes = np.array([[level_key(word) == key for key in keys] for word in spellings.tolist()], np.float32)
    for at, word in enumerate(spellings.tolist()):
        if word in table.options.missing or (word in missing and not codes[at].any()):
            codes[at] = np.nan
    return codes[which]


def _as_levels(values: Floats, levels: list[str], name: str, table: Table) -> NDArray[Any]:
    """A column of codes, where the list has it as a category."""
    spelling = {_TRUTH_VALUES[key]: key for key in map(level_key, levels) if key in _TRUTH_VALUES}
    cells = ["" if value != value else spelling.get(value, f"{value:.15g}") for value in values.tolist()]
    if any(cells) and not spelling and set(cells).isdisjoint(map(level_key, levels)):
        raise _mismatch(table, name, "numbers", f"the levels {listed(levels, 3)}")
    return np.array(cells)


def _mismatch(table: Table, name: str, found: str, wanted: str) -> InputError:
    return InputError(
        f"{table.source}, column {quoted(name)} holds {found}, and the job's list has {wanted} there. "
        "Write it as the other sites do, or take it off the list."
    )
