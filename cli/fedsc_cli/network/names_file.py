"""The file of `job recluster --names`: a line of `label,name` for each cluster that gets a name."""

import re
from pathlib import Path

from fedsc.errors import InputError
from fedsc.io.formats.delimited import records
from fedsc.io.options import ReadOptions
from fedsc.io.text import Text, readable
from fedsc.words import quoted

_FORM = "Save it as CSV, with lines such as 0,T cell under the header label,name."
_LABEL_HEADINGS = ("label", "cluster")
_LABEL = re.compile(r"([0-9]{1,9})(\.0*)?")
# Before a formula, as fedsc's own CSV files have it.
_APOSTROPHE = re.compile(r"(^|;)'(?=[\s\"]*[=+\-@])")


def read_cluster_names(path: Path) -> dict[int, str]:
    """The header may be left out. With it, there may be other columns, as in an export's clusters.csv."""
    with readable(path, "a list of names"):
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(f"{path} is a workbook. {_FORM}")
        first = next((line for line in Text(path, ReadOptions()) if line.strip()), "")
        separator = re.search("[,;\t]", first.removeprefix("sep="))
        lines = [
            (number, [" ".join(cell.split()) for cell in cells])
            for number, cells in records(Text(path, ReadOptions()), separator[0] if separator else ",", path)
            if "".join(cells).strip() and not cells[0].startswith("sep=")
        ]
    header = [cell.lower() for cell in lines[0][1]] if lines else []
    label_at, name_at, width = 0, 1, 2
    if heading := next((word for word in _LABEL_HEADINGS if word in header), None):
        if "name" not in header and len(header) != 2:
            raise InputError(f'{path} has no column "name". {_FORM}')
        label_at, width, lines = header.index(heading), len(header), lines[1:]
        name_at = header.index("name") if "name" in header else 1 - label_at
    names: dict[int, str] = {}
    for number, cells in lines:
        where = f"{path}, line {number}"
        if any(cells[width:]):
            raise InputError(f"{where} has over {width} cells. Put a name with a comma in double quotes.")
        cells += [""] * (width - len(cells))
        if not (label := _LABEL.fullmatch(cells[label_at])):
            raise InputError(f"{where}: {quoted(cells[label_at])} is not a cluster's number. {_FORM}")
        name = _APOSTROPHE.sub(r"\1", cells[name_at])
        if names.setdefault(int(label[1]), name) != name:
            raise InputError(f"{where} gives cluster {label[1]} a second name. Keep one.")
    if not names or separator is None:
        raise InputError(f"{path} names no cluster. {_FORM}")
    return names
