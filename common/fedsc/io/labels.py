"""Labels files, and any other CSV that may be opened in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from fedsc.arrays import Ints
from fedsc.errors import InputError
from fedsc.federated.values import Labelling
from fedsc.io.options import ReadOptions
from fedsc.io.text import Text, readable
from fedsc.storage.atomic import replacing

_HEADER = re.compile(r'[" ]*id[" ]*([,;\t])[" ]*label\b', re.IGNORECASE)
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")
# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell at it.
_INNER_FORMULA = re.compile(r'([;\t])(?=[\s"]*[=+\-@])')


def write_labels(path: Path | str, ids: Sequence[str], labelling: Labelling) -> None:
    """Write `id,label,confidence`, one line a row, in the order given. Named clusters add `name`."""
    labels = labelling.labels.tolist()
    confidence = (f"{value:.4f}" for value in labelling.confidence.tolist())
    columns: dict[str, Iterable[object]] = {"id": ids, "label": labels, "confidence": confidence}
    if labelling.names:
        columns["name"] = (labelling.names[label] if label >= 0 else "" for label in labels)
    write_csv(Path(path), list(columns), zip(*columns.values(), strict=True))


def read_labels(path: Path) -> Ints:
    """The file may have been through a spreadsheet. No line is skipped for its id, which may be any text."""
    with readable(path, "a labels file"):
        text = Text(path, ReadOptions())
        if not (header := _HEADER.match(next(text, ""))):
            raise InputError(
                f"{path} does not start with id,label. Pass a .labels.csv file as fedsc wrote it."
            )
        lines = (cells for cells in csv.reader(text, delimiter=header[1]) if any(map(str.strip, cells)))
        return np.fromiter((_label(cells, f"{path}, line {text.line}") for cells in lines), np.int32)


def _label(cells: list[str], place: str) -> int:
    with suppress(ValueError):
        label, *confidence = (float(cell.replace(",", ".")) for cell in cells[1:3])
        if label.is_integer() and max(confidence, default=0) <= 1:
            return int(label)
    raise InputError(
        f"{place} is not a row with a cluster's number and a confidence. Remove it, or pass the file as "
        "fedsc wrote it."
    )


def write_site_counts(path: Path | str, labels: Ints, *, min_count: int = 5) -> None:
    """Write `label,rows` for each label that the site has. Counts below `min_count` read "hidden".

    The site's total may be known, and a small count would follow from it by subtraction. So the smallest
    other counts are hidden too, until the hidden ones are at least two and sum to more than `min_count`.
    """
    found, sizes = np.unique(labels, return_counts=True)
    hidden = sizes < min_count
    for place in np.argsort(sizes, kind="stable"):
        if hidden.any() and (hidden.sum() < 2 or sizes[hidden].sum() <= max(min_count, hidden.sum())):
            hidden[place] = True
    cells = ("hidden" if hide else size for size, hide in zip(sizes.tolist(), hidden, strict=True))
    write_csv(Path(path), ("label", "rows"), zip(found.tolist(), cells, strict=True))


def write_csv(path: Path, header: Sequence[str], lines: Iterable[Iterable[object]]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(map(_inert, line) for line in chain([header], lines))


def _inert(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    cell = _INNER_FORMULA.sub(r"\1'", cell)
    return ("'" + cell if _FORMULA.match(cell) else cell).replace("\r", "\n")
