"""Under noise, one row more leaves every other row, and the features, as they were."""

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import io, sparse

from fedsc.arrays import dense
from fedsc.errors import InputError
from fedsc.io import ReadOptions, Recipe, feature_digest
from fedsc.io.federation import read_sites
from tests.io.test_instruments import save_cell_ranger_2, save_fcs, save_loom

NAMES = ["n", "a", "rare"]
# The first column counts, and the last is empty.
OTHERS = [[f"p{n}", n, 1.125 + n % 4, None] for n in range(1, 10)]
FIRST_CELLS = ["q", "Total", "gene", "ENSG00000141510", "#7", "", "Zoé", "a", "N_unmapped"]
CELLS = [None, 0, 1, 77, 0.5, "word", "1,5", "1.234.567", "1,234,567"]


def numbers(rows):
    return np.array(
        [[cell if isinstance(cell, int | float) else 0 for cell in row[1:]] for row in rows], float
    )


def frame(rows):
    return pd.DataFrame([row[1:] for row in rows], columns=NAMES).map(
        lambda cell: np.nan if cell is None or isinstance(cell, str) else float(cell)
    )


def text(lines, separator="\t", missing=""):
    return "".join(
        separator.join(missing if cell is None else str(cell) for cell in line) + "\n" for line in lines
    )


def save_xlsx(path, rows):
    book = openpyxl.Workbook()
    for row in (["id", *NAMES], *rows):
        book.active.append(row)
    book.save(path)


def save_npz(path, rows):
    with path.open("wb") as file:
        np.savez(file, X=numbers(rows), features=NAMES, ids=[row[0] for row in rows])


def save_h5ad(path, rows):
    with h5py.File(path, "w") as file:
        file["X"] = numbers(rows)
        file["obs/_index"], file["var/_index"] = [row[0].encode() for row in rows], np.array(NAMES, "S")


def save_10x(path, rows):
    path.mkdir()
    io.mmwrite(path / "matrix.mtx", sparse.coo_array(numbers(rows).T))
    (path / "barcodes.tsv").write_text("".join(f"c{row[0]}\n" for row in rows), encoding="utf-8")
    (path / "genes.tsv").write_text("n\na\nrare\n")


def save_images(path, rows):
    path.mkdir()
    for place, (name, *_), values in zip(range(99), rows, numbers(rows), strict=False):
        side = 8 if name.startswith("p") else 13
        Image.new("L", (side, side), int(values.sum()) + 1).save(path / f"{place}.png")


def as_libsvm(rows):
    pairs = (
        " ".join(f"{at}:{value}" for at, value in enumerate(row[::-1]) if value) for row in numbers(rows)
    )
    return "".join(f"1 {own}\n" for own in pairs)


def by_gene(rows, corner="gene"):
    return text(zip([corner, *NAMES], *rows, strict=True))


def written(content, encoding="utf-8"):
    return lambda path, rows: path.write_bytes(content(rows).encode(encoding))


def labelled(write):
    return lambda path, rows: write(frame(rows), path, variable_value_labels={"rare": {1: "yes"}})


ARFF = "@relation r\n" + "".join(f"@attribute {name} real\n" for name in NAMES) + "@data\n"
GEO = "!series_matrix_table_begin\n{}!series_matrix_table_end\n"
# Each format: how to save it, and the flags that it must ask for.
FORMATS = {
    "tsv": (written(lambda rows: text([["id", *NAMES], *rows])), {}),
    "csv": (written(lambda rows: text([NAMES, *(row[1:] for row in rows)], ";")), {"decimal": "."}),
    "cp1252": (written(lambda rows: text([["id", *NAMES], *rows]), "cp1252"), {}),
    "r": (
        written(lambda rows: text([NAMES, *rows], missing="NA")),
        {"id_column": "1", "features_in": "columns"},
    ),
    "bare": (written(lambda rows: text(row[1:] for row in rows)), {"header_line": 0}),
    "genes": (written(by_gene), {"features_in": "rows"}),
    "gct": (written(lambda rows: f"#1.3\n3\t{len(rows)}\t0\t0\n{by_gene(rows, 'id')}"), {}),
    "geo": (written(lambda rows: GEO.format(by_gene(rows, "ID_REF"))), {}),
    "arff": (written(lambda rows: ARFF + text(numbers(rows), ",")), {}),
    "libsvm": (written(as_libsvm), {"first_index": 0}),
    "xlsx": (save_xlsx, {}),
    "parquet": (lambda path, rows: frame(rows).to_parquet(path), {}),
    "sav": (labelled(pyreadstat.write_sav), {}),
    "dta": (labelled(pyreadstat.write_dta), {}),
    "xpt": (lambda path, rows: pyreadstat.write_xport(frame(rows), path), {}),
    "npy": (lambda path, rows: np.save(path, numbers(rows)), {}),
    "npz": (save_npz, {}),
    "mat": (lambda path, rows: io.savemat(path, {"X": numbers(rows)}), {}),
    "h5ad": (save_h5ad, {}),
    "h5": (lambda path, rows: save_cell_ranger_2(path, numbers(rows)), {}),
    "loom": (lambda path, rows: save_loom(path, numbers(rows)), {}),
    "fcs": (lambda path, rows: save_fcs(path, numbers(rows)), {}),
    "10x": (save_10x, {}),
    "images": (save_images, {}),
}


def as_uploaded(folder, kind, rows, flags, features=None, *, noised=True):
    path = folder / f"{len(rows)}.{kind}"
    FORMATS[kind][0](path, rows)
    if "first_index" in flags:
        (folder / "names").write_text("\n".join(NAMES))
        flags = flags | {"feature_names": folder / "names"}
    recipe = Recipe(kind="images", image_size=8) if kind == "images" and "recipe" not in flags else Recipe()
    options = ReadOptions(impute="zero", **{flag: flags[flag] for flag in flags if flag != "recipe"})
    table = read_sites({"a": path}, options, features, recipe, noised=noised)["a"]
    return feature_digest(table), dense(table.rows).tolist()


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=15)
@given(
    row=st.tuples(st.sampled_from(FIRST_CELLS), *[st.sampled_from(CELLS)] * 3),
    place=st.sampled_from([0, 4, 9]),
    listed=st.booleans(),
)
@example(row=("q", 77, 0.5, 1), place=4, listed=False)
def test_one_row_changes_no_other(tmp_path_factory, kind, row, place, listed):
    folder, flags = tmp_path_factory.mktemp(kind), FORMATS[kind][1]
    features = (
        ["a", "n"] if listed and kind in ("tsv", "csv", "r", "genes", "xlsx", "parquet", "sav") else None
    )
    digest, rows = as_uploaded(folder, kind, OTHERS, flags, features)
    assert len(rows) == len(OTHERS)
    try:
        other, more = as_uploaded(folder, kind, [*OTHERS[:place], row, *OTHERS[place:]], flags, features)
    except InputError:
        # Only a cell that is no number, or a name that is special, may get the file refused.
        assert row[0] != "q" or any(isinstance(cell, str) for cell in row[1:])
        return
    assert other == digest
    assert rows in (more, more[:place] + more[place + 1 :])


@pytest.mark.parametrize("kind", ["tsv", "libsvm", "xlsx", "parquet"])
def test_without_noise_that_row_does_change_the_others(tmp_path, kind):
    rows = [row if kind == "libsvm" else [*row[:2], 1.5, None] for row in OTHERS]
    digests = {
        as_uploaded(tmp_path, kind, own, {}, noised=False)[0] for own in (rows, [*rows, ["q", 77, 1, 1]])
    }
    assert len(digests) == 2


@pytest.mark.parametrize("kind", ["r", "bare", "genes", "libsvm", "csv", "images"])
def test_what_the_header_cannot_settle_is_refused_with_its_flag(tmp_path, kind):
    flag = next(iter(FORMATS[kind][1]), "recipe")
    with pytest.raises(InputError, match="--" + flag.replace("_", "-")):
        as_uploaded(tmp_path, kind, OTHERS, {"recipe": None})


def test_text_is_left_out_by_a_flag_or_the_jobs_list_alone(read):
    content = "sex,a,b\nmale,1.5,2\nfemale,3,4\n"
    with pytest.raises(InputError, match='Pass --drop "sex"'):
        read(content, noised=True)
    for flags in ({"drop": ["sex"]}, {"listed": ["a", "b"]}):
        assert read(content, noised=True, **flags).features == ("a", "b")


def test_a_last_row_does_not_turn_totals_into_a_row(read):
    content = "id,a,b\nx,1.5,2\nTotal,1.5,2\n"
    assert [read(content + more, noised=True).n_rows for more in ("", "y,3,4\n")] == [1, 2]
