"""Weka's ARFF. SciPy's reader knows neither string attributes nor sparse rows, so this one is our own."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fedsc.errors import InputError
from fedsc.io.layout.body import Layout, Record
from fedsc.io.layout.grid import Grid, grid_from_layout
from fedsc.io.layout.numbers import NumberReader
from fedsc.io.options import ReadOptions
from fedsc.io.text import Text

_ATTRIBUTE = re.compile(r"""@attribute\s+('(?:\\.|[^'])*'|"[^"]*"|[^\s{]+)\s*(.+)""", re.IGNORECASE)
_PAIR = re.compile(r"""(\d+)\s+('(?:\\.|[^'])*'|"[^"]*"|[^,}]+)""")
_WEIGHT = re.compile(r"(?<=[^\s])(\s*,\s*|\s+)\{\s*[\d.eE+-]+\s*\}$")
_WEIGHTS_NOTE = "The rows have weights, which are not used: each row counts once."


def read(path: Path, options: ReadOptions, text: Text) -> Grid:
    stripped = ((text.line, line.strip()) for line in text)
    lines = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    names: list[str] = []
    defaults, nominal = [], []
    for _, line in lines:
        if line.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(line):
            name, kind = attribute[1].strip("'\""), attribute[2]
            if not kind.lower().startswith(("numeric", "real", "integer")):
                nominal.append(len(names))
            names.append(name)
            # What a sparse row means by leaving the attribute out.
            defaults.append(kind.strip("{} ").split(",")[0].strip("'\" ") if kind.startswith("{") else "0")
    if not names:
        raise InputError(f"{path} starts as ARFF but declares no @attribute. Check that it is whole.")
    notes: list[str] = []
    layout = Layout(names, len(names), _records(lines, defaults, notes, path), path, options, notes)
    grid = grid_from_layout(layout, nominal, NumberReader(options.changed(decimal=".")))
    return replace(grid, transposed=False)


def _records(
    lines: Iterator[tuple[int, str]], defaults: list[str], notes: list[str], path: Path
) -> Iterator[Record]:
    for number, weighted in lines:
        line = _WEIGHT.sub("", weighted) if weighted.endswith("}") else weighted
        if line != weighted and _WEIGHTS_NOTE not in notes:
            notes.append(_WEIGHTS_NOTE)
        if line.startswith("{"):
            cells = defaults.copy()
            for place, value in _PAIR.findall(line):
                if int(place) >= len(cells) or "}" not in line:
                    raise InputError(
                        f"{path}, line {number} is cut short, or names an attribute that is not declared."
                    )
                cells[int(place)] = value.strip("'\" ")
        else:
            quote = '"' if re.search(r'(^|,)\s*"', line) else "'"
            separator = "," if "," in line else "\t" if "\t" in line else " "
            cells = next(
                csv.reader(
                    [line], delimiter=separator, quotechar=quote, escapechar="\\", skipinitialspace=True
                )
            )
        yield number, cells
