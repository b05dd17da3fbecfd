"""SPSS, Stata, SAS, FCS, loom, and what Cell Ranger and GEO once wrote."""

import datetime
import lzma
import sys
from pathlib import Path

import flowio
import h5py
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy import sparse

from fedsc.arrays import dense
from fedsc.errors import InputError
from fedsc.io import ReadOptions, Recipe, prepare, read_table
from tests.io.test_formats import FRAME, GENES, IDS, X, save_10x


def save_loom(path, rows=X):
    with h5py.File(path, "w") as file:
        file["matrix"], file["layers/spliced"] = rows.T, 2 * rows.T
        file["row_attrs/Gene"] = np.array(GENES, "S")
        file["col_attrs/CellID"] = np.array([f"s{n + 1}" for n in range(len(rows))], "S")


def save_cell_ranger_2(path, rows=X, genomes=("hg19",)):
    with h5py.File(path, "w") as file:
        for times, genome in enumerate(genomes, 1):
            cells, group = sparse.csr_array(times * rows), file.create_group(genome)
            group.update(data=cells.data, indices=cells.indices, indptr=cells.indptr, shape=rows.shape[::-1])
            group.update(gene_names=np.array(GENES, "S"), genes=np.array(["E1", "E2", "E3"], "S"))
            group["barcodes"] = np.array([f"s{n + 1}" for n in range(len(rows))], "S")


def save_fcs(path, rows=X):
    with path.open("wb") as file:
        events = np.c_[rows, np.arange(len(rows))].ravel().tolist()
        flowio.create_fcs(file, events, ["TP53", "FL1-A", "FL2-A", "Time"], ["", "MYC", "EGFR", ""])


def save_sas(path):
    """pyreadstat cannot write it. ReadStat's command made it from FRAME: readstat a.dta a.sas7bdat."""
    path.write_bytes(lzma.decompress(Path(__file__).with_name("frame.sas7bdat.xz").read_bytes()))


SAVERS = {
    "a.loom": save_loom,
    "a.h5": save_cell_ranger_2,
    "a.fcs": save_fcs,
    "a.sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "a.zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "a.por": lambda path: pyreadstat.write_por(FRAME, path),
    "a.dta": lambda path: pyreadstat.write_dta(FRAME, path),
    "old.dta": lambda path: FRAME.to_stata(path, write_index=False, version=114),
    "a.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "a.sas7bdat": save_sas,
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_gives_the_same_table_and_is_refused_if_cut_short(tmp_path, name):
    path = tmp_path / name
    SAVERS[name](path)
    table = read_table(path)
    assert (dense(table.rows).tolist(), table.features) == (X.tolist(), GENES)
    content = path.read_bytes()
    for size in (70, len(content) // 2, len(content) - 90):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=name):
            read_table(path)


def test_a_layer_or_a_genome_is_the_users_choice(tmp_path):
    save_loom(tmp_path / "a.loom")
    save_cell_ranger_2(tmp_path / "a.h5", genomes=("hg19", "mm10"))
    with pytest.raises(InputError, match=r'"hg19", "mm10".*--matrix'):
        read_table(tmp_path / "a.h5")
    for name, matrix in (("a.loom", "spliced"), ("a.h5", "mm10")):
        table = read_table(tmp_path / name, ReadOptions(matrix=matrix))
        assert (dense(table.rows).tolist(), list(table.ids)) == ((2 * X).tolist(), IDS)


def test_a_10x_folder_from_geo_has_a_prefix_for_each_file(tmp_path):
    save_10x(run := tmp_path / "run")
    for name, prefix in (("matrix.mtx.gz", "GSM12_a_"), ("barcodes.tsv", "GSM12_"), ("genes.tsv", "GSE9_")):
        (run / name).rename(run / (prefix + name))
    (run / "GSM13_barcodes.tsv").write_text("t1\nt2\n")
    table = read_table(run)
    assert (dense(table.rows).tolist(), list(table.ids), table.features) == (X.tolist(), IDS, GENES)
    (run / "GSE8_genes.tsv").write_text("a\nb\nc\n")
    with pytest.raises(InputError, match=r"Name the right one GSM12_a_features\.tsv"):
        read_table(run)
    (run / "GSE9_genes.tsv").rename(run / "GSM12_a_features.tsv")
    assert read_table(run).features == GENES


def test_fcs_channels_answer_to_markers_and_detectors(tmp_path, monkeypatch):
    save_fcs(tmp_path / "a.fcs")
    table = read_table(tmp_path / "a.fcs")
    assert prepare(table, ["FL2-A", "FL1-A"], Recipe()).rows.tolist() == X[:, :0:-1].tolist()
    assert read_table(tmp_path / "a.fcs", ReadOptions(keep=["Time"])).n_features == 4
    monkeypatch.setitem(sys.modules, "flowio", None)
    with pytest.raises(InputError, match=r"FCS file.*fedsc\[fcs\]"):
        read_table(tmp_path / "a.fcs")


@pytest.mark.parametrize(
    ("write", "unknown", "declared"),
    [
        (pyreadstat.write_sav, 999, {"missing_ranges": {"age": [999]}}),
        (pyreadstat.write_dta, "a", {"missing_user_values": {"age": ["a"]}}),
    ],
)
def test_value_labels_are_categories_and_declared_codes_are_missing(tmp_path, write, unknown, declared):
    frame = pd.DataFrame({"age": [unknown, *range(40, 60, 2), 7], "sex": [1, 2] * 6, "pain": [1, 2, 3] * 4})
    frame["seen"] = datetime.date(2024, 1, 31)
    labels = {"sex": {1: "male", 2: "female"}, "pain": {1: "none", 3: "worst"}}
    write(frame, tmp_path / "a", variable_value_labels=labels, **declared)
    table = prepare(read_table(tmp_path / "a", gaps=True), None, Recipe(kind="table"))
    assert table.features == ("age", "pain", "sex=female", "sex=male")
    np.testing.assert_array_equal(table.rows[:2], [[np.nan, 1, 0, 1], [40, 2, 1, 0]])
    assert read_table(tmp_path / "a", ReadOptions(impute="zero")).features == ("age", "pain")
    assert read_table(tmp_path / "a", ReadOptions(impute="zero", keep=["sex"])).rows[1].tolist() == [40, 2, 2]


@pytest.mark.parametrize("shown", ["DATE9.", "MONYY7.", "MONNAME3.", "YYQ."])
def test_a_sas_date_is_no_feature_however_it_is_shown(tmp_path, shown):
    pyreadstat.write_xport(FRAME.assign(seen=[23406, 23437]), tmp_path / "a", variable_format={"seen": shown})
    table = read_table(tmp_path / "a")
    assert (table.features, table.column("seen").tolist()) == (GENES, ["2024-01-31", "2024-03-02"])
