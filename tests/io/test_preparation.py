import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydantic import ValidationError
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from fedsc.arrays import dense
from fedsc.errors import InputError
from fedsc.io import ReadOptions, Recipe, Table, feature_digest, prepare, read_feature_list, read_table
from fedsc.io.feature_list import write_feature_list
from fedsc.io.federation import read_sites
from fedsc.io.recipes.row_by_row import require_row_by_row
from fedsc.io.recipes.standards import read_standards
from fedsc.io.table import RowNumbers

NAMES = ("TP53", "ENSG00000141510.16", "CD 4", "g10", "g9")
COUNTS = np.array([[1, 0, 3, 7, 0], [0, 0, 0, 7, 0], [250, 250, 0, 7, 9]], np.uint8)


def table(rows=COUNTS, names=NAMES):
    return Table(rows=rows, ids=RowNumbers(rows.shape[0]), features=names)


@given(st.permutations(range(5)))
def test_sites_agree_whatever_the_order_and_spelling(order):
    spelled = ("tp53", "ENSG00000141510", "CD4", " G10", "g9")
    other = table(COUNTS[:, order], tuple(spelled[column] for column in order))
    assert feature_digest(other) == feature_digest(table())
    assert prepare(other, None, Recipe()).rows.tolist() == COUNTS[:, [2, 1, 4, 3, 0]].tolist()
    assert prepare(other, NAMES, Recipe()).rows.tolist() == COUNTS.tolist()


def test_digests_differ_where_features_do():
    tables = [table(), table(names=(*NAMES[:4], "g9.1")), table(names=None), table(COUNTS[:, :4], None)]
    assert len(set(map(feature_digest, tables))) == 4


def test_extra_features_are_dropped_and_counted():
    assert "Dropped 3 features" in prepare(table(), ["g9", "TP53"], Recipe()).notes[-1]


@pytest.mark.parametrize(
    ("names", "wanted", "message"),
    [
        (NAMES, ["TP53", "MYC"], 'lacks 1 of the job\'s 2 features: "MYC"'),
        (("a", "b", "c", "d", "a"), None, 'repeats the feature names "a"'),
        (("ab", "b", "c", "d", "Ab"), ["AB"], 'repeats the feature names "ab", "Ab"'),
        (("a", "b", "c", "2-Sep", "1-Mar"), ["SEPT2"], '"2-Sep", "1-Mar": a spreadsheet'),
        (None, ["a"], "--feature-names"),
    ],
)
def test_a_mismatch_is_named(names, wanted, message):
    with pytest.raises(InputError, match=message):
        prepare(table(names=names), wanted, Recipe())


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_recipes_match_their_definitions(storage):
    def apply(**recipe):
        return prepare(table(storage(COUNTS)), NAMES, Recipe(**recipe))

    counts = apply(kind="counts", library_size=100)
    assert counts.is_sparse == (storage is not np.asarray)
    np.testing.assert_allclose(dense(counts.rows), np.log1p(COUNTS / COUNTS.sum(1)[:, None] * 100), rtol=1e-6)
    np.testing.assert_allclose(
        apply(kind="standardise").rows, StandardScaler().fit_transform(COUNTS), atol=1e-6
    )
    np.testing.assert_allclose(apply(centre=True).rows, COUNTS - COUNTS.mean(0), rtol=1e-6)
    standards = [(name, place, 2) for place, name in enumerate(NAMES)][::-1]
    np.testing.assert_allclose(
        apply(kind="standardise", standards=standards).rows, (COUNTS - np.arange(5)) / 2
    )


def test_negative_values_are_not_counts():
    with pytest.raises(InputError, match='column "b" is negative'):
        prepare(table(np.array([[1, -2.0]]), ("a", "b")), None, Recipe(kind="counts"))


def test_flat_square_images_are_resized_and_scattered():
    pixels = table(np.random.default_rng(0).random((2, 784)), None)
    assert prepare(pixels, None, Recipe(kind="images", scattering=True)).rows.shape == (2, 3472)
    with pytest.raises(InputError, match="square image"):
        prepare(table(), None, Recipe(kind="images"))


@pytest.mark.parametrize(
    "text",
    [
        '{"kind": "images", "image_size": 100000}',
        '{"kind": "images", "image_size": 30, "scattering": true}',
        '{"kind": "standardise", "standards": [["a", 0, 0]]}',
        '{"kind": "standardise", "standards": [["a", NaN, 1]]}',
        '{"library_size": -1}',
        '{"version": 2}',
        '{"run": "code"}',
    ],
)
def test_a_recipe_from_elsewhere_is_bounded(text):
    with pytest.raises(ValidationError):
        Recipe.model_validate_json(text)


def test_feature_lists_round_trip_and_forgive_editors(tmp_path):
    path, names = tmp_path / "list.txt", ("=1+1", "a, b", 'say "x"', "#reads", "µ")
    write_feature_list(path, names)
    assert read_feature_list(path) == names
    path.write_bytes('# ours\r\n"TP53" \r\n\r\nMYC'.encode("utf-16"))
    assert read_feature_list(path) == ("TP53", "MYC")
    path.write_text("a,b,c\n")
    with pytest.raises(InputError, match="one name a line"):
        read_feature_list(path)


def test_the_file_is_not_needed_once_read(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("gene,A,B\nTP53,1,2\nMYC,3,4\nbatch,1,2\n")
    stored = read_table(path)
    path.unlink()
    assert prepare(stored, ["MYC", "batch"], Recipe()).rows.tolist() == [[3, 1], [4, 2]]
    assert prepare(stored, ["B", "A"], Recipe()).rows.tolist() == [[2, 1], [4, 3], [2, 1]]


@pytest.mark.parametrize(
    ("content", "features", "message"),
    [
        ("id,batch,a,b\nx,1,1.5,2\ny,2,2.5,3\n", ["a", "batch"], 'lists "batch".*--keep'),
        ("sample,a,b\nx,1.5,2\ny,2.5,3\n", ["x", "y"], "lacks 2.*--features-in rows"),
        (",A,B\nTP53,1,2\nMYC,3,4\nEGFR,5,6\nKRAS,7,8\nbatch,1,2\n", ["MYC", "batch"], 'lists "batch"'),
    ],
)
def test_a_jobs_list_uncovers_no_annotation_and_turns_no_settled_file(tmp_path, content, features, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_sites({"a": tmp_path / "a.csv"}, ReadOptions(), features, Recipe())
    cure = ReadOptions(keep=["batch"]) if "batch" in features else ReadOptions(features_in="rows")
    assert read_sites({"a": tmp_path / "a.csv"}, cure, features, Recipe())["a"].features == tuple(features)


def test_a_folder_of_images_is_resized_once(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(200, 150), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    rows = read_sites({"a": tmp_path}, ReadOptions(), None, Recipe(kind="images", image_size=8))["a"].rows
    once = Image.fromarray(pixels / np.float32(255)).resize((8, 8), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(rows[0], np.ravel(once))


def test_noise_refuses_a_step_that_is_not_known_to_treat_rows_alone():
    class Later(Recipe):
        kind: str = "none"
        rank_genes: bool = False

    require_row_by_row(Later(kind="counts", library_size=5), ReadOptions(impute="zero"))
    for recipe, reading, step in (
        (Later(kind="quantiles"), ReadOptions(), "--recipe quantiles"),
        (Later(rank_genes=True), ReadOptions(), "--rank-genes"),
        (Later(), ReadOptions().changed(impute="neighbours"), "--impute neighbours"),
    ):
        with pytest.raises(InputError, match=step):
            require_row_by_row(recipe, reading)


def test_standards_may_come_in_any_order_of_columns_and_must_be_whole(tmp_path):
    (path := tmp_path / "standards.csv").write_text("SD;feature;mean\n2,5;age;50\n4;urea;7\n")
    assert read_standards(path) == (("age", 50, 2.5), ("urea", 7, 4))
    path.write_text("feature,mean,sd\nage,50,2\nurea,,4\n")
    with pytest.raises(InputError, match='lacks the mean or the sd of "urea"'):
        read_standards(path)
