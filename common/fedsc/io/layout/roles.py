"""Telling a grid's ids, annotations and features apart."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsc.arrays import Floats
from fedsc.errors import InputError
from fedsc.io.layout import vocabulary
from fedsc.io.layout.categories import CATEGORIES_NOTE, is_category
from fedsc.io.layout.grid import Grid
from fedsc.io.layout.lookalikes import lookalike_notes
from fedsc.io.layout.numbers import NUMBER_LIKE
from fedsc.io.layout.orientation import is_transposed
from fedsc.io.missing import missing_spellings
from fedsc.io.names import name_key
from fedsc.io.options import ReadOptions
from fedsc.io.table import RowNumbers, Table
from fedsc.words import listed, quoted

# A number that a spreadsheet or a person has dressed: 12%, $5, (3.1), <0.5, 45 kg, '7, ="7".
_DRESSED = re.compile(
    r"""([-(<>~'\u2264\u2265$\u20ac\u00a3\u00a5]|=")* ?[-+]?\d[\d.,' \u00a0]*"""
    r"""([-%)*"$\u20ac\u00a3]+| [A-Za-z\u00b5\u00b0/]{1,6})?"""
)
_DATE = re.compile(r"\d{1,4}([./])\d\d?\1\d{1,4}|\d+(\.\d+){3}")


def table_from_grid(grid: Grid, options: ReadOptions) -> Table:
    size, width = grid.values.shape
    keys = [name_key(grid.name(column)) for column in range(width)]
    id_name = options.id_column or grid.id_column
    id_column = _find(grid, keys, id_name, "--id-column") if id_name else None
    if options.truth and not any(name_key(name) == name_key(options.truth) for name in grid.side_rows):
        _find(grid, keys, options.truth, "--truth")
    on_request = {name_key(name) for name in (*options.drop, options.truth) if name}
    insisted = set(map(name_key, (*grid.keep, *options.keep)))
    if "x" in keys and "y" in keys and not grid.words[keys.index("y")]:
        insisted.add("y")  # a coordinate, not a label
    counts = size - np.isnan(grid.values).sum(axis=0)

    left_out: dict[int, str] = {}
    for column, key in enumerate(keys):
        if column == id_column or key in on_request:
            left_out[column] = "request"
        elif column in grid.details and key not in insisted:
            left_out[column] = "detail"
        elif not counts[column] and not grid.words[column]:
            if key not in insisted:
                left_out[column] = "empty"
        elif key not in insisted and (reason := _reason_to_leave_out(grid, column, counts[column], options)):
            left_out[column] = reason
        elif grid.words[column] and _is_words(grid, column, counts[column], options):
            left_out[column] = "text"  # --keep makes it a category
    if id_column is None:
        id_column = _choose_ids(
            grid, left_out, {c for c, key in enumerate(keys) if key in on_request | insisted}
        )

    transposed = grid.transposed if options.features_in is None else options.features_in == "rows"
    if transposed is None:
        transposed = _judge_orientation(grid, id_column, left_out)
    if transposed:
        for column in range(width):
            if vocabulary.names_gene_details(grid.name(column)) and keys[column] not in insisted:
                left_out.setdefault(column, "detail")

    categories = {} if transposed or grid.header is None else _categories(grid, left_out, id_column, insisted)
    left_out |= {column: "category" for column in categories if left_out.get(column) in ("text", "detail")}
    used = [column for column in range(width) if column not in left_out]
    _refuse_words(grid, used)
    notes = [*grid.notes, *_notes_on_left_out(grid, left_out, id_column, bool(transposed))]
    adjacent = used and used[-1] - used[0] == len(used) - 1
    values = grid.values[:, used[0] : used[-1] + 1] if adjacent else grid.values.take(used, axis=1)
    across = None if grid.header is None else tuple(grid.name(column) for column in used)
    down = None if id_column is None else tuple(grid.strings(id_column).tolist())
    if not transposed:
        if on_request & set(map(name_key, grid.side_rows)):
            raise InputError(
                f"{grid.source}: {listed(grid.side_rows)} names a row, and --truth and --drop name columns. "
                "Pass --features-in rows if the file has one feature a line."
            )
        if blank := [column + 1 for column in used if grid.header and not grid.header[column]]:
            notes.append(f"Columns {listed(blank)} have no heading, and go by their numbers.")
        return Table(
            rows=values,
            ids=down or RowNumbers(size),
            features=across,
            notes=(*notes, *lookalike_notes(values, lambda place: grid.name(used[place]), insisted)),
            annotations={
                grid.name(column): grid.strings(column)
                for column, reason in left_out.items()
                if (grid.header[column] if grid.header else True)
                or (reason != "empty" and column != id_column)
            },
            categories={grid.name(column): cells for column, cells in categories.items()},
            transposed=transposed,
            lines=grid.lines,
        )
    alias = next((c for c in left_out if c != id_column and _names_genes(grid.name(c))), None)
    table = Table(
        rows=np.ascontiguousarray(values.T),
        ids=across or RowNumbers(len(used)),
        features=down,
        aliases=None if alias is None or down is None else tuple(grid.strings(alias).tolist()),
        notes=("The file has one feature a line, so its columns are the rows to cluster.", *notes),
        annotations={name: np.array(cells, object)[used] for name, cells in grid.side_rows.items()},
        transposed=True,
        lines=grid.lines,
    )
    return _without_label_lines(table, insisted)


def _find(grid: Grid, keys: list[str], name: str, flag: str) -> int:
    if name_key(name) not in keys:
        names = listed(
            grid.name(column) for column in sorted(range(len(keys)), key=lambda c: c not in grid.text)
        )
        raise InputError(f"{grid.source} has no column {quoted(name)}, which {flag} names. It has {names}.")
    return keys.index(name_key(name))


def _reason_to_leave_out(grid: Grid, column: int, numbers: int, options: ReadOptions) -> str | None:
    name, values = grid.name(column), grid.values[:, column]
    index = column == 0 and grid.header is not None and not grid.header[0]
    titled = (
        index
        or vocabulary.names_ids(name)
        or vocabulary.names_labels(name)
        or vocabulary.names_features(name)
    )
    if not grid.words[column]:
        suspect = (titled and _is_whole(values)) or index or (column == 0 and _is_counter(values))
        return "lookalike" if suspect or name_key(name) == "id" else None
    if titled or (vocabulary.names_gene_details(name) and vocabulary.names_features(grid.name(0))):
        return "text"
    return "text" if _is_words(grid, column, numbers, options) else None


def _is_words(grid: Grid, column: int, numbers: int, options: ReadOptions) -> bool:
    if numbers >= grid.words[column] or column not in grid.text:
        return False
    values = grid.values[:, column]
    missing = missing_spellings(options)
    words = [cell for cell in grid.text[column][np.isnan(values)][:200] if cell not in missing]
    dressed = sum(bool(_DRESSED.fullmatch(word)) and not _DATE.fullmatch(word) for word in words)
    # Measurements with a unit, or mostly below a detection limit, are refused rather than lost as text.
    measured = 2 * dressed > len(words) or (
        numbers and (len(set(words)) == 1 < len(words) or not _is_whole(values))
    )
    return not measured


def _categories(
    grid: Grid, left_out: dict[int, str], id_column: int | None, insisted: set[str]
) -> dict[int, NDArray[Any]]:
    found = {column: cells for column, cells in grid.labels.items() if column not in left_out}
    for column, reason in left_out.items():
        name = grid.name(column)
        if reason not in ("text", "detail", "empty") or not (grid.header and grid.header[column]):
            continue
        protected = column == id_column or vocabulary.names_ids(name) or vocabulary.names_labels(name)
        if name_key(name) in insisted or (not protected and is_category(grid.strings(column))):
            found[column] = grid.strings(column)
    return found


def _is_whole(values: Floats) -> bool:
    known = values[np.isfinite(values)]
    return bool((known == np.round(known)).all())


def _is_counter(values: Floats) -> bool:
    return len(values) >= 8 and _is_whole(values[:1]) and bool((np.diff(values) == 1).all())


def _choose_ids(grid: Grid, left_out: dict[int, str], requested: set[int]) -> int | None:
    candidates = [
        column
        for column, reason in left_out.items()
        if reason != "empty"
        and column not in requested
        and not (
            vocabulary.names_labels(grid.name(column)) or vocabulary.names_gene_details(grid.name(column))
        )
    ]

    def is_titled(column: int) -> bool:
        name = grid.name(column)
        return vocabulary.names_ids(name) or vocabulary.names_features(name)

    def is_distinct(column: int) -> bool:
        return len(set(grid.strings(column))) >= 0.95 * len(grid.values)

    titled = [column for column in candidates if is_titled(column)]
    first = [c for c in candidates[:1] if all(left_out.get(before) == "empty" for before in range(c))]
    if first and (first[0] in titled or (grid.header and not grid.header[first[0]])):
        # pandas writes its own counter in front of the real ids.
        better = [c for c in titled if is_distinct(c)] if _is_counter(grid.values[:, first[0]]) else []
        return (better or first)[0]
    return next((column for column in (*titled, *first, *candidates) if is_distinct(column)), None)


def _judge_orientation(grid: Grid, id_column: int | None, left_out: dict[int, str]) -> bool | None:
    used = [column for column in range(len(grid.words)) if column not in left_out][:500]
    across = [grid.name(column) for column in used] if grid.header else []
    if id_column is None:
        return vocabulary.are_samples(across)
    corner = grid.header[id_column] if grid.header else ""
    down = grid.strings(id_column)[:500].tolist()
    used = [column for column in used if not vocabulary.names_gene_details(grid.name(column))]
    found = is_transposed(corner, across, down, grid.values[:500, used])
    if found is None and not vocabulary.names_features(corner):
        labelled = any(vocabulary.names_labels(grid.name(column)) for column in left_out)
        if labelled or (grid.header is None and not vocabulary.may_be_genes(down)):
            return False
    return found


def _names_genes(name: str) -> bool:
    return vocabulary.names_features(name) or name.lower() in ("name", "description")


def _refuse_words(grid: Grid, used: list[int]) -> None:
    faults = [(*grid.first_word[column], column) for column in used if column in grid.first_word]
    if not faults:
        return
    row, word, column = min(faults, key=lambda fault: fault[0])
    if NUMBER_LIKE.fullmatch(word):
        cure = "Write all numbers alike, or name the decimal mark with --decimal."
    elif _DRESSED.fullmatch(word):
        cure = f"Write bare numbers, or pass --drop {quoted(grid.name(column))} to leave the column out."
    else:
        cure = (
            f"Pass --missing {quoted(word)} to treat it as missing, "
            f"or --drop {quoted(grid.name(column))} to leave the column out."
        )
    if 2 * sum(fault[0] == row for fault in faults) > len(used) > 2:
        cure += (
            " The whole line is text: remove it, or name it with --drop if the file has one feature a line."
        )
    raise InputError(f"{grid.place(row, column)}: {quoted(word)} is not a number. {cure}")


def _notes_on_left_out(
    grid: Grid, left_out: dict[int, str], id_column: int | None, transposed: bool
) -> list[str]:
    notes = []
    if id_column is not None and grid.header and grid.header[id_column]:
        what = "Feature names" if transposed else "Ids"
        notes.append(f"{what} come from the column {quoted(grid.name(id_column))}.")
    elif id_column is not None and grid.header is None:
        notes.append(
            f"Column {id_column + 1} names the lines. Pass --keep {id_column + 1} if it is a feature."
        )
    for reason, sentence in (
        ("text", "Left out, as text: {}."),
        ("category", CATEGORIES_NOTE + ": {}."),
        (
            "lookalike",
            "Left out, as numbers that look like ids, labels or dates: {}. Pass --keep NAME to use one.",
        ),
        ("detail", "Left out, as annotations: {}."),
        ("empty", "Left out, as empty: {}."),
        ("request", "Left out on request: {}."),
    ):
        columns = [column for column in left_out if left_out[column] == reason and column != id_column]
        if reason == "empty":
            columns = [column for column in columns if grid.header and grid.header[column]]
        if columns:
            notes.append(sentence.format(listed(map(grid.name, columns), 20)))
    return notes


def _without_label_lines(table: Table, insisted: set[str]) -> Table:
    """A table that was turned over takes its label column along, as a line."""
    names = table.features or ()
    lines = [
        line
        for line, name in enumerate(names)
        if vocabulary.names_labels(name) and name_key(name) not in insisted and _is_whole(table.rows[:, line])
    ]
    if not lines:
        return table
    return replace(
        table.noting(
            f"Left out, as numbers that look like labels: {listed(names[line] for line in lines)}. "
            "Pass --keep NAME to use one."
        ),
        rows=np.delete(table.rows, lines, axis=1),
        features=tuple(name for line, name in enumerate(names) if line not in lines),
        aliases=table.aliases and tuple(name for line, name in enumerate(table.aliases) if line not in lines),
        annotations={**table.annotations, **{names[line]: table.rows[:, line] for line in lines}},
        lines=None if table.lines is None else np.delete(table.lines, lines),
    )
