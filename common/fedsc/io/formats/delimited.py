"""CSV and TSV."""

import csv
from pathlib import Path

import numpy as np

from fedsc.io.options import ReadOptions
from fedsc.io.table import RowNumbers, Table
from fedsc.io.text import text_lines


def read(path: Path, options: ReadOptions) -> Table:
    lines = list(text_lines(path, options))
    header, *body = csv.reader(lines, delimiter="\t" if "\t" in lines[0] else ",")
    if header[0].lower() in ("", "id"):
        rows = np.array([line[1:] for line in body], float)
        return Table(rows=rows, ids=[line[0] for line in body], features=tuple(header[1:]))
    return Table(rows=np.array(body, float), ids=RowNumbers(len(body)), features=tuple(header))
