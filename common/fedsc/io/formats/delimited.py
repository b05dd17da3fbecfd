"""CSV, TSV and their kin, featureCounts among them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fedsc.errors import InputError
from fedsc.io.layout.grid import Grid, grid_from_layout
from fedsc.io.layout.lines import Record, find_layout
from fedsc.io.layout.numbers import NUMBER_LIKE, NumberReader
from fedsc.io.options import ReadOptions
from fedsc.io.text import Text

_HEAD_LINES, _HEAD_CHARACTERS, _SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 4 << 20, 30, 4000


def read(path: Path, options: ReadOptions) -> Grid:
    lines = Text(path, options)
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line)
        if len(head) >= _HEAD_LINES or size > _HEAD_CHARACTERS:
            break
    declared = re.fullmatch(r'"?sep=(.)"?[,;]*\n?', head[0]) if head else None
    if declared:
        head[0] = "\n"
    separator = options.separator or (declared[1] if declared else guess_separator(head))
    layout = find_layout(records(chain(head, lines), separator, path), path, options)
    grid = grid_from_layout(layout, path, options, NumberReader(options, dot_may_group=separator == ";"))
    feature_counts = {"geneid", "chr", "start", "end", "strand"} <= set(map(str.lower, grid.header or ()))
    return replace(grid, transposed=feature_counts or None)


def records(lines: Iterable[str], separator: str, source: object) -> Iterator[Record]:
    # A long annotation is no fault, and `Text` has bounded the file.
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    else:
        padding = re.compile(rf'(?<=[^"]") +(?={re.escape(separator)}|$)')
        lines = (padding.sub("", line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{source}, line {start} opens a quote that does not close at the end of its cell. "
            'Close it, or write a quote inside a quoted cell as "".'
        ) from None


def guess_separator(head: list[str]) -> str:
    """The one that leaves the most numbers. csv.Sniffer takes "1,5;2,5" for comma-separated."""
    content = [line for line in head if line.strip() and not line.startswith("# ")]
    sample = [line[:_SAMPLE_CHARACTERS] for line in content[-_SAMPLE_LINES:]]

    def merit(separator: str) -> tuple[float, int]:
        rows = [
            next(csv.reader([line.strip("\n")], delimiter=separator, skipinitialspace=True))
            for line in sample
        ]
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        cells = [cell.strip() for row in rows for cell in row if cell.strip()]
        if width < 2 or not cells:
            return 0, 0
        return sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in cells) / len(cells), 1

    merits = {separator: merit(separator) for separator in "\t;,|"}
    best = max(merits, key=merits.__getitem__)
    return " " if merits[best][0] == 0 and merit(" ")[0] > 0.3 else best
