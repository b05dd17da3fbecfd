"""pyarrow's parser must change nothing but the time."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsc.errors import InputError
from fedsc.io import ReadOptions, read_table, text
from fedsc.io.formats import plain_rows
from fedsc.io.layout import grid, lines

ODD_CELLS = ["", "NA", " NA", " 7 ", '"8"', ' "8"', '"a\nb"', '"a""b"', '5"', '"x;y"', '"open', "+3", "1e3"]
ODD_CELLS += [
    "0x1F",
    "inf",
    "n.d.",
    "1.234",
    "1,234",
    "1.234,5",
    "\u22122",
    "#7",
    "# so",
    "Total",
    "id",
    "arm",
]
ODD_LINES = ["", ";;;", "id;a;b;kind", "# a;1;2;c", "Total;1;2;", "* seen twice;;;", "\ufeffq;1;2;c", "q;1;2"]


def outcome(path, options):
    try:
        table = read_table(path, options, gaps=True)
    except InputError as error:
        return str(error)
    others = {name: cells.tolist() for name, cells in table.annotations.items()}
    return repr((table.rows.tolist(), list(table.ids), table.lines.tolist(), others, table.notes))


@settings(max_examples=120)
@given(
    fraction=st.sampled_from(["", ".25", ",25"]),
    cells=st.lists(st.tuples(st.integers(9, 39), st.integers(0, 3), st.sampled_from(ODD_CELLS)), max_size=2),
    odd=st.lists(st.tuples(st.integers(9, 45), st.sampled_from(ODD_LINES)), max_size=2),
    noised=st.booleans(),
)
def test_results_and_errors_are_those_of_the_csv_module(tmp_path_factory, fraction, cells, odd, noised):
    rows = [[f"p{n}", f"{n * n % 17}{fraction}", str(n % 7), '"T cell"'] for n in range(40)]
    for row, column, cell in cells:
        rows[row][column] = cell
    content = ["id;a;b;kind", *map(";".join, rows)]
    for place, line in odd:
        content.insert(place, line)
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    path.write_text("\n".join(content), encoding="utf-8")
    options = ReadOptions(
        drop=["arm", "kind"], noised=noised, decimal="," if noised and "," in fraction else None
    )
    with pytest.MonkeyPatch.context() as patch:
        # Forty lines then pass as a long file does, in many runs.
        for module, name, size in (
            (text, "_BLOCK", 90),
            (grid, "_BLOCK_CELLS", 1),
            (lines, "_HEAD_LINES", 5),
        ):
            patch.setattr(module, name, size)
        quick = outcome(path, options)
        patch.setattr(plain_rows, "_parsed", lambda *_: None)
        assert quick == outcome(path, options)


@pytest.mark.parametrize("line", ['"p{0}",{0}.5,NA\r\n', "p{0};{0},5;2\n", "p{0}\t{0}\t2\n"])
def test_most_of_a_long_file_goes_through_pyarrow(read, monkeypatch, line):
    parsed, parse = [], plain_rows._parsed
    monkeypatch.setattr(plain_rows, "_parsed", lambda *given: parsed.append(parse(*given)) or parsed[-1])
    monkeypatch.setattr(grid, "_BLOCK_CELLS", 1200)
    separator = next(mark for mark in "\t;," if mark in line)
    table = read(separator.join(["id", "a", "b\n"]) + "".join(map(line.format, range(30_000))))
    assert sum(len(part.lines) for part in parsed) == 29_600
    assert (table.ids[-1], int(table.rows[-1, 0]), table.lines[-1]) == ("p29999", 29_999, 30_001)
