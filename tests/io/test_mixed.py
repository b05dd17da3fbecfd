"""The recipe `table`, and features that a site lacks."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fedsc.errors import InputError
from fedsc.fedcg.spec import TrainingSpec
from fedsc.io import ReadOptions, Recipe, SavedModel, Table, prepare, read_feature_list, read_table
from fedsc.io.features import common_features
from fedsc.io.federation import read_sites
from fedsc.io.in_memory import count_rows, table_rows
from fedsc.io.layout.by_names import ProtectedColumn
from fedsc.io.recipes.mixed import common_columns, own_features
from fedsc.io.recipes.preparation import prepare_for_job
from fedsc.io.recipes.row_by_row import require_row_by_row
from fedsc.io.table import RowNumbers, Scaling
from fedsc_client.datasets import Datasets

TABLE, COUNTS, NAN = Recipe(kind="table"), Recipe(kind="counts"), np.nan
FEATURES = ("age", "pain=None", "pain=very bad", "sex=female", "sex=male", "smokes=FALSE", "smokes=TRUE")


def clinic(**changes):
    columns = {
        "patient": [f"P{row}" for row in range(30)],
        "age": [NAN, *np.arange(29) + 40.5],
        "sex": ["male", "female"] * 15,
        "pain": ["", "unheard of", *["very bad", "None"] * 14],
        "smokes": ["TRUE", "FALSE", "FALSE"] * 10,
        "batch": ["one", "two"] * 15,
        "seen": ["2024-01-31", "2024-02-01"] * 15,
        "remarks": [f"told us story {row % 25}" for row in range(30)],
    }
    return pd.DataFrame({name: cells for name, cells in (columns | changes).items() if cells is not None})


def saved(folder, **frames):
    for site, frame in frames.items():
        frame.to_csv(folder / f"{site}.csv", index=False)
    return {site: folder / f"{site}.csv" for site in frames}


def read(folder, frame, **options):
    return read_table(saved(folder, a=frame)["a"], ReadOptions(**options), gaps=True)


def test_categories_become_levels_and_the_rest_stays_out(tmp_path):
    table = prepare(read(tmp_path, clinic()), None, TABLE)
    assert (table.features, table.rows.dtype, table.absent) == (FEATURES, np.float32, ())
    expected = [[NAN, NAN, NAN, 0, 1, 0, 1], [40.5, 0, 0, 1, 0, 1, 0], [41.5, 0, 1, 0, 1, 1, 0]]
    np.testing.assert_array_equal(table.rows[:3], expected)
    assert not np.isnan(prepare(read(tmp_path, clinic(), impute="mean"), None, TABLE).rows).any()


def test_lists_made_by_the_commands_give_an_agent_the_rows_of_a_simulation(tmp_path):
    other = clinic(sex=[" Male", "FEMALE"] * 15, pain=[""] * 30, smokes=[1, 0, 0] * 10, age=None)
    files = saved(tmp_path, a=clinic(), b=other)
    for words in (
        *(f"export {site}.csv --recipe table --out {site}.txt" for site in files),
        "common a.txt b.txt --out all.txt",
    ):
        subprocess.run(
            [sys.executable, "-m", "fedsc_cli", "features", *words.split()], cwd=tmp_path, check=True
        )
    names = read_feature_list(tmp_path / "all.txt")
    tables = read_sites(files, ReadOptions(), None, TABLE)
    assert names == tables["b"].features == FEATURES
    assert tables["b"].absent == (0, 1, 2) and np.isnan(tables["b"].rows[:, :3]).all()
    np.testing.assert_array_equal(tables["a"].rows[:, 3:], tables["b"].rows[:, 3:])
    for site, table in tables.items():
        own = Datasets(files, ReadOptions()).read(site, None, TABLE)
        np.testing.assert_array_equal(prepare_for_job(own, names, TABLE).rows, table.rows)


@pytest.mark.parametrize(
    "name", ["patient=P1", "batch=one", "seen=2024-01-31", "remarks=x", "pain=None", "sex=male"]
)
def test_a_job_cannot_list_what_the_site_holds_back(tmp_path, name):
    table = Datasets(saved(tmp_path, a=clinic()), ReadOptions(truth="pain")).read("a", "sex", TABLE)
    with pytest.raises(ProtectedColumn, match="--keep"):
        prepare_for_job(table, ["age", name], TABLE)


def test_keep_makes_a_category_and_says_which_recipe_takes_it(tmp_path):
    table = prepare_for_job(read(tmp_path, clinic(), keep=("batch",)), ["age", "batch=two"], TABLE)
    assert table.rows[:2, 1].tolist() == [0, 1]
    with pytest.raises(InputError, match="--recipe table"):
        read_table(tmp_path / "a.csv", ReadOptions(keep=("sex",)))


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (None, "features export"),
        (["age", "x", "y=1", "y=2"], "lacks 2 of"),
        (["age", "sex"], "holds words"),
        (["age=old", "sex=male"], "holds numbers"),
    ],
)
def test_a_list_that_does_not_fit_is_refused(tmp_path, features, cause):
    with pytest.raises(InputError, match=cause):
        prepare_for_job(read(tmp_path, clinic()), features, TABLE)


def test_a_file_of_words_alone(tmp_path):
    assert own_features(read(tmp_path, clinic(age=None))) == list(FEATURES[1:])


def test_lists_are_joined_by_share():
    assert common_features([["a", "b"], ["A", "c"], ["a", "C"]], 0.6) == ["a", "c"]
    assert common_columns([["x", "s=m"], ["S=f"], ["s=M", "y"]]) == ["s=f", "s=m"]
    with pytest.raises(InputError, match="numbers there and others have words"):
        common_columns([["s"], ["s=m"]])


def test_a_frame_is_encoded_as_its_file_is(tmp_path):
    frame = clinic(smokes=[True, False, False] * 10, stage=pd.Categorical([1, 2] * 15))
    fitted = table_rows(frame)
    assert fitted.features[-2:] == ("stage=1", "stage=2")
    np.testing.assert_array_equal(fitted.rows[:, :-2], prepare(read(tmp_path, clinic()), None, TABLE).rows)
    for start in (0, 2):
        later = table_rows(frame.iloc[start : start + 1, :0:-1], features=fitted.features)
        np.testing.assert_array_equal(later.rows, fitted.rows[start : start + 1])
    assert "smokes=True" not in table_rows(frame, sites=np.arange(30) // 10).features
    np.testing.assert_array_equal(table_rows([[1, NAN], [2, 3]]).rows, [[1, NAN], [2, 3]])


def genes(rows, names="abc"):
    return Table(rows=rows, ids=RowNumbers(rows.shape[0]), features=tuple(names))


@pytest.mark.parametrize("stored", [np.array, sparse.csr_array])
def test_counts_that_a_site_lacks_are_zero(stored):
    table = genes(stored(np.array([[1, 2, 5], [0, 4, 1]])))
    found = prepare_for_job(table, ["c", "x", "a", "b"], COUNTS)
    assert found.absent == (1,) and found.is_sparse == table.is_sparse and '"x"' in found.notes[-1]
    assert abs(found.rows - count_rows(stored(np.array([[5, 0, 1, 2], [1, 0, 0, 4]])))).max() == 0
    for features, noised in (("axy", False), ("abcx", True)):
        with pytest.raises(InputError, match="lacks"):
            prepare_for_job(table, list(features), COUNTS, noised=noised)


def test_logged_counts_get_a_warning():
    counts = np.random.default_rng(0).poisson(2, (20, 3))
    assert not prepare(genes(counts), None, COUNTS).notes
    assert "logged already" in prepare(genes(np.log1p(counts)), None, COUNTS).notes[0]


def test_a_model_fills_a_few_features_with_their_mean():
    model = SimpleNamespace(model=SimpleNamespace(n_features=10))
    known = SavedModel(
        model, tuple("abcdefghij"), Recipe(kind="standardise"), Scaling(*np.full((2, 10), 2.0))
    )
    table = known.prepare(genes(np.full((1, 9), 4), "abcdefghi"))
    assert table.rows.tolist() == [[1] * 9 + [0]] and "lacks 1 of" in table.notes[0]
    with pytest.raises(InputError, match="lacks 2 of"):
        known.prepare(genes(np.ones((1, 8)), "abcdefgh"))


def test_noise_and_training_refuse_tables():
    with pytest.raises(InputError, match="--recipe table"):
        require_row_by_row(TABLE, ReadOptions())
    with pytest.raises(InputError, match="--recipe table"):
        TrainingSpec.checked(classes=("a", "b"), n_features=1, recipe=TABLE)


@pytest.mark.parametrize("gain", [1, 0.5, 1e9])
def test_sparse_counts_are_logged_to_the_same_bits_as_dense_ones(gain):
    counts = np.random.default_rng(0).geometric(0.2, (30, 400)) - 1
    counts[3] = 0
    np.testing.assert_array_equal(
        count_rows(sparse.csr_array(counts * gain)).toarray(), count_rows(counts * gain)
    )
