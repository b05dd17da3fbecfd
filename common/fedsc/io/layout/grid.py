"""A table's cells before its columns have roles: as numbers, and as text where that may matter."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedsc.arrays import Floats, Ints
from fedsc.errors import InputError
from fedsc.io.layout.lines import Layout, Record
from fedsc.io.layout.numbers import NUMBER_LIKE, NumberReader
from fedsc.io.layout.vocabulary import names_features, names_ids, names_labels
from fedsc.io.limits import require_room
from fedsc.io.missing import missing_spellings
from fedsc.io.names import name_key
from fedsc.io.options import ReadOptions
from fedsc.words import listed, quoted

_BLOCK_CELLS = 1 << 18
_GROUPED_BY_COMMA = re.compile(r"-?[1-9]\d{0,2},\d{3}")


@dataclass(eq=False)
class Grid:
    source: object
    header: list[str] | None
    #: NaN where a cell is missing or a word.
    values: Floats
    #: For each column, how many cells are words: neither numbers nor missing.
    words: Ints
    #: For each column that has one, the row and the text of its first word.
    first_word: dict[int, tuple[int, str]] = field(default_factory=dict)
    #: The cells as written, for the columns that may be ids or annotations.
    text: dict[int, NDArray[Any]] = field(default_factory=dict)
    lines: Ints | None = None
    notes: list[str] = field(default_factory=list)
    side_rows: dict[str, list[str]] = field(default_factory=dict)
    # What the format itself says. The user's options come first.
    #: Whether the file has one feature a line.
    transposed: bool | None = None
    id_column: str | None = None
    #: The columns that are annotations, and the names of those that are values whatever they look like.
    details: Collection[int] = ()
    keep: tuple[str, ...] = ()
    #: The cells' labels, for columns of numbers that the format marks as categories.
    labels: dict[int, NDArray[Any]] = field(default_factory=dict)

    def name(self, column: int) -> str:
        """A column with no heading goes by its number, from 1."""
        return (self.header[column] if self.header else "") or str(column + 1)

    def place(self, row: int, column: int) -> str:
        line = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.source}, {line}, column {quoted(self.name(column))}"

    def strings(self, column: int) -> NDArray[Any]:
        if column in self.text:
            return self.text[column]
        return np.array(
            [f"{value:.15g}" if value == value else "" for value in self.values[:, column]], object
        )


def grid_from_layout(layout: Layout, source: object, options: ReadOptions, numbers: NumberReader) -> Grid:
    width = layout.width
    grid = Grid(source, layout.header, np.empty((0, width)), np.zeros(width, np.int64))
    stored, lines = bytearray(), bytearray()  # they grow in place, where joining blocks would copy them all
    text: dict[int, list[str]] = {}
    size = 0
    for block in _batches(layout.body, max(8, _BLOCK_CELLS // width)):
        if not size:
            text = {column: [] for column in _text_columns(grid, block, options)}
            maybe_grouped = [
                grid.name(column)
                for column in range(width)
                if all(_GROUPED_BY_COMMA.fullmatch(cells[column].strip()) for _, cells in block)
            ]
            groups = [np.array(list(text)), np.setdiff1d(np.arange(width), list(text))]
        cells = pa.array(list(chain.from_iterable(cells for _, cells in block)), pa.large_string())
        cells = pc.utf8_trim_whitespace(cells)
        values, words = np.empty((len(block), width)), np.empty((len(block), width), bool)
        # Text columns are read apart, so that the others take the quick way. Only the others, where
        # there are any, have a say on the decimal mark: "1.10" may be an id.
        for columns in filter(len, reversed(groups)):
            chosen = cells.take((np.arange(len(block))[:, None] * width + columns).ravel())
            reader = numbers if columns is groups[1] or not len(groups[1]) else numbers.follower()
            found, is_word = reader.read(chosen, partial(_place_in_block, grid, block, columns), len(columns))
            values[:, columns], words[:, columns] = (
                part.reshape(len(block), -1) for part in (found, is_word)
            )
        for column in np.flatnonzero(words.any(axis=0)).tolist():
            row = int(words[:, column].argmax())
            grid.first_word.setdefault(column, (size + row, block[row][1][column].strip()))
        for column, kept in text.items():
            kept.extend(cells[column].strip() for _, cells in block)
        grid.words += words.sum(axis=0)
        stored += values.tobytes()
        lines += np.array([line for line, _ in block], np.int64).tobytes()
        size += len(block)
        require_room(len(stored) + 64 * size * len(text), source, options)
    if not size:
        raise InputError(f"{source} has a header but no rows. Check that it was copied or saved whole.")
    grid.values, grid.lines = np.frombuffer(stored).reshape(size, width), np.frombuffer(lines, np.int64)
    grid.text = {column: np.array(kept, object) for column, kept in text.items()}
    grid.notes, grid.side_rows = layout.notes, layout.side_rows
    if numbers.mark == ",":
        grid.notes.append("The decimal mark is a comma.")
        if options.decimal is None and maybe_grouped:
            grid.notes.append(
                f"Read as decimals, though the commas could group thousands: {listed(maybe_grouped)}. "
                "If they do, save the file without grouping."
            )
    return grid


def grid_from_columns(
    names: Sequence[str], columns: Sequence[NDArray[Any]], source: object, options: ReadOptions
) -> Grid:
    """From typed columns. Those of text are read as a CSV's would be, since they often hold numbers."""
    size = len(columns[0]) if columns else 0
    numeric = {column.dtype for column in columns if column.dtype.kind in "biuf"}
    dtype = np.float32 if numeric == {np.dtype(np.float32)} else np.float64
    require_room(np.dtype(dtype).itemsize * size * len(columns), source, options)
    grid = Grid(source, list(names), np.empty((size, len(columns)), dtype), np.zeros(len(columns), np.int64))
    numbers = NumberReader(options)
    for place, column in enumerate(columns):
        if column.dtype.kind in "biuf":
            grid.values[:, place] = column
            if column.dtype.kind in "iu" and (place == 0 or _may_annotate(names[place], options)):
                grid.text[place] = column.astype(str).astype(object)  # long ids do not survive as floats
            continue
        grid.text[place] = np.array(["" if cell is None else str(cell).strip() for cell in column], object)
        cells = pa.array(grid.text[place], pa.large_string())
        grid.values[:, place], words = numbers.read(cells, partial(grid.place, column=place))
        if words.any():
            grid.words[place], row = words.sum(), int(words.argmax())
            grid.first_word[place] = row, grid.text[place][row]
    return grid


def _batches(records: Iterator[Record], size: int) -> Iterator[list[Record]]:
    while batch := list(islice(records, size)):
        yield batch


def _place_in_block(grid: Grid, block: list[Record], columns: Ints, at: int) -> str:
    row, column = divmod(at, len(columns))
    return f"{grid.source}, line {block[row][0]}, column {quoted(grid.name(columns[column]))}"


def _may_annotate(name: str, options: ReadOptions) -> bool:
    named = (options.id_column, options.truth, *options.drop)
    if any(other and name_key(other) == name_key(name) for other in named):
        return True
    return names_ids(name) or names_labels(name) or names_features(name)


def _text_columns(grid: Grid, block: list[Record], options: ReadOptions) -> Iterator[int]:
    missing = missing_spellings(options)
    for column in range(len(block[0][1])):
        present = (cell for _, cells in block if (cell := cells[column].strip()) not in missing)
        some = list(islice(present, 3))
        numeric = some and all(map(NUMBER_LIKE.fullmatch, some))
        if column == 0 or not numeric or _may_annotate(grid.name(column), options):
            yield column
