"""A series matrix from NCBI's Gene Expression Omnibus."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fedsc.errors import InputError
from fedsc.io.formats.delimited import TABS, records
from fedsc.io.layout.body import Layout, Record
from fedsc.io.layout.grid import Grid, grid_from_layout
from fedsc.io.options import ReadOptions
from fedsc.io.text import Text

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"


def read(path: Path, options: ReadOptions, text: Text) -> Grid:
    filled = (record for record in records(text, options.separator or "\t", path, _paired) if any(record[1]))
    about: dict[str, list[str]] = {}
    for _, cells in filled:
        if cells[0].strip() == _BEGIN:
            break
        if cells[0] in ("!Sample_title", "!Sample_source_name_ch1"):
            about[cells[0].removeprefix("!Sample_").removesuffix("_ch1")] = cells
        for place, cell in enumerate(cells if cells[0].startswith("!Sample_characteristics") else ()):
            name, colon, value = cell.partition(": ")
            if colon:
                about.setdefault(name, [""] * len(cells))[place] = value
    table = _until_end(filled, path)
    header, first = next(table, None), next(table, None)
    if header is None or first is None:
        raise InputError(
            f"{path} describes its samples but holds no values, as is usual for sequencing series. "
            "Download the series' supplementary table of counts instead."
        )
    if len(header[1]) == 1:
        raise InputError(f"{path}, line {header[0]} should name the samples, and has one cell. {TABS}")
    layout = Layout(list(map(str.strip, header[1])), len(header[1]), chain([first], table), path, options)
    layout.side_rows.update({name: cells for name, cells in about.items() if len(cells) == layout.width})
    return replace(grid_from_layout(layout), transposed=True)


def _paired(line: str) -> str:
    """The prose about the series is of no use here, and its quotes do not always pair."""
    if line.startswith("!Series_"):
        return "\n"
    return line.replace('"', "") if line.startswith("!") else line


def _until_end(filled: Iterator[Record], path: Path) -> Iterator[Record]:
    for record in filled:
        if record[1][0].strip() == _END:
            return
        yield record
    raise InputError(f"{path} has no line {_END}, so it is cut short. Download it again. {TABS}")
