"""Excel workbooks."""

import datetime
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl

from fedsc.errors import InputError
from fedsc.io.layout.body import Record
from fedsc.io.layout.by_header import WHY
from fedsc.io.layout.grid import Grid, grid_from_layout
from fedsc.io.layout.lines import find_layout
from fedsc.io.layout.numbers import NUMBER_LIKE
from fedsc.io.limits import require_room_to_unzip
from fedsc.io.options import ReadOptions
from fedsc.words import listed, quoted

_HEAD_ROWS = 200
_LAST_ROW = 1 << 20


def read(path: Path, options: ReadOptions) -> Grid:
    require_room_to_unzip(path, options)
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of styles and extensions, which hold no cells
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheet = _choose_sheet(book, path, options)
            lines = _under_header(sheet, path, options) if options.noised else _records(sheet)
            grid = grid_from_layout(find_layout(lines, path, options))
            if len(book.sheetnames) > 1:
                grid.notes.insert(0, f"Read the sheet {quoted(sheet.title)}. Pass --matrix NAME for another.")
        if (grid.values != grid.values).sum() > grid.words.sum():
            _refuse_uncomputed_formulas(file, sheet.title, path)
    return grid


def _choose_sheet(book: Any, path: Path, options: ReadOptions) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if options.matrix is not None:
        if options.matrix not in sheets:
            raise InputError(f"{path} has no sheet {quoted(options.matrix)}. It has {listed(sheets)}.")
        return sheets[options.matrix]
    visible = [sheet for sheet in sheets.values() if sheet.sheet_state == "visible"]
    judged = len(visible) > 1 and not options.noised
    tables = [sheet for sheet in visible if _holds_numbers(sheet)] if judged else visible
    if len(tables) > 1:
        names = listed(sheet.title for sheet in tables)
        raise InputError(
            f"{path} may have tables on several sheets: {names}. Pass --matrix NAME to choose one."
        )
    return (tables or visible)[0]


def _holds_numbers(sheet: Any) -> bool:
    head = islice(_records(sheet), _HEAD_ROWS)
    return sum(sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in cells) > 1 for _, cells in head) > 1


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # many writers state them wrongly
    return islice(sheet.iter_rows(values_only=True), _LAST_ROW)


def _records(sheet: Any) -> Iterator[Record]:
    """The rows that hold anything, from the first column that does, all of one width."""
    numbered = ((line, list(map(_text, row))) for line, row in enumerate(_rows(sheet), 1))
    filled = (record for record in numbered if any(record[1]))
    head = list(islice(filled, _HEAD_ROWS))
    columns = {column for _, cells in head for column, cell in enumerate(cells) if cell}
    for line, cells in chain(head, filled):
        cells += [""] * (max(columns) + 1 - len(cells))
        while len(cells) > max(columns) + 1 and not cells[-1]:
            cells.pop()
        yield line, cells if any(cells[: min(columns)]) else cells[min(columns) :]


def _under_header(sheet: Any, path: Path, options: ReadOptions) -> Iterator[Record]:
    """`_records`, where the header alone says which columns the table has."""
    if options.header_line == 0:
        raise InputError(f"{path}: a sheet with no header has no fixed width. {WHY}, so add a header.")
    columns: list[int] = []
    for line, row in enumerate(_rows(sheet), 1):
        cells = list(map(_text, row))
        if line >= (options.header_line or 0) and any(cells):
            columns = columns or [column for column, cell in enumerate(cells) if cell]
            cells += [""] * (columns[-1] + 1 - len(cells))
            while len(cells) > columns[-1] + 1 and not cells[-1]:
                cells.pop()
            # The column before the first heading may hold the ids.
            start = max(columns[0] - 1, 0)
            yield line, cells if any(cells[:start]) else cells[start:]


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()


def _refuse_uncomputed_formulas(file: Any, title: str, path: Path) -> None:
    """A formula that no spreadsheet has computed reads as an empty cell, and must not be imputed."""
    books = [openpyxl.load_workbook(file, read_only=True, data_only=flag) for flag in (True, False)]
    for line, (values, formulas) in enumerate(zip(*(_rows(book[title]) for book in books), strict=True), 1):
        for value, formula in zip(values, formulas, strict=True):
            if value is None and isinstance(formula, str) and formula.startswith("=") and '""' not in formula:
                raise InputError(
                    f"{path}, line {line}: the formula {quoted(formula)} has no saved value. "
                    "Open the workbook in a spreadsheet and save it again."
                )
