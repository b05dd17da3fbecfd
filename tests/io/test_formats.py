import gzip
import subprocess
import sys

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from scipy import io, sparse

from fedsc.arrays import dense
from fedsc.errors import InputError
from fedsc.federated.values import Labelling
from fedsc.io import ReadOptions, Recipe, from_frame, prepare, read_table
from fedsc.io.h5ad_labels import write_labelled_h5ad

X = np.array([[1.0, 0, 2.5], [0, 3, 4]])
GENES, IDS = ("TP53", "MYC", "EGFR"), ["s1", "s2"]
FRAME = pd.DataFrame(X, pd.Index(IDS, name="who"), GENES)
BY_GENE = "TP53\t{0}1\t0\nMYC\t{0}0\t3\nEGFR\t{0}2.5\t4\n"


def save_h5ad(path, matrix=X):
    with h5py.File(path, "w") as file:
        if sparse.issparse(matrix):
            group = file.create_group("X")
            group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
            group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
        else:
            file["X"] = matrix
        for name, index in (("obs", IDS), ("var", GENES)):
            file[f"{name}/_index"] = np.array(index, "S")
            file[name].attrs["_index"] = "_index"
        file["obs/kind/codes"], file["obs/kind/categories"] = [1, -1], np.array(["B", "T"], "S")


def save_10x(path):
    path.mkdir()
    with gzip.open(path / "matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(X.T))
    (path / "barcodes.tsv").write_text("s1\ns2\n")
    (path / "genes.tsv").write_text("".join(f"ENSG0000000000{n}\t{gene}\n" for n, gene in enumerate(GENES)))


def save_cell_ranger(path):
    rows = sparse.csr_array(X)
    with h5py.File(path, "w") as file:
        group = file.create_group("matrix")
        group.update(data=rows.data, indices=rows.indices, indptr=rows.indptr, shape=[3, 2])
        group["barcodes"] = np.array(IDS, "S")
        for part in ("id", "name", "feature_type"):
            group[f"features/{part}"] = np.array(GENES, "S")


def save_v73(path, as_sparse=False):
    with h5py.File(path, "w", userblock_size=512) as file:
        if as_sparse:
            columns = sparse.csc_array(X)
            file.create_group("fea").update(data=columns.data, ir=columns.indices, jc=columns.indptr)
            file["fea"].attrs["MATLAB_sparse"] = 2
        else:
            file["fea"] = X.T
        file["fea"].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


ARFF = "@relation r\n@attribute id string\n" + "".join(f"@attribute '{g}' real\n" for g in GENES)
ARFF += "@attribute kind {1,2}\n@data\n"
GEO = '!Series_title\t"a"\n!Sample_characteristics_ch1\t"kind: T"\t"kind: B"\n!series_matrix_table_begin\n'
GEO += '"ID_REF"\t"s1"\t"s2"\n' + BY_GENE.format("")
GCT = "#1.2\n3\t2\nName\tDescription\ts1\ts2\n" + BY_GENE.format("7\t")
NAMED = {
    "a.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "a.parquet": FRAME.to_parquet,
    "a.npz": lambda path: np.savez(path, X=X, features=GENES, ids=IDS, y=[0, 1]),
    "a.mat": lambda path: io.savemat(
        path, {"X": X, "genes": np.array(GENES, object), "ids": np.array(IDS, object)}
    ),
    "a.h5ad": save_h5ad,
    "csr.h5ad": lambda path: save_h5ad(path, sparse.csr_array(X)),
    "csc.h5ad": lambda path: save_h5ad(path, sparse.csc_array(X)),
    "10x": save_10x,
    "10x.h5": save_cell_ranger,
    "a.gct": lambda path: path.write_text(GCT),
    "geo.txt": lambda path: path.write_text(GEO + "!series_matrix_table_end\n"),
    "a.arff": lambda path: path.write_text(ARFF + "s1,1,0,2.5,1\n% note\n{0 's2', 2 3, 3 4}\n"),
    "text.xls": lambda path: FRAME.to_csv(path, sep="\t"),
}
UNNAMED = {
    "a.npy": lambda path: np.save(path, X),
    "csc.npz": lambda path: sparse.save_npz(path, sparse.csc_array(X)),
    "coo.npz": lambda path: sparse.save_npz(path, sparse.coo_array(X)),
    "sparse.mat": lambda path: io.savemat(path, {"M": sparse.csc_array(X)}, do_compression=True),
    "v73.mat": save_v73,
    "sparse73.mat": lambda path: save_v73(path, as_sparse=True),
    "libsvm": lambda path: path.write_text("+1 1:1 3:2.5\n-1 2:3 3:4\n"),
}
SPARSE = ("csr", "csc", "coo", "sparse", "10x", "libsvm")


@pytest.mark.parametrize("name", NAMED | UNNAMED)
def test_every_format_gives_the_same_table(tmp_path, name):
    (NAMED | UNNAMED)[name](tmp_path / name)
    table = read_table(tmp_path / name)
    assert dense(table.rows).tolist() == X.tolist()
    assert (table.features, list(table.ids)) == ((GENES, IDS) if name in NAMED else (None, ["0", "1"]))
    assert table.is_sparse == name.startswith(SPARSE)


@pytest.mark.parametrize("name", [n for n in NAMED | UNNAMED if n not in ("10x", "text.xls", "libsvm")])
def test_a_file_cut_short_is_refused(tmp_path, name):
    path = tmp_path / name
    (NAMED | UNNAMED)[name](path)
    path.write_bytes(path.read_bytes()[:-14])
    with pytest.raises(InputError, match=name):
        read_table(path)


def test_annotations_come_with_the_format(tmp_path):
    for name, column, expected in (
        ("a.h5ad", "kind", ["T", ""]),
        ("geo.txt", "kind", ["T", "B"]),
        ("a.npz", "y", [0, 1]),
    ):
        NAMED[name](tmp_path / name)
        assert read_table(tmp_path / name, ReadOptions(truth=column)).column(column).tolist() == expected


def test_10x_answers_to_ensembl_ids_too(tmp_path):
    save_10x(tmp_path / "run")
    table = prepare(read_table(tmp_path / "run"), ["ENSG00000000002.14"], Recipe())
    assert table.rows.toarray().tolist() == [[2.5], [4]]


def test_a_nameless_label_column_is_pointed_out_and_can_be_the_truth(tmp_path):
    rows = np.c_[np.random.default_rng(0).integers(0, 17, (200, 8)), np.arange(200) % 10]
    np.save(tmp_path / "a.npy", rows)
    np.savetxt(tmp_path / "a.csv", rows, "%d", ",")
    for path in tmp_path.iterdir():
        assert 'look like ids or labels: "9"' in read_table(path).notes[-1]
        table = read_table(path, ReadOptions(truth="9"))
        assert (table.n_features, int(table.column("9")[3])) == (8, 3)


def test_npy_stays_on_disk(tmp_path):
    np.save(tmp_path / "a.npy", X)
    assert isinstance(prepare(read_table(tmp_path / "a.npy"), None, Recipe()).rows, np.memmap)


def test_pickles_are_never_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    trap = np.array([Trap(), Trap()])
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", X=trap)
    np.savez(tmp_path / "b.npz", X=X, ids=trap)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="pickled"):
            read_table(tmp_path / name)
    assert "pickles" in read_table(tmp_path / "b.npz").notes[-1]
    assert not (tmp_path / "sprung").exists()


def test_sparse_indices_out_of_range_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", format="csr", shape=[1, 2], data=[1.0], indices=[10**6], indptr=[0, 1])
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / "a.npz")


def test_missing_cells_of_a_sparse_matrix_are_placed_and_filled(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array([[0, 6.0], [1, np.nan], [0, 0]]))
    with pytest.raises(InputError, match=r"row 2 .*column 2 is missing"):
        read_table(tmp_path / "a.npz")
    assert read_table(tmp_path / "a.npz", ReadOptions(impute="mean")).rows[1, 1] == 3


def test_a_number_may_stand_for_missing_in_any_format(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1, -999], [2, 6]]))
    (tmp_path / "a.csv").write_text("a,b\n1,-999.0\n2,6\n")
    for path in tmp_path.iterdir():
        assert read_table(path, ReadOptions(missing=["-999"], impute="median")).rows.tolist() == [
            [1, 6],
            [2, 6],
        ]


def test_a_choice_among_matrices_is_the_users(tmp_path):
    io.savemat(tmp_path / "a.mat", {"train": X, "test": 2 * X})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="train")
        (2 * FRAME).to_excel(book, sheet_name="test")
    for name in ("a.mat", "a.xlsx"):
        with pytest.raises(InputError, match="--matrix"):
            read_table(tmp_path / name)
        assert read_table(tmp_path / name, ReadOptions(matrix="test")).rows[0, 2] == 5


def test_a_formula_with_no_saved_value_is_not_imputed(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2], [3, "=A3*2"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="no saved value"):
        read_table(tmp_path / "a.xlsx", ReadOptions(impute="zero"))


def test_a_folder_of_images_of_any_size_and_depth(tmp_path):
    (tmp_path / "cats").mkdir()
    Image.new("RGB", (40, 30), (51, 51, 51)).save(tmp_path / "cats" / "10.png")
    Image.fromarray(np.full((20, 20), 39321, np.uint16)).save(tmp_path / "cats" / "9.tif")
    (tmp_path / "notes.txt").write_text("x")
    table = prepare(read_table(tmp_path), None, Recipe(kind="images", image_size=8))
    assert (list(table.ids), table.column("folder").tolist()) == (["cats/9.tif", "cats/10.png"], ["cats"] * 2)
    np.testing.assert_allclose(table.rows, [[0.6] * 64, [0.2] * 64], atol=1e-6)
    (tmp_path / "broken.jpg").write_text("x")
    with pytest.raises(InputError, match=r"broken\.jpg"):
        read_table(tmp_path)


def test_a_frame_has_roles_like_a_file():
    frame = FRAME.assign(ward=pd.Categorical(["n", None]), label=[1, 2], dose=pd.array([1, 2], "Int64"))
    table = from_frame(frame)
    assert (table.features, table.ids, list(table.annotations)) == ((*GENES, "dose"), IDS, ["ward", "label"])
    assert from_frame(FRAME.T, ReadOptions(features_in="rows")).rows.tolist() == X.tolist()
    assert from_frame(FRAME.astype(pd.SparseDtype(float, 0))).rows.nnz == 4
    with pytest.raises(InputError, match='column "dose" is missing'):
        from_frame(frame.assign(dose=pd.array([1, None], "Int64")))


def test_labels_go_into_a_copy_of_the_h5ad(tmp_path):
    source, copy = tmp_path / "a.h5ad", tmp_path / "b.h5ad"
    save_h5ad(source)
    before, labelling = source.read_bytes(), Labelling(np.array([1, -1]), np.array([0.5, 0]))
    write_labelled_h5ad(source, copy, labelling)
    assert read_table(copy).column("fedsc_label").tolist() == ["1", ""]
    with pytest.raises(InputError, match="never changed"):
        write_labelled_h5ad(source, source, labelling)
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("labels", "names", "expected"),
    [([2, 0], ("Zoë", "", "Zoë"), ["Zoë", "Zoë"]), ([1, -1], ("T", "", "B"), ["", ""])],
)
def test_the_h5ad_has_names_only_while_its_labels_do(tmp_path, labels, names, expected):
    source, named, again = (tmp_path / f"{name}.h5ad" for name in "abc")
    save_h5ad(source)
    write_labelled_h5ad(source, named, Labelling(np.array(labels), np.ones(2), names=names))
    assert read_table(named).column("fedsc_name").tolist() == expected
    write_labelled_h5ad(named, again, Labelling(np.array(labels), np.ones(2)))
    assert set(read_table(named).annotations) - set(read_table(again).annotations) == {"fedsc_name"}


def test_importing_loads_no_heavy_library():
    code = "import sys, typer, fedsc_cli.offline as o; o.register(typer.Typer()); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "fedsc.report" in loaded
    assert not {"numba", "sklearn", "matplotlib", "pyarrow", "h5py", "pandas"} & set(loaded.split())
