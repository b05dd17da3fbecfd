"""A table's cells before its columns have roles: as numbers, and as text where that may matter."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from fedsc.io.layout.body import Layout, Record
from fedsc.io.layout.numbers import NUMBER_LIKE, NumberReader
from fedsc.io.layout.vocabulary import names_no_feature
from fedsc.io.limits import require_room
from fedsc.io.missing import missing_spellings
from fedsc.io.names import name_key
from fedsc.io.options import ReadOptions
from fedsc.words import listed, quoted

_BLOCK_CELLS = 1 << 15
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
    id_column: int | None = None
    #: The columns that are not features, each with its reason: "detail", or "index" for a part of the ids.
    details: Mapping[int, str] = field(default_factory=dict)
    #: The names of the columns that are values whatever they look like.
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


@dataclass(frozen=True, eq=False)
class Parsed:
    """Rows whose numbers a quicker parser has read."""

    lines: Ints
    #: Of every column. Those of the text columns are still to be read.
    values: Floats
    #: The cells of the text columns, row by row.
    cells: Any


#: Given the line of the last row, the text columns and the decimal mark, the rows that follow, while it can.
QuickParser = Callable[[int, Ints, str | None], Iterator[Parsed]]


class _Growing:
    """A grid that takes its rows block by block."""

    def __init__(self, grid: Grid, text_columns: list[int], numbers: NumberReader) -> None:
        self.grid, self.numbers, self.size = grid, numbers, 0
        self.text_columns = np.array(text_columns)
        self._others = np.setdiff1d(np.arange(len(grid.words)), text_columns)
        # These two grow in place, where joining blocks would copy them all.
        self.values, self.lines = bytearray(), bytearray()
        self.text: dict[int, list[str]] = {column: [] for column in text_columns}

    def add_records(self, block: list[Record]) -> None:
        lines, width = np.array([line for line, _ in block], np.int64), len(self.grid.words)
        cells = pa.array(list(chain.from_iterable(cells for _, cells in block)), pa.large_string())
        values, starts = np.empty((len(block), width)), np.arange(len(block))[:, None] * width
        if len(self._others):
            others = pc.utf8_trim_whitespace(cells.take((starts + self._others).ravel()))
            values[:, self._others] = self._read(others, self._others, lines, self.numbers)
        self.add(Parsed(lines, values, cells.take((starts + self.text_columns).ravel())))

    def add(self, part: Parsed) -> None:
        cells = pc.utf8_trim_whitespace(part.cells)
        # Only the other columns, where there are any, have a say on the decimal mark: "1.10" may be an id.
        reader = self.numbers.follower() if len(self._others) else self.numbers
        part.values[:, self.text_columns] = self._read(cells, self.text_columns, part.lines, reader)
        written = cells.to_numpy(zero_copy_only=False).reshape(len(part.lines), -1)
        for kept, column in zip(self.text.values(), written.T, strict=True):
            kept.extend(column.tolist())
        self.values += part.values.data
        self.lines += part.lines.data
        self.size += len(part.lines)

    def _read(self, cells: Any, columns: Ints, lines: Ints, reader: NumberReader) -> Floats:
        grid, width = self.grid, len(columns)

        def place(at: int) -> str:
            return (
                f"{grid.source}, line {lines[at // width]}, column {quoted(grid.name(columns[at % width]))}"
            )

        values, words = reader.read(cells, place, width)
        values, words = values.reshape(-1, width), words.reshape(-1, width)
        for at in np.flatnonzero(words.any(axis=0)).tolist():
            row = int(words[:, at].argmax())
            grid.first_word.setdefault(int(columns[at]), (self.size + row, cells[row * width + at].as_py()))
        grid.words[columns] += words.sum(axis=0)
        return values


def grid_from_layout(
    layout: Layout, options: ReadOptions, numbers: NumberReader, quick: QuickParser | None = None
) -> Grid:
    width, source = layout.width, layout.source
    grid = Grid(source, layout.header, np.empty((0, width)), np.zeros(width, np.int64))
    blocks = _batches(layout.rows(), max(8, _BLOCK_CELLS // width))
    if not (first := next(blocks, None)):
        raise InputError(f"{source} has a header but no rows. Check that it was copied or saved whole.")
    maybe_grouped = [
        grid.name(column)
        for column in range(width)
        if all(_GROUPED_BY_COMMA.fullmatch(cells[column].strip()) for _, cells in first)
    ]
    growing = _Growing(grid, list(_text_columns(grid, first, options)), numbers)
    for block in chain([first], blocks):
        growing.add_records(block)
        for part in quick(block[-1][0], growing.text_columns, numbers.mark) if quick else ():
            growing.add(part)
        require_room(len(growing.values) + 64 * growing.size * len(growing.text), source, options)
    grid.values = np.frombuffer(growing.values).reshape(-1, width)
    grid.lines = np.frombuffer(growing.lines, np.int64)
    grid.text = {column: np.array(kept, object) for column, kept in growing.text.items()}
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


def _may_annotate(name: str, options: ReadOptions) -> bool:
    named = (options.id_column, options.truth, *options.drop)
    if any(other and name_key(other) == name_key(name) for other in named):
        return True
    return names_no_feature(name)


def _text_columns(grid: Grid, block: list[Record], options: ReadOptions) -> Iterator[int]:
    missing = missing_spellings(options)
    for column in range(len(block[0][1])):
        present = (cell for _, cells in block if (cell := cells[column].strip()) not in missing)
        some = list(islice(present, 3))
        numeric = some and all(map(NUMBER_LIKE.fullmatch, some))
        if column == 0 or not numeric or _may_annotate(grid.name(column), options):
            yield column
